"""What the report shows, worked out for its template."""

import base64
import io
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from markupsafe import Markup
from PIL import Image

from ...host.manifest import Classifier, load_manifest
from ...host.results import RunResult
from ..render import render
from . import plots

MOST_MISTAKES_SHOWN = 48
_MOST_CONFUSED_CLASSES = 1000


@dataclass(frozen=True)
class Mistake:
    index: int
    label: str
    predicted: str
    picture: str  # a PNG file, in base 64


@dataclass(frozen=True)
class Scoring:
    confusion: Markup | None
    wrong: int
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Activity:
    plot: Markup
    busiest: str
    share: float


def write_report(
    bundle: str | PathLike[str], path: str | PathLike[str], result: RunResult | None = None
) -> None:
    """Write the page about `bundle` to `path`, with the `result` of `run` if one is given."""
    manifest = load_manifest(bundle)
    kernel, classifier = manifest.classifier()
    layers = classifier.layers
    summed = ("lanes", "memory_bits", "lut", "ff", "dsp", "bram")
    page = render(
        Path(__file__).with_name("report.html"),
        manifest=manifest,
        name=kernel.name,
        classifier=classifier,
        totals={field: sum(getattr(layer, field) for layer in layers) for field in summed},
        error_plot=_error_plot(classifier),
        run=result,
        scoring=result and _scoring(result, classifier.output.classes),
        activity=result and _activity(result),
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace", newline="\n")


def _error_plot(classifier: Classifier) -> Markup | None:
    if classifier.quantization is None:
        return None
    layers = classifier.quantization.layers
    ratios = np.clip([layer.signal_to_noise for layer in layers], -20, 100)
    names = [layer.name for layer in layers]
    return plots.layer_bars(names, {"": ratios.tolist()}, "signal to noise, dB (more is better)")


def _activity(result: RunResult) -> Activity | None:
    if not result.activity:
        return None
    cycles = np.array([(layer.busy, layer.starved, layer.blocked) for layer in result.activity])
    shares = cycles / cycles.sum(axis=1, keepdims=True).clip(min=1)
    names = [layer.layer for layer in result.activity]
    busy, starved, blocked = (100 * shares.T).tolist()
    series = {"busy": busy, "starved": starved, "blocked": blocked}
    busiest = int(shares[:, 0].argmax())
    plot = plots.layer_bars(names, series, "% of cycles", end=100)
    return Activity(plot, names[busiest], shares[busiest, 0])


def _scoring(result: RunResult, classes: int) -> Scoring | None:
    labels, predictions = result.dataset.labels, result.predictions
    if labels is None:
        return None
    names = result.dataset.class_names or [str(label) for label in range(classes)]
    confusion = None
    if classes <= _MOST_CONFUSED_CLASSES:
        counts = np.bincount(labels * classes + predictions, minlength=classes**2)
        confusion = plots.confusion(counts.reshape(classes, classes), names)
    wrong = np.flatnonzero(labels != predictions).tolist()
    mistakes = [
        Mistake(n, names[labels[n]], names[predictions[n]], _picture(result.dataset.images[n]))
        for n in wrong[:MOST_MISTAKES_SHOWN]
    ]
    return Scoring(confusion, len(wrong), mistakes)


def _picture(image: np.ndarray) -> str:
    """Anything but an 8-bit image is stretched to fill the range of one."""
    if image.dtype != np.uint8:
        values = image.astype(np.float64) - image.min()
        image = (values * 255 / (values.max() or 1)).astype(np.uint8)
    plane = image if image.shape[2] == 3 else image.reshape(len(image), -1)
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(plane)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
