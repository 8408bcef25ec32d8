"""Copy: a view made dense, and cast."""

import math
from typing import Any

from numpy.typing import DTypeLike

from ..errors import InputError
from .arguments import Arguments
from .operator import Operator, Plan
from .tensor import Tensor
from .tiling import Axis, merged, tile_copy
from .types import CAST_TYPES, as_dtype

TYPE_CODES = {"float16": 1, "float32": 2, "bfloat16": 5}
"""The kernel's code for any other element is log2 of its size."""


class Copy(Operator):
    kernel = "copy"

    def init(self, dtype: DTypeLike | None = None) -> None:
        self.dtype = None if dtype is None else as_dtype(dtype)

    def convert(self, arguments: Arguments, source: Any) -> tuple[Any, ...]:
        return (arguments.tensor(source),)

    def resize(self, source: Tensor) -> Plan:
        dtype = source.dtype if self.dtype is None else self.dtype
        casts = dtype != source.dtype
        if casts and not {source.dtype.name, dtype.name} <= set(CAST_TYPES):
            raise InputError(
                f"Copy casts among {', '.join(CAST_TYPES)}, not from {source.dtype} to {dtype}."
            )
        if source.size == 0:
            return Plan(source.shape, dtype)

        size, output_size = source.dtype.itemsize, dtype.itemsize
        sizes = zip(source.shape, source.strides, strict=True)
        axes = merged([Axis(n, stride * size) for n, stride in sizes])
        read = min(math.prod(a.size for a in axes if a.stride), len(source.extent)) * size
        if casts:
            codes = TYPE_CODES[source.dtype.name], TYPE_CODES[dtype.name]
        else:
            axes, size = _widened(axes, size)
            output_size, codes = size, (size.bit_length() - 1,) * 2
        registers = tile_copy(
            axes, size, output_size, self.word_bytes, self.parameters["tile_words"]
        )
        registers |= {"source_type": codes[0], "output_type": codes[1]}
        return Plan(source.shape, dtype, registers, read)

    def launch(self, driver: Any, plan: Plan, output: Tensor, source: Tensor) -> Any:
        # The first row begins `origin` bytes before the first element, if a stride is negative.
        first_row = source.address - plan.registers["origin"]
        return driver.launch(source=first_row, output=output.address, **plan.registers)


def _widened(axes: list[Axis], size: int) -> tuple[list[Axis], int]:
    """Neighbours paired into elements of up to 8 bytes, so that a lane moves more in a cycle."""
    while size < 8 and axes and axes[-1].stride == size and axes[-1].size % 2 == 0:
        if any(axis.stride % (2 * size) for axis in axes[:-1]):
            break
        size *= 2
        axes = merged([*axes[:-1], Axis(axes[-1].size // 2, size)])
    return axes, size
