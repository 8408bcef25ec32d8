"""Tensor descriptors: a strided view of storage on the host or on a device."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError
from .storage import DeviceStorage, HostStorage
from .types import Shape, as_array, check_shape


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def axis_of(axis: int, rank: int) -> int:
    """The axis counted from the front."""
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise InputError(f"A tensor of rank {rank} has no axis {axis!r}.")
    return int(axis) % rank


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """Element `i` is at `offset + sum(i * strides)` of the storage, counted in elements.

    Indexing, `transpose`, `broadcast_to`, `reshape` and `split` give views and move no data.
    """

    storage: HostStorage | DeviceStorage
    dtype: np.dtype
    shape: Shape
    strides: Shape
    offset: int = 0

    def __post_init__(self) -> None:
        check_shape(self.shape, self.dtype)
        if len(self.strides) != self.ndim:
            raise InputError(f"The strides {self.strides} don't match the shape {self.shape}.")
        if self.extent.start < 0 or self.extent.stop > math.prod(self.storage_shape):
            raise InputError(f"{self} reaches outside its storage, of shape {self.storage_shape}.")

    @classmethod
    def from_numpy(cls, values: Any, dtype: DTypeLike | None = None) -> "Tensor":
        """A tensor on the host. It shares the memory of a dense array of its type."""
        array = as_array(values, dtype)
        storage = HostStorage(np.asarray(array, order="C"))
        return cls(storage, array.dtype, array.shape, dense_strides(array.shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def storage_shape(self) -> Shape:
        return self.storage.shape

    @property
    def format(self) -> str:
        return {3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(self.ndim, "ND")

    @property
    def placement(self) -> Literal["host", "device"]:
        return "host" if isinstance(self.storage, HostStorage) else "device"

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie side by side in row-major order."""
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.size == 0 or all(size == 1 or stride == dense for size, stride, dense in axes)

    @property
    def extent(self) -> range:
        """The elements of the storage from the lowest in the view to the highest."""
        if self.size == 0:
            return range(0)
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = (sum(side(reach, 0) for reach in reaches) for side in (min, max))
        return range(self.offset + low, self.offset + high + 1)

    @property
    def address(self) -> int:
        """The device address of the first element. Only for an operator's `launch`."""
        assert isinstance(self.storage, DeviceStorage)
        return self.storage.buffer.address + self.offset * self.dtype.itemsize

    def as_strided(self, shape: Iterable[int], strides: Iterable[int], offset: int) -> "Tensor":
        shape, strides = (tuple(map(operator.index, values)) for values in (shape, strides))
        return replace(self, shape=shape, strides=strides, offset=operator.index(offset))

    def transpose(self, *axes: Any) -> "Tensor":
        """The axes in this order, or reversed if none is given."""
        order = [axis_of(axis, self.ndim) for axis in _spread(axes) or range(self.ndim)[::-1]]
        if sorted(order) != list(range(self.ndim)):
            raise InputError(f"{tuple(order)} is not an order of {self.ndim} axes.")
        shape, strides = ([values[axis] for axis in order] for values in (self.shape, self.strides))
        return self.as_strided(shape, strides, self.offset)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        added = len(shape) - self.ndim
        if added < 0 or any(
            n not in (1, m) for n, m in zip(self.shape, shape[added:], strict=True)
        ):
            raise InputError(f"The shape {self.shape} can't be broadcast to {tuple(shape)}.")
        strides = [stride * (n != 1) for n, stride in zip(self.shape, self.strides, strict=True)]
        return self.as_strided(shape, [0] * added + strides, self.offset)

    def reshape(self, *shape: Any) -> "Tensor":
        """A dense tensor in another shape, in which one size may be -1."""
        if not self.is_dense:
            raise InputError(f"{self} is not dense, so it can't be reshaped. Copy it first.")
        try:
            found = np.broadcast_to(False, self.size).reshape(_spread(shape)).shape
        except ValueError:
            raise InputError(f"The shape {self.shape} can't become {_spread(shape)}.") from None
        return self.as_strided(found, dense_strides(found), self.offset)

    def split(self, sections: int | Sequence[int], axis: int = 0) -> list["Tensor"]:
        """As `numpy.split`: into so many equal views, or at the given positions."""
        axis = axis_of(axis, self.ndim)
        size = self.shape[axis]
        if isinstance(sections, int | np.integer):
            if sections < 1 or size % sections:
                raise InputError(f"An axis of {size} doesn't split into {sections} equal parts.")
            sections = [size // sections * n for n in range(1, sections)]
        before = (slice(None),) * axis
        return [self[(*before, slice(*ends))] for ends in pairwise([0, *sections, size])]

    def __getitem__(self, key: Any) -> "Tensor":
        """NumPy's basic indexing: integers, slices, `None` and `...`."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if any(type(k) is bool or not isinstance(k, _BASIC_KEYS) for k in keys):
            raise InputError("A view takes integers, slices, None and `...`. For arrays, gather.")
        spare = self.ndim - sum(k is not None and k is not ... for k in keys)
        if spare < 0 or keys.count(...) > 1:
            raise IndexError(f"{key} is too many indices for the shape {self.shape}.")
        at = keys.index(...) if ... in keys else len(keys)
        keys[at : at + 1] = [slice(None)] * spare

        axes, kept, offset = zip(self.shape, self.strides, strict=True), [], self.offset
        for k in keys:
            size, stride = (1, 0) if k is None else next(axes)
            picked = range(size)[slice(None) if k is None else k]
            if isinstance(picked, range):
                kept.append((len(picked), stride * picked.step))
            offset += stride * (picked.start if isinstance(picked, range) else picked)
        return self.as_strided((n for n, _ in kept), (stride for _, stride in kept), offset)

    def numpy(self) -> np.ndarray:
        """A new array of the values. It waits for the work that makes them, and migrates them."""
        size, extent = self.dtype.itemsize, self.extent
        memory = self.storage.read(extent.start * size, extent.stop * size)
        if self.size == 0:
            return np.empty(self.shape, self.dtype)
        axes = zip(self.shape, self.strides, strict=True)
        strides = [stride * size * (n > 1) for n, stride in axes]
        start = (self.offset - extent.start) * size
        return np.ndarray(self.shape, self.dtype, memory, start, strides).copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def free(self) -> None:
        """Release the device memory of this tensor and all its views, without the collector."""
        if isinstance(self.storage, DeviceStorage):
            with self.storage.queue.exclusive():
                self.storage.release()

    def __repr__(self) -> str:
        view = "" if self.is_dense else f", strides={self.strides}"
        return f"Tensor({self.dtype}, shape={self.shape}{view}, on the {self.placement})"


_BASIC_KEYS = (int, np.integer, slice, type(None), type(...))


def _spread(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Lets sizes or axes be given one by one, or as one sequence."""
    return tuple(values[0] if len(values) == 1 and isinstance(values[0], Iterable) else values)
