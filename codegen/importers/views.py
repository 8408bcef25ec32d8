"""Activations as the model sees them, over the float graph's NHWC tensors.

Every element of every tensor has a number, and a `View` is an array of those numbers in the
model's own shape. Reshape, Transpose, Pad, Slice and their kin only shuffle that array. When a
layer needs its input, `Builder.gather` works out the shifts and channel moves that the whole
chain amounts to, which are most often none.
"""

import bisect
from dataclasses import dataclass, replace

import numpy as np

from ...host.scaling import Shape
from ..model.network import Node, Operator
from ..model.operators.elementwise import Pointwise
from ..model.operators.rearrange import Concat, Reshape, Select, Shift
from ..model.steps import Grid, Scale, Step, compact
from . import limits

PADDING = 0  # the number of an element that belongs to no tensor
_NAME_LENGTH = 64


class Unsupported(Exception):
    """Why a node can't be built, and what to do about it."""


class LayoutError(Unsupported):
    def __init__(self) -> None:
        super().__init__(
            "its input is rearranged in a way that can't be streamed. Between layers, only crop, "
            "pad with a constant, stride or shift the image, reorder its channels, or flatten it"
        )


@dataclass(frozen=True, eq=False)
class View:
    ids: np.ndarray
    fill: float = 0.0  # the value of the padding
    coding: Grid | None = None  # set if the model sees these values as integer codes


