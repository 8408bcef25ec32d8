"""The register map, as data. Hardware, manifest, drivers and docs all derive from it."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, replace

from amaranth.hdl import Shape
from amaranth.lib import data

WORD_BITS = 32
WORD_BYTES = 4
ADDRESS_BITS = 12
"""The control port decodes 4 KiB, the least that Vitis assigns to a kernel."""

COUNTER_BITS = 48


class ControlBit(enum.IntEnum):
    """Bit positions in the `control` register."""

    START = 0
    DONE = 1
    IDLE = 2
    READY = 3


class Status(enum.IntEnum):
    """Values of the `status` register: how the last run ended."""

    OK = 0
    BUS_ERROR = 1
    BAD_INDEX = 2
    MISALIGNED = 3


@dataclass(frozen=True)
class Register:
    """A value of `bits` bits, or an array of `count` of them.

    A value takes whole 32-bit words, the low word first. Surplus bits are ignored on a write
    and read as zero. A `pointer` must be a multiple of `alignment`; the kernel writes to its
    buffer if it is an `output`. `RegisterMap` assigns the offset, in bytes.
    """

    name: str
    bits: int
    doc: str
    signed: bool = False
    count: int = 1
    pointer: bool = False
    output: bool = False
    alignment: int = 1
    offset: int = 0

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.name.isidentifier()):
            raise ValueError(f"A register's name must be an identifier, not {self.name!r}")
        if not 1 <= self.bits <= 64 or self.count < 1:
            raise ValueError(
                f"Register {self.name} must hold one or more values of 1 to 64 bits, "
                f"not {self.count} of {self.bits}"
            )

    @property
    def words(self) -> int:
        """Words in one value."""
        return -(-self.bits // WORD_BITS)

    @property
    def size(self) -> int:
        """Bytes in the whole register."""
        return self.count * self.words * WORD_BYTES

    @property
    def shape(self) -> Shape | data.ArrayLayout:
        """What the hardware sees."""
        value = Shape(self.bits, self.signed)
        return value if self.count == 1 else data.ArrayLayout(value, self.count)


def pointer(name: str, doc: str, *, output: bool = False, alignment: int = 1) -> Register:
    """An argument that holds a byte address on `m_axi_gmem`."""
    return Register(name, 64, doc, pointer=True, output=output, alignment=alignment)


_HANDSHAKE = (
    Register("control", 4, "Start (bit 0), done (1), idle (2) and ready (3)."),
    Register("gie", 1, "Global interrupt enable."),
    Register("ier", 2, "Interrupt enables: done (bit 0) and ready (1)."),
    Register("isr", 2, "Interrupt status, as `ier`. Writing a 1 toggles a bit."),
)
_REPORT = (
    Register("status", 2, "0 success, 1 bus error, 2 bad index, 3 misaligned pointer."),
    Register("error_position", 48, "After a bad index, its position among the indices."),
    Register("cycles", COUNTER_BITS, "Cycles from start to done."),
    Register("first_result", COUNTER_BITS, "Cycles from start to the first result; 0 if none."),
    Register("last_result", COUNTER_BITS, "Cycles from start to the last result; 0 if none."),
)


class RegisterMap:
    """One kernel's registers, in four groups at rising offsets.

    `handshake` is the Vitis block at 0x00. The host writes the `arguments`, from 0x10. It can
    only read the `report`, which every kernel has, and the kernel's own `results`.
    """

    def __init__(self, arguments: Iterable[Register], results: Iterable[Register] = ()) -> None:
        self._by_name: dict[str, Register] = {}
        self.size = 0
        self.handshake = self._place(_HANDSHAKE)
        self.arguments = self._place(arguments)
        self.report = self._place(_REPORT)
        self.results = self._place(results)
        if self.size > 1 << ADDRESS_BITS:
            raise ValueError(f"The registers take {self.size} bytes; {1 << ADDRESS_BITS} fit")

    def _place(self, registers: Iterable[Register]) -> tuple[Register, ...]:
        placed = []
        for register in registers:
            if register.name in self._by_name:
                raise ValueError(f"Two registers are named {register.name}")
            placed.append(replace(register, offset=self.size))
            self._by_name[register.name] = placed[-1]
            self.size += register.size
        return tuple(placed)

    @property
    def all(self) -> tuple[Register, ...]:
        """Every register, by offset."""
        return tuple(self._by_name.values())

    def __getitem__(self, name: str) -> Register:
        return self._by_name[name]


def layout_of(registers: Iterable[Register]) -> data.StructLayout:
    """The registers' values as a struct, with a field for each."""
    return data.StructLayout({register.name: register.shape for register in registers})
