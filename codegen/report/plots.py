"""The report's plots, as inline SVG. Sizes are in inches and set here: auto layout is slow."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..text import printable

BLUE, AMBER, GREY = "#2f6fb0", "#e39b2d", "#d5d9df"

_WIDTH = 5.6
_ROW = 0.19
_LONGEST_LABEL = 28
_STYLE = {
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "shiftloom",  # or else the element ids are random
    "text.parse_math": False,
}


def layer_bars(
    names: Sequence[str], series: Mapping[str, Sequence[float]], unit: str, end: float | None = None
) -> Markup:
    """A bar for each layer, from the top down. Several series are stacked."""
    svg, rows = io.StringIO(), np.arange(len(names))
    top = 0.3 if len(series) > 1 else 0.05
    with _axes(svg, len(names) * _ROW, left=1.8, top=top) as axes:
        start = np.zeros(len(names))
        for (label, values), colour in zip(series.items(), (BLUE, GREY, AMBER), strict=False):
            axes.barh(rows, values, 0.75, start, label=label, color=colour)
            start = start + values
        # Plain text costs a fifth of what a tick with a label does.
        beside = axes.get_yaxis_transform()
        for row, name in enumerate(names):
            axes.text(-0.015, row, _label(name), ha="right", va="center", transform=beside)
        axes.set(xlabel=unit, xlim=(None, end), ylim=(len(names) - 0.5, -0.5), yticks=[])
        if len(series) > 1:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return _inline(svg)


def confusion(counts: np.ndarray, classes: Sequence[str]) -> Markup:
    """`counts[label, prediction]` as a heat map, with numbers and names while they fit."""
    svg = io.StringIO()
    with _axes(svg, 3.2, left=1.1, bottom=0.85) as axes:
        shade = np.sqrt(counts / counts.max())  # so that a few mistakes still show
        axes.imshow(shade, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
        axes.set(xlabel="predicted", ylabel="label")
        if len(classes) <= 20:
            labels = [_label(name, 14) for name in classes]
            axes.set_xticks(range(len(classes)), labels, rotation=45, ha="right")
            axes.set_yticks(range(len(classes)), labels)
            for row, column in np.argwhere(counts):
                ink = "white" if shade[row, column] > 0.6 else "black"
                count = str(counts[row, column])
                axes.text(column, row, count, ha="center", va="center", color=ink)
    return _inline(svg)


@contextmanager
def _axes(
    svg: io.StringIO, height: float, left: float, top: float = 0.05, bottom: float = 0.45
) -> Iterator[Axes]:
    full = height + top + bottom
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure = Figure((_WIDTH, full))
        yield figure.add_axes((left / _WIDTH, bottom / full, 0.97 - left / _WIDTH, height / full))
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=no_metadata)


def _inline(svg: io.StringIO) -> Markup:
    text = svg.getvalue()
    return Markup(text[text.index("<svg") :])


def _label(name: str, longest: int = _LONGEST_LABEL) -> str:
    shown = printable(name)
    return shown if len(shown) <= longest else "…" + shown[1 - longest :]
