"""Activations as the model sees them, over the float graph's NHWC tensors.

Every element of every tensor has a number, and a `View` is an array of those numbers in the
model's own shape. Reshape, Transpose, Pad, Slice and their kin only shuffle that array. When a
layer needs its input, `realize` works out the shifts and channel moves that the whole
chain amounts to, which are most often none.
"""

import bisect
from dataclasses import dataclass, replace

import numpy as np

from ...host.scaling import Shape
from ..model.network import Node, Operator
from ..model.operators.elementwise import Pointwise
from ..model.operators.rearrange import Reshape
from ..model.steps import Grid, Scale, Step, compact
from . import limits
from .problems import LayoutError, Unsupported
from .realize import PADDING, realize

_NAME_LENGTH = 64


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
        self.names: list[str] = []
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
        self._index[name] = len(self.names)
        self.names.append(name)
        self._starts.append(self._starts[-1] + size)
        return name

    def ids(self, name: str) -> np.ndarray:
        """The numbers of a tensor's elements, `[H, W, C]`."""
        index = self._index[name]
        return np.arange(*self._starts[index : index + 2]).reshape(self.nodes[name].shape)

    def view(self, name: str, positions: np.ndarray) -> View:
        """The elements at these flat positions of a tensor."""
        return View(positions + self._starts[self._index[name]])

    def owner(self, ids: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The one tensor that holds all these elements, if any, and their positions in it."""
        index = bisect.bisect(self._starts, ids.min()) - 1
        if index < 0 or ids.max() >= self._starts[index + 1]:
            return None
        return self.names[index], ids - self._starts[index]

    def locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each element's tensor, as an index into `names` or -1 for padding, and its position."""
        owners = np.searchsorted(self._starts, ids, side="right") - 1
        return owners, ids - np.take(self._starts, owners)

    def sources(self, view: View) -> list[Node]:
        owners = np.unique(self.locate(view.ids)[0])
        return [self.nodes[self.names[owner]] for owner in owners if owner >= 0]

    def settle(self, view: View) -> tuple[str, np.ndarray]:
        """A tensor with just the view's elements, and where each of them lies in it."""
        found = self.owner(view.ids)
        if found and np.bincount(found[1].ravel(), minlength=self.ids(found[0]).size).all():
            return found
        order = self._as_image(view.ids)
        name = self.gather(view.ids.ravel()[order], view.fill)
        return name, np.argsort(order, axis=None).reshape(view.ids.shape)

    def settled(self, view: View) -> View:
        """The same values, padding included, as a view of one whole tensor."""
        return replace(self.view(*self.settle(view)), coding=view.coding)

    def apply(self, view: View, step: Step) -> View:
        """`step` on each element. A step that isn't uniform must come from `spread`."""
        if not view.ids.size:  # a roll by 0 has an empty part
            return View(view.ids)
        name, positions = self.settle(view)
        return self.view(self.add(Pointwise(step), (name,), self.nodes[name].shape), positions)

    def spread(self, view: View, *constants: np.ndarray) -> tuple[View, list[np.ndarray]]:
        """Constants that broadcast against the view, as they fall on its tensor's `[H, W, C]`."""
        constants = tuple(self.unbatched(constant, view.ids.ndim) for constant in constants)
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
        return self.view(name, positions), arrays

    def unbatched(self, constant: np.ndarray, rank: int) -> np.ndarray:
        """A constant that is repeated for each image of a fixed batch, for one image."""
        is_batched = constant.ndim == rank > 1 and len(constant) == self.batch
        return constant[:1] if is_batched and (constant == constant[:1]).all() else constant

    def scale(self, view: View, gain: np.ndarray | float, bias: np.ndarray | float) -> View:
        if not (np.isfinite(gain).all() and np.isfinite(bias).all()):
            raise Unsupported("a constant of it is NaN or infinite. Check the training")
        view, constants = self.spread(view, np.asarray(gain), np.asarray(bias))
        return self.apply(view, Scale(*constants))

    def _align(self, a: View, b: View) -> tuple[tuple[str, ...], np.ndarray]:
        """Two tensors whose elements correspond, and where the result's elements will lie."""
        shape = np.broadcast_shapes(a.ids.shape, b.ids.shape)
        size = limits.check_shape(self.label, shape)
        settled = [self.settle(view) for view in (a, b)]
        frames = [found for found in settled if self.ids(found[0]).size == size]
        if not frames:
            raise LayoutError
        frame, positions = frames[0][0], np.broadcast_to(frames[0][1], shape)
        names = []
        for name, places in settled:
            ids = np.empty(self.nodes[frame].shape, np.int64)
            ids.ravel()[positions] = self.ids(name).ravel()[places]
            for axis in range(3):
                if not np.ptp(ids, axis=axis).any():
                    ids = ids.take([0], axis=axis)
            names.append(self.gather(ids))
        return tuple(names), positions

    def combine(self, operator: Operator, a: View, b: View) -> View:
        """An element-wise operator on two activations, either of which may be broadcast."""
        names, positions = self._align(a, b)
        height, width, channels = np.broadcast_shapes(*(self.nodes[name].shape for name in names))
        return self.view(self.add(operator, names, (height, width, channels)), positions)

    def decode(self, view: View) -> View:
        """A view of integer codes, as a tensor of those integers."""
        if view.coding is None:
            return view
        step = Scale.of(1 / view.coding.scale, view.coding.zero_point)
        return self.apply(replace(view, coding=None), step)

    def gather(self, ids: np.ndarray, fill: float = 0.0) -> str:
        """The name of a tensor whose elements are `ids`, `[H, W, C]`."""
        whole = self.whole(ids)
        if whole and self.nodes[whole].shape == ids.shape:
            return whole
        key = (ids.shape, ids.tobytes(), fill)
        if key not in self._gathered:
            self._gathered[key] = (
                self.add(Reshape(ids.shape), (whole,), ids.shape)
                if whole
                else realize(self, ids, fill)
            )
        return self._gathered[key]

    def whole(self, ids: np.ndarray) -> str | None:
        """The tensor that is just these elements, in this order."""
        found = self.owner(ids)
        is_whole = found and np.array_equal(ids.ravel(), self.ids(found[0]).ravel())
        return found[0] if found and is_whole else None

    def in_order(self, view: View) -> str:
        """A tensor of any shape whose NHWC order is the view's own."""
        return self.whole(view.ids) or self.gather(view.ids.reshape(1, 1, -1), view.fill)

    def _as_image(self, ids: np.ndarray) -> np.ndarray:
        """The flat positions of `ids` as `[H, W, C]`, with the axis along which channels change."""
        positions = np.arange(ids.size).reshape(ids.shape)
        owners, places = self.locate(ids)
        depths = np.array([self.nodes[name].shape[2] for name in self.names])[owners]
        channels = np.where(ids == PADDING, 0, ids - places + places % depths)
        # tf2onnx brings the channels to the front, to move pixels in and out of the batch.
        axes = {int(len(ids) == 1), 1, ids.ndim - 1} if ids.ndim > 2 else ()
        for axis in sorted(axes, key=ids.shape.__getitem__):
            rows = np.moveaxis(channels, axis, -1).reshape(-1, ids.shape[axis])
            if ((rows == rows.max(axis=0)) | (rows == 0)).all():
                image = np.moveaxis(positions, axis, -1)
                return image.reshape(-1, *image.shape[-2:])
        return positions.reshape(1, 1, -1)
