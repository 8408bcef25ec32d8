"""Gather and GatherElements: one kernel, which sees its data as [outer, length, inner]."""

import math
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernel import BAD_INDEX, KernelError
from .arguments import Arguments, describe
from .operator import Operator, Plan
from .tensor import Tensor, axis_of
from .types import Shape

INDEX_TYPES = ("int16", "int32", "int64", "float16")

_READ_CYCLES = 2.25  # what a lone read costs, with 32 in flight and 64 cycles of latency
_LANES = 8


class BadIndexError(InputError, IndexError):
    """An index is out of range, fractional or NaN. `position` is its place among the indices."""

    def __init__(self, position: Shape, length: int) -> None:
        super().__init__(
            f"The index at position {position} is not a whole number from {-length} to "
            f"{length - 1}, as an axis of size {length} needs."
        )
        self.position, self.length = position, length

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.position, self.length)


class Gather(Operator):
    """`output[o, j, i] = data[o, indices[j], i]`, where each letter is any number of axes."""

    kernel = "gather"
    rows = True

    def init(self, axis: int = 0) -> None:
        self.axis = axis

    def convert(self, arguments: Arguments, data: Any, indices: Any) -> tuple[Any, ...]:
        data, indices = describe(data), describe(indices)
        if indices.dtype.name not in INDEX_TYPES:
            raise InputError(f"Indices are {', '.join(INDEX_TYPES)}, not {indices.dtype}.")
        data = self.reachable(data, indices, axis_of(self.axis, data.ndim))
        return arguments.dense(data), arguments.dense(indices)

    def reachable(self, data: Tensor, indices: Tensor, axis: int) -> Tensor:
        """The part of the data that the indices can pick from."""
        return data

    def resize(self, data: Tensor, indices: Tensor) -> Plan:
        axis, size = axis_of(self.axis, data.ndim), data.dtype.itemsize
        before, length, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
        picks = indices.shape if self.rows else (indices.shape[axis],)
        shape, count, inner = (*before, *picks, *after), math.prod(picks), math.prod(after)
        registers = {
            "outer": math.prod(before),
            "length": length,
            "count": count,
            "inner": inner,
            "element_size": size.bit_length() - 1,
            "index_type": INDEX_TYPES.index(indices.dtype.name),
            "rows": self.rows,
            "tile": self._tile(length, count, inner, size) if length * inner else 0,
        }
        picked = math.prod(shape) * size if self.rows else data.nbytes
        return Plan(shape, data.dtype, registers, picked + indices.nbytes)

    def _tile(self, length: int, count: int, inner: int, size: int) -> int:
        """The columns to keep on chip; 0 if none fit, or if reading each pick is quicker."""
        word, room = self.word_bytes, self.parameters["tile_words"]
        row_words = inner * size / word
        if length * row_words <= room:
            tile, read_cycles = inner, 1.0
        elif length <= room and not self.rows:
            words = 1 << (room // length).bit_length() - 1
            tile, read_cycles = words * word // size, max(1, _READ_CYCLES / words)
        else:
            return 0
        groups = inner / min(_LANES, word // size)
        if self.rows:
            tiled_pick = math.ceil(groups) if inner > 1 else groups
            direct_pick = max(_READ_CYCLES, row_words)
        else:
            tiled_pick, direct_pick = groups, inner * _READ_CYCLES
        tiled = (length * row_words + count * tiled_pick) * read_cycles
        return tile if tiled < count * direct_pick else 0

    def launch(self, driver: Any, plan: Plan, output: Tensor, data: Tensor, indices: Tensor) -> Any:
        try:
            return driver.launch(
                data=data.address, indices=indices.address, output=output.address, **plan.registers
            )
        except KernelError as error:
            if error.report.status != BAD_INDEX:
                raise
            position = np.unravel_index(error.report.error_position, indices.shape)
            raise BadIndexError(tuple(map(int, position)), data.shape[self.axis]) from None


class GatherElements(Gather):
    """`output[o, j, i] = data[o, indices[o, j, i], i]`. Off the axis, the data may be larger."""

    rows = False

    def reachable(self, data: Tensor, indices: Tensor, axis: int) -> Tensor:
        sizes = [*indices.shape[:axis], data.shape[axis], *indices.shape[axis + 1 :]]
        if indices.ndim != data.ndim or any(np.greater(sizes, data.shape)):
            raise InputError(
                f"Indices of shape {indices.shape} don't suit data of shape {data.shape}: they "
                f"need the same rank, and may be larger only on axis {axis}."
            )
        return data[tuple(map(slice, sizes))]
