"""From a trained model to the integer graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import onnx

from ..host.data import Source, load_dataset
from ..host.errors import CheckError, InputError
from ..host.scaling import ModelInput, Pixels
from .importers import onnx_file
from .importers.onnx_graph import import_onnx
from .importers.shiftnet import import_shiftnet
from .model.network import Network
from .model.passes import simplify
from .quantize.formats import Range
from .quantize.lower import Quantized, lower
from .quantize.policy import Policy, Precision
from .quantize.report import Report, compare
from .quantize.statistics import measure
from .text import printable

Model = str | PathLike[str] | onnx.ModelProto

# Tried in turn until the logits are good enough. The first keeps everything at 8 bits.
_PRECISIONS = (Precision(-np.inf, 8), Precision(36, 8), Precision(48, 10), Precision(70, 12))
_GOOD_MARGIN_DB = 27.0
_CALIBRATION_IMAGES = 1024
_CALIBRATION_ELEMENTS = 1 << 25  # of the largest tensor, over all images


@dataclass(frozen=True, eq=False)
class Compiled(Quantized):
    report: Report | None  # None if there was no calibration data


def read_model(model: Model, layout: str | None = None) -> Network:
    """The simplified float graph of an ONNX model or of a shiftNet parameter folder."""
    if isinstance(model, onnx.ModelProto):
        return simplify(import_onnx(model, None, layout))
    path = Path(model)
    if path.is_dir():
        return simplify(import_shiftnet(path))
    return simplify(import_onnx(onnx_file.load(path), path.parent, layout))


def compile_model(
    model: Model,
    *,
    calibration: Source | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    raw_pixels: bool = False,
    layout: str | None = None,
    min_agreement: float = 0.95,
) -> Compiled:
    """Read, simplify and quantize a model. The same arguments give the same result.

    Raises `CheckError` if the integer and float models agree on less than `min_agreement` of the
    calibration images.
    """
    if not 0 <= min_agreement <= 1:
        raise InputError(
            f"--min-agreement is {min_agreement}. Give a share from 0 to 1, like 0.95."
        )
    pixels = Pixels.choose(mean, std, raw_pixels)
    network = read_model(model, layout)
    if pixels:
        pixels = pixels.for_channels(network.input.shape[2])
        network = replace(network, input=replace(network.input, pixels=pixels))
    images = None if calibration is None else _calibration_images(network, calibration, layout)
    values = None if images is None else network.input.values(images)
    input_range = _input_range(network.input, values)

    loose = network.needing_calibration()
    if not input_range and not network.nodes[0].finish.grid:
        loose = network.nodes[0]
    if loose and values is None:
        raise InputError(
            f"The model is not quantized at {loose.name!r}. "
            "Give --calibration FILE, with a few hundred training images."
        )
    is_float = loose or any(node.operator.has_float_weights for node in network.nodes)
    statistics = measure(network, values) if is_float and values is not None else {}
    attempts: list[tuple[Quantized, Report]] = []
    for precision in _PRECISIONS if statistics else _PRECISIONS[:1]:
        policy = Policy(network, statistics, precision)
        result = lower(policy, images, input_range or (np.zeros(1), np.zeros(1)))
        if images is None:
            return Compiled(**vars(result), report=None)
        report = compare(network, result, images)
        if report.agreement >= min_agreement and report.margin_to_noise >= _GOOD_MARGIN_DB:
            return Compiled(**vars(result), report=report)
        attempts.append((result, report))
    return _best(attempts, min_agreement)


def _best(attempts: list[tuple[Quantized, Report]], min_agreement: float) -> Compiled:
    """When more bits didn't bring the logits close: the narrowest attempt that agrees enough."""
    best_margin = max(report.margin_to_noise for _, report in attempts)
    if passing := [attempt for attempt in attempts if attempt[1].agreement >= min_agreement]:
        close = (attempt for attempt in passing if attempt[1].margin_to_noise >= best_margin - 3)
        result, report = next(close, passing[-1])
        return Compiled(**vars(result), report=report)
    report = max((report for _, report in attempts), key=lambda report: report.agreement)
    worst = ", ".join(
        f"{printable(row.name)} ({row.signal_to_noise:.1f} dB)" for row in report.worst()
    )
    raise CheckError(
        f"The integer and float models agree on {report.agreement:.1%} of {report.images} "
        f"calibration images, under the {min_agreement:.1%} asked for. The worst layers are "
        f"{worst}. Check --mean and --std, calibrate on real data, or lower --min-agreement."
    )


def _calibration_images(network: Network, source: Source, layout: str | None) -> np.ndarray:
    images = load_dataset(source, network.input, layout=layout, labelled=False).images
    count = min(_CALIBRATION_IMAGES, max(8, _CALIBRATION_ELEMENTS // network.largest_tensor))
    # Evenly spaced, since a data set is often sorted by class.
    return images[np.linspace(0, len(images) - 1, min(count, len(images))).round().astype(int)]


def _input_range(model: ModelInput, values: np.ndarray | None) -> Range | None:
    """All that the input can be, for a quantized model that leaves it unquantized."""
    if model.limits:
        return np.array(model.limits[:1], float), np.array(model.limits[1:], float)
    seen = []
    if values is not None:
        seen += [2 * values.min(axis=(0, 1, 2)), 2 * values.max(axis=(0, 1, 2))]
    if model.pixels:
        seen += [model.values(np.full(model.shape[2], end, np.uint8)) for end in (0, 255)]
    ends = np.array(seen, float)
    return (ends.min(axis=0), ends.max(axis=0)) if seen else None
