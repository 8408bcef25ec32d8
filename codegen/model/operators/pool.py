"""Pooling."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from ....host.scaling import Shape
from ... import layers
from ...importers import limits
from ...importers.call import Call, imports
from ...importers.problems import LayoutError, Unsupported
from ...importers.realize import PADDING
from ...importers.views import View
from ...layers import Geometry
from ...quantize.fixed_point import Term
from ...quantize.site import Site, Value
from ..network import Operator, Scaling
from ..steps import compact


@dataclass(frozen=True)
class MaxPool(Operator):
    geometry: Geometry
    scaling = Scaling.KEPT

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return functools.reduce(np.maximum, self.geometry.views(batches[0], -np.inf))

    def keep(self, channels: np.ndarray) -> Operator:
        return self

    def lower(self, site: Site) -> Value:
        return site.move(layers.MaxPool(self.geometry), site.inputs[0].edge.scales)


@dataclass(frozen=True, eq=False)
class AveragePool(Operator):
    geometry: Geometry
    counts: np.ndarray  # what each window's sum is divided by: a scalar, or [H, W, 1]

    def run(self, *batches: np.ndarray) -> np.ndarray:
        (batch,) = batches
        if self.geometry.covers(*batch.shape[1:3]):
            sums = batch.sum(axis=1, keepdims=True).sum(axis=2, keepdims=True)
        else:
            sums = functools.reduce(np.add, self.geometry.views(batch, 0))
        return sums / self.counts.astype(batch.dtype)

    def keep(self, channels: np.ndarray) -> Operator:
        return self

    def lower(self, site: Site) -> Value:
        x, taps = site.inputs[0].term, math.prod(self.geometry.kernel)
        total = Term(x.unit / self.counts, taps * x.zero, self.counts * x.low, self.counts * x.high)
        rounding, output = site.requantize([total])
        return site.emit(layers.SumPool(self.geometry, rounding), output)


@imports("MaxPool", "GlobalMaxPool")
def import_max_pool(call: Call) -> View:
    view = call.operand(0)
    if not isinstance(view, View) or (view.coding and view.coding.rank):
        view = call.activation()
    call.attribute("storage_order", 0)  # of the indices, which nothing here can read
    geometry, _ = _window(call, view)
    if view.fill < -1e30:  # padding that never wins is the pool's own
        view, geometry = _take_padding(view, geometry)
    source, shape = call.image(view)
    size = _counts(geometry, shape[:2], (0, 0, 0, 0)).shape[:2]
    return replace(
        call.layer(MaxPool(geometry), source, (*size, shape[2]), view), coding=view.coding
    )


@imports("AveragePool", "GlobalAveragePool")
def import_average_pool(call: Call) -> View:
    view = call.activation()
    source, shape = call.image(view)
    geometry, stated = _window(call, view)
    counted = stated if call.attribute("count_include_pad", 0) else (0, 0, 0, 0)
    counts = _counts(geometry, shape[:2], counted)
    pool = AveragePool(geometry, compact(counts))
    return call.layer(pool, source, (*counts.shape[:2], shape[2]), view)


@imports("ReduceMean", "ReduceSum", "ReduceMax")
def import_reduce(call: Call) -> View:
    view, builder = call.activation(), call.builder
    axes = tuple(np.ravel(call.setting("axes", 1, ())).tolist())
    keep, skip = bool(call.attribute("keepdims", 1)), call.attribute("noop_with_empty_axes", 0)
    if not axes and skip:
        return view
    # The batch, of size 1, is the first axis unless the model has moved it.
    spared = np.delete(view.ids.shape, axes)
    if not axes or (0 in np.mod(axes, view.ids.ndim) and (len(view.ids) == 1 or 1 not in spared)):
        raise Unsupported("it reduces over the batch. Reduce over the image or the channels")
    source, positions = builder.settle(view)
    before = builder.nodes[source].shape
    shape, window, landing = _reduced_window(before, positions, axes)
    count = math.prod(window)
    limits.check(f"The window of {builder.label!r}", count, limits.MAX_WINDOW)
    if count > 1:
        geometry, divisor = Geometry(window), np.array(count if call.op_type == "ReduceMean" else 1)
        pool = MaxPool(geometry) if call.op_type == "ReduceMax" else AveragePool(geometry, divisor)
        image = builder.gather(builder.ids(source).reshape(shape))
        source = builder.add(pool, (image,), (*geometry.output_size(*shape[:2]), shape[2]))
        if shape != before and before[2] % (count * shape[2]) == 0:  # the pixels are all there
            source = builder.gather(builder.ids(source).reshape(*before[:2], -1))
    return builder.view(source, landing.max(axis=axes, keepdims=keep))


def _reduced_window(
    shape: Shape, positions: np.ndarray, axes: tuple[int, ...]
) -> tuple[Shape, tuple[int, int], np.ndarray]:
    """A shape for the tensor, and a window on it that spans just `axes` of a view's `positions`.

    The last result is where each element of the view lands, once pooled.
    """
    (height, width, _), size = shape, math.prod(shape)
    others = tuple(np.delete(range(positions.ndim), axes))
    members = np.unique(positions.min(axis=others))
    choices = [(shape, window) for window in ((height, width), (1, width), (height, 1), (1, 1))]
    # Any evenly spaced elements, such as a pixel's channels, are a row of some other image.
    count, spacing = len(members), int(np.diff(members).min(initial=size))
    if size % (count * spacing) == 0:
        choices.append(((size // count // spacing, count, spacing), (1, count)))
    for image, (rows, columns) in choices:
        pooled = np.arange(size // rows // columns).reshape(image[0] // rows, -1, image[2])
        landing = np.broadcast_to(pooled, image).ravel()[positions]
        if count == rows * columns and positions.size == size and not np.ptp(landing, axes).any():
            return image, (rows, columns), landing
    raise LayoutError


def _window(call: Call, view: View) -> tuple[Geometry, tuple[int, ...]]:
    """The window, padded further if `ceil_mode` asks, and the pads that the node states."""
    is_global = call.op_type.startswith("Global")
    geometry = call.geometry(
        view.ids.shape[2:] if is_global else call.attribute("kernel_shape"), view
    )
    if not call.attribute("ceil_mode", 0):
        return geometry, geometry.pads
    size = np.array([1, *view.ids.shape[2:]][-2:])
    before, after = np.reshape(geometry.pads, (2, 2))
    span = (np.array(geometry.kernel) - 1) * geometry.dilation + 1
    steps = -((span - size - before - after) // geometry.stride)
    # The last window must start in the image or in the padding before it.
    steps -= steps * geometry.stride >= size + before
    bottom, right = np.maximum(steps * geometry.stride + span - size - before, 0).tolist()
    return replace(geometry, pads=(*geometry.pads[:2], bottom, right)), geometry.pads


def _counts(geometry: Geometry, size: tuple[int, ...], margins: tuple[int, ...]) -> np.ndarray:
    """How many of each window's taps lie within `margins` of the image, `[H, W, 1]`."""
    counts = []
    for axis, outputs in enumerate(geometry.output_size(*size)):
        starts = np.arange(outputs) * geometry.stride[axis] - geometry.pads[axis]
        step, low, high = geometry.dilation[axis], -margins[axis], size[axis] + margins[axis + 2]
        first, stop = (
            np.clip(-((starts - end) // step), 0, geometry.kernel[axis]) for end in (low, high)
        )
        counts.append(stop - first)
    if not all(len(count) and count.all() for count in counts):
        raise Unsupported("a window of it misses the image. Check its pads and the input's size")
    return np.outer(*counts)[..., np.newaxis]


def _take_padding(view: View, geometry: Geometry) -> tuple[View, Geometry]:
    ids = view.ids.reshape(*view.ids.shape[:2], -1, view.ids.shape[-1])
    rows, columns = (np.flatnonzero((ids != PADDING).any(axis=(0, 1, axis))) for axis in (3, 2))
    border = rows[0], columns[0], ids.shape[2] - 1 - rows[-1], ids.shape[3] - 1 - columns[-1]
    inner = ids[:, :, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    cropped = replace(view, ids=inner if view.ids.ndim == 4 else inner[:, :, 0])
    return cropped, replace(geometry, pads=tuple(np.add(geometry.pads, border).tolist()))
