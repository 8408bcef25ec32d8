"""Fill: a new tensor in which every element is one value."""

import math
from typing import Any

from numpy.typing import DTypeLike

from ..errors import InputError
from .arguments import Arguments
from .operator import Operator, Plan
from .tensor import Tensor
from .types import Scalar, Shape, as_dtype


class Fill(Operator):
    kernel = "fill"

    def init(self, dtype: DTypeLike | None = None) -> None:
        self.dtype = None if dtype is None else as_dtype(dtype)

    def convert(self, arguments: Arguments, dims: Any, value: Any) -> tuple[Any, ...]:
        shape = arguments.int_array(dims)
        if not (isinstance(value, Tensor) and value.placement == "device"):
            return shape, arguments.scalar(value, self.dtype)
        if value.size != 1:
            raise InputError(f"The value to fill with is one element, not {value}.")
        if self.dtype is not None and self.dtype != value.dtype:
            return shape, arguments.temporary(self.stream.copy(value, self.dtype))
        return shape, arguments.tensor(value)

    def resize(self, shape: Shape, value: Scalar | Tensor) -> Plan:
        size = value.dtype.itemsize
        registers = {"bytes": math.prod(shape) * size, "element_size": size.bit_length() - 1}
        return Plan(shape, value.dtype, registers, size if isinstance(value, Tensor) else 0)

    def launch(self, driver: Any, plan: Plan, output: Tensor, _: Shape, value: Any) -> Any:
        if isinstance(value, Scalar):
            return driver.launch(output=output.address, value=value.bits, **plan.registers)
        source = value.address
        return driver.launch(output=output.address, source=source, read_value=1, **plan.registers)