class Builder:
    """The float graph so far."""

    def __init__(self, input_type: np.dtype, batch: int = 1) -> None:
        self.input_type = input_type
        self.batch = batch  # the size that the model fixes; it is read with a batch of 1
        self.nodes: dict[str, Node] = {}
        self.label = ""  # what new nodes are named after
        self.images: list[Shape] = []  # the shapes that windows have slid over
        self._names: list[str] = []
        self._starts = [PADDING + 1]
        self._index: dict[str, int] = {}
        self._gathered: dict[tuple[Shape, bytes, float], str] = {}

    def add(self, operator: Operator, inputs: tuple[str, ...], shape: Shape) -> str:
        # TFLite names a fused node after all of its parts, with semicolons between.
        name = self.label.partition(";")[0][-_NAME_LENGTH:] or operator.kind.lower()
        if name in self.nodes:
            name = f"{name}_{operator.kind.lower()}"
        while name in self.nodes:
            name += f"_{len(self.nodes)}"
        if min(shape) < 1:
            raise Unsupported(f"its result, {shape}, is empty. Check the model's input size")
        size = limits.check_shape(name, shape)
        macs = operator.weight_count * shape[0] * shape[1]
        limits.check(f"The number of MACs in {name!r}", macs, limits.MAX_MACS)
        self.nodes[name] = Node(name, operator, inputs, shape)
        self._index[name] = len(self._names)
        self._names.append(name)
        self._starts.append(self._starts[-1] + size)
        return name

    def ids(self, name: str) -> np.ndarray:
        """The numbers of a tensor's elements, `[H, W, C]`."""
        index = self._index[name]
        return np.arange(*self._starts[index : index + 2]).reshape(self.nodes[name].shape)

    def owner(self, ids: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The one tensor that holds all these elements, if any, and their positions in it."""
        index = bisect.bisect(self._starts, ids.min()) - 1
        if index < 0 or ids.max() >= self._starts[index + 1]:
            return None
        return self._names[index], ids - self._starts[index]

    def settle(self, view: View) -> tuple[str, np.ndarray]:
        """A tensor with just the view's elements, and where each of them lies in it."""
        found = self.owner(view.ids)
        if found and np.bincount(found[1].ravel(), minlength=self.ids(found[0]).size).all():
            return found
        order = self._as_image(view.ids)
        name = self.gather(view.ids.ravel()[order], view.fill)
        return name, np.argsort(order, axis=None).reshape(view.ids.shape)

    def unpadded(self, view: View) -> View:
        """The same values, with any padding made part of a tensor."""
        if view.ids.all():
            return view
        name, positions = self.settle(view)
        return View(self.ids(name).ravel()[positions], coding=view.coding)

    def apply(self, view: View, step: Step) -> View:
        """`step` on each element. A step that isn't uniform must come from `spread`."""
        name, positions = self.settle(view)
        result = self.add(Pointwise(step), (name,), self.nodes[name].shape)
        return View(self.ids(result).ravel()[positions])

    def spread(self, view: View, *constants: np.ndarray) -> tuple[View, list[np.ndarray]]:
        """Constants that broadcast against the view, as they fall on its tensor's `[H, W, C]`."""
        shape = np.broadcast_shapes(view.ids.shape, *(np.shape(c) for c in constants))
        limits.check_shape(self.label, shape)
        name, positions = self.settle(view)
        positions = np.broadcast_to(positions, shape)
        arrays = []
        for constant in constants:
            array = np.empty(self.nodes[name].shape)
            array.ravel()[positions] = constant
            if (array.ravel()[positions] != constant).any():
                raise Unsupported("its constant is larger than its activation. Use a Linear layer")
            arrays.append(compact(array))
        return View(self.ids(name).ravel()[positions]), arrays

    def scale(self, view: View, gain: np.ndarray | float, bias: np.ndarray | float) -> View:
        if not (np.isfinite(gain).all() and np.isfinite(bias).all()):
            raise Unsupported("a constant of it is NaN or infinite. Check the training")
        view, constants = self.spread(view, np.asarray(gain), np.asarray(bias))
        return self.apply(view, Scale(*constants))

    def decode(self, view: View) -> View:
        """A view of integer codes, as a tensor of those integers."""
        if view.coding is None:
            return view
        step = Scale.of(1 / view.coding.scale, view.coding.zero_point)
        return self.apply(replace(view, coding=None), step)

    def gather(self, ids: np.ndarray, fill: float = 0.0) -> str:
        """The name of a tensor whose elements are `ids`, `[H, W, C]`."""
        shape: Shape = ids.shape
        found = self.owner(ids)
        if found and np.array_equal(ids.ravel(), self.ids(found[0]).ravel()):
            return self._reshape(found[0], shape)
        key = (shape, ids.tobytes(), fill)
        if key not in self._gathered:
            self._gathered[key] = self._assemble(ids, fill)
        return self._gathered[key]

    def in_order(self, view: View) -> str:
        """A tensor of any shape whose NHWC order is the view's own."""
        found = self.owner(view.ids)
        if found and np.array_equal(view.ids.ravel(), self.ids(found[0]).ravel()):
            return found[0]
        return self.gather(view.ids.reshape(1, 1, -1), view.fill)

    def _as_image(self, ids: np.ndarray) -> np.ndarray:
        """The flat positions of `ids` as `[H, W, C]`, with the axis along which channels change."""
        positions = np.arange(ids.size).reshape(ids.shape)
        owners = np.searchsorted(self._starts, ids, side="right") - 1
        starts = np.array(self._starts)[owners]
        widths = np.array([self.nodes[name].shape[2] for name in self._names])[owners]
        channels = np.where(ids == PADDING, 0, starts + (ids - starts) % widths)
        for axis in sorted({1, ids.ndim - 1}, key=ids.shape.__getitem__) if ids.ndim > 2 else ():
            rows = np.moveaxis(channels, axis, -1).reshape(-1, ids.shape[axis])
            if ((rows == rows.max(axis=0)) | (rows == 0)).all():
                image = np.moveaxis(positions, axis, -1)
                return image.reshape(-1, *image.shape[-2:])
        return positions.reshape(1, 1, -1)

    def _assemble(self, ids: np.ndarray, fill: float) -> str:
        if not abs(fill) < 1e30 or not ids.any():
            raise LayoutError
        owners = np.searchsorted(self._starts, ids.max(axis=(0, 1)), side="right") - 1
        owners[owners < 0] = owners.max()  # a channel of padding is any channel, masked below
        distinct = dict.fromkeys(owners.tolist())
        pieces = [self._piece(self._names[owner], ids[..., owners == owner]) for owner in distinct]
        names, exact = zip(*pieces, strict=True)
        name = self.add(Concat(), names, ids.shape) if len(names) > 1 else names[0]
        order = np.concatenate([np.flatnonzero(owners == owner) for owner in distinct])
        name = self._select(name, np.argsort(order))
        inside = ids != PADDING
        if not all(exact) or (fill and not inside.all()):
            name = self.add(Pointwise(Scale.of(inside, fill * ~inside)), (name,), ids.shape)
        return name

    def _piece(self, name: str, ids: np.ndarray) -> tuple[str, bool]:
        """Elements of one tensor, and whether its padding already falls where that of `ids` does."""
        height, width, channels = self.nodes[name].shape
        shapes = [(height, width, channels)]
        if 1 in (height, width):
            shapes.append((width, height, channels))
        if ids.shape[:2] == (1, 1) and ids.size > channels:
            shapes.clear()
        if ids.shape[:2] == (1, 1):
            shapes.append((1, 1, height * width * channels))
        for shape in shapes:
            source = self.ids(name).reshape(shape)
            if (found := _find_shift(source, ids)) is None:
                continue
            picked, shift = found
            moved = shift.run(source[np.newaxis][..., picked])[0]
            if ((moved == ids) | (ids == PADDING)).all():
                result = self._select(self._reshape(name, shape), picked)
                if not np.array_equal(moved, source[..., picked]):
                    result = self.add(shift, (result,), ids.shape)
                return result, bool((moved == ids).all())
        raise LayoutError

    def _reshape(self, name: str, shape: Shape) -> str:
        return name if self.nodes[name].shape == shape else self.add(Reshape(shape), (name,), shape)

    def _select(self, name: str, channels: np.ndarray) -> str:
        height, width, count = self.nodes[name].shape
        if np.array_equal(channels, np.arange(count)):
            return name
        return self.add(Select(channels), (name,), (height, width, len(channels)))


def _find_shift(source: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, Shift] | None:
    """The channels and the shift that each channel's first and last elements suggest."""
    columns = ids.reshape(-1, ids.shape[2])
    inside = columns != PADDING
    used = inside.any(axis=0)
    ends = np.array([inside.argmax(axis=0), len(columns) - 1 - inside[::-1].argmax(axis=0)])
    origins = np.take_along_axis(columns, ends, axis=0) - source.flat[0]
    if not used.any() or not ((origins >= 0) & (origins < source.size))[:, used].all():
        return None
    *there, picked = np.unravel_index(origins * used, source.shape)
    here = np.unravel_index(ends * used, ids.shape[:2])
    rows, cols = (
        max(1, int((np.diff(a, axis=0) // np.maximum(np.diff(b, axis=0), 1)).max()))
        for a, b in zip(there, here, strict=True)
    )
    offsets = np.stack([there[0][0] - here[0][0] * rows, there[1][0] - here[1][0] * cols], axis=1)
    return picked[0], Shift(offsets, ids.shape[:2], (rows, cols))
