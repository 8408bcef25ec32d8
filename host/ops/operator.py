"""The life cycle of an operator, and the registry in which its name is looked up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..errors import InputError
from ..plugins import load_plugin
from .arguments import Arguments
from .tensor import Tensor
from .types import Shape

if TYPE_CHECKING:
    from .stream import Stream

_BUILT_IN = {
    "copy": f"{__package__}.copy:Copy",
    "fill": f"{__package__}.fill:Fill",
    "gather": f"{__package__}.gather:Gather",
    "gather_elements": f"{__package__}.gather:GatherElements",
    "shape_calc": f"{__package__}.shape_calc:ShapeCalc",
}


@dataclass(frozen=True)
class Plan:
    """What `resize` works out from shapes and types alone.

    The output is dense. `registers` holds the kernel's arguments, pointers aside, and
    `bytes_read` counts each operand once.
    """

    shape: Shape
    dtype: np.dtype
    registers: Mapping[str, Any] = field(default_factory=dict)
    bytes_read: int = 0


@dataclass(frozen=True)
class Run:
    """One launch. `cycles` is the kernel's own count from start to done; 0 if there was no work."""

    kernel: str
    cycles: int
    bytes_read: int
    bytes_written: int
    bus_bytes: int

    @property
    def bytes_per_cycle(self) -> float:
        """In the busier direction; the port is full duplex."""
        return max(self.bytes_read, self.bytes_written) / max(self.cycles, 1)

    @property
    def share_of_limit(self) -> float:
        """1 would be a full bus word in every cycle, with no operand read twice."""
        return self.bytes_per_cycle / self.bus_bytes

    def summary(self) -> str:
        return (
            f"The {self.kernel} kernel took {self.cycles:,} cycles: {self.bytes_per_cycle:.2f} "
            f"bytes a cycle, {self.share_of_limit:.1%} of the bus limit."
        )


class Operator:
    """Host code for one kernel. A subclass names the `kernel`, and overrides these steps:

    1. `init` takes the attributes, once.
    2. `convert` turns a call's values into inputs.
    3. `resize` plans for their shapes. It runs again only when those change.
    4. `launch` runs the kernel, maybe later and in another thread, so it must change nothing.
    """

    kernel: ClassVar[str]

    def __init__(self, stream: "Stream", **attributes: Any) -> None:
        self.stream = stream
        self._planned: tuple[Any, Plan] | None = None
        self.init(**attributes)

    @property
    def word_bytes(self) -> int:
        return self.stream.queue.device.manifest.bus_width // 8

    @property
    def parameters(self) -> Mapping[str, int]:
        """How the kernel was built, from the manifest."""
        return self.stream.queue.device.manifest.kernel(self.kernel).parameters

    def init(self, *args: Any, **attributes: Any) -> None:
        if attributes:
            raise InputError(f"{type(self).__name__} has no attribute {next(iter(attributes))}.")

    def convert(self, arguments: Arguments, *values: Any, **named: Any) -> tuple[Any, ...]:
        """By default, every value is a dense tensor on the device."""
        return tuple(map(arguments.dense, values))

    def resize(self, *inputs: Any, **named: Any) -> Plan:
        raise NotImplementedError

    def launch(self, driver: Any, plan: Plan, *tensors: Any, **named: Any) -> Any:
        """Given the kernel's generated driver, the plan, the output and then the inputs."""
        raise NotImplementedError

    def plan(self, inputs: tuple[Any, ...]) -> Plan:
        layouts = _layouts(inputs)
        if self._planned is None or self._planned[0] != layouts:
            self._planned = layouts, self.resize(*inputs)
        return self._planned[1]

    def __call__(self, *values: Any, out: Tensor | None = None) -> Any:
        """Run on the operator's stream, into a new tensor or into the dense tensor `out`."""
        return self.stream.run(self, values, out)


@cache
def find_operator(name: str) -> type[Operator]:
    """The operator that an installed package offers under this name, or else the built-in one."""
    return load_plugin("operator", name, _BUILT_IN)


def _layouts(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.strides, value.dtype
    return tuple(map(_layouts, value)) if isinstance(value, tuple) else repr(value)
