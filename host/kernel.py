"""What the generated drivers of all kernels share: packing, the handshake and its errors."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from .backend import CONTROL, IDLE, START
from .device import Buffer, Device
from .errors import DeviceError, InputError

Pointer = Buffer | int
"""A buffer, or an address within one."""

BUS_ERROR, BAD_INDEX, MISALIGNED = 1, 2, 3


class KernelError(DeviceError):
    """A launch ended with an error status. `report` has the kernel's result registers."""

    def __init__(self, kernel: str, report: Any) -> None:
        causes = {
            BUS_ERROR: "a bus error: the memory refused an access. Check the buffers' addresses",
            BAD_INDEX: f"a bad index at position {report.error_position}. Check the inputs",
            MISALIGNED: "a misaligned pointer. Give the address of a whole buffer",
        }
        super().__init__(f"Kernel {kernel} stopped on {causes[report.status]}.")
        self.report = report


class Kernel:
    """The base of a generated driver. It runs one launch at a time."""

    name: ClassVar[str]

    def __init__(self, device: Device) -> None:
        self.device = device

    def _stage(self, stack: ExitStack, array: np.ndarray | None) -> Buffer:
        """A buffer of the array's size, which lasts as long as `stack`."""
        return stack.enter_context(self.device.allocate(0 if array is None else array.nbytes))

    def _start(self, offset: int, words: list[int]) -> None:
        backend = self.device.backend
        if not backend.read(self.name, CONTROL, 1)[0] & IDLE:  # and this clears a stale done bit
            raise DeviceError(f"Kernel {self.name} is still running. Wait for it, or reset it.")
        backend.write(self.name, offset, words)
        backend.write(self.name, CONTROL, [START])

    def _finish(self, offset: int, count: int) -> Iterator[int]:
        """Wait, and read the result registers."""
        backend, timeout = self.device.backend, self.device.timeout
        try:
            if not backend.wait(self.name, timeout):
                raise DeviceError(
                    f"Kernel {self.name} did not finish within {timeout:g} s, and was reset. "
                    "If it only needs longer, raise the time-out."
                )
        except BaseException:
            backend.reset()  # or it would go on writing to buffers that the caller now frees
            raise
        return iter(backend.read(self.name, offset, count))

    @staticmethod
    def _pack(name: str, value: Pointer, bits: int, signed: bool) -> list[int]:
        number = value.address if isinstance(value, Buffer) else operator.index(value)
        low = -(1 << bits - 1) if signed else 0
        high = low + (1 << bits) - 1
        if not low <= number <= high:
            raise InputError(f"The argument {name} is {number}, but holds only {low} to {high}.")
        return to_words(number, bits)

    def _pack_array(
        self, name: str, values: Sequence[Pointer], bits: int, signed: bool, count: int
    ) -> list[int]:
        if len(values) > count:
            raise InputError(f"The argument {name} has {len(values)} values, but holds {count}.")
        padded = [*values, *[0] * (count - len(values))]
        return [word for value in padded for word in self._pack(name, value, bits, signed)]

    @staticmethod
    def _unpack(words: Iterator[int], bits: int, signed: bool) -> int:
        number = from_words(words, bits)
        return number - (1 << bits) if signed and number >> bits - 1 else number


def to_words(number: int, bits: int) -> list[int]:
    """A register's words, the low one first."""
    return [number >> shift & 0xFFFF_FFFF for shift in range(0, bits, 32)]


def from_words(words: Iterator[int], bits: int) -> int:
    """Take one register's words from `words`."""
    return sum(next(words) << shift for shift in range(0, bits, 32))
