"""The file that the host shares with a simulator: a command list, an access map, device memory.

Nothing in it passes through the simulator's Python, so a migration is one system call.
"""

import enum
import os
import struct
from typing import Any, NamedTuple

CHANNEL = "SHIFTLOOM_BENCH_CHANNEL"  # the variable with the descriptor that carries requests

BASE = 0x8_0000_0000  # above 4 GiB, so that a pointer cut to 32 bits is a bus error
CAPACITY = 1 << 30
ACCESS_AT = 1 << 16  # the command list comes first
DATA_AT = ACCESS_AT + CAPACITY // 4  # an access byte for each word of the narrowest bus
SIZE = DATA_AT + CAPACITY

_COMMAND = struct.Struct("<3I")
MAX_COMMANDS = ACCESS_AT // _COMMAND.size - 1


class Access(enum.IntFlag):
    """What the memory does with one bus word."""

    NONE = 0
    MAPPED = 1
    READ_FAILS = 2
    WRITE_FAILS = 4


class Operation(enum.IntEnum):
    END = 0
    WRITE = 1  # `value` to the register at `address`
    READ = 2  # the register at `address`, in place of `value`
    WAIT = 3  # for the interrupt: `value` cycles at most, or `address` without any movement
    IDLE = 4  # for `value` cycles
    RESET = 5  # for `value` cycles


class Outcome(enum.IntEnum):
    """How a command list ended. All but the first leave the rest of it undone."""

    COMPLETE = 0
    RUNNING = 1
    STALLED = 2
    UNANSWERED = 3


class Command(NamedTuple):
    operation: Operation
    kernel: int = 0
    address: int = 0
    value: int = 0


class Storage:
    """One process's view of the file. It is sparse: only what is written takes space."""

    def __init__(self, descriptor: int, word_bytes: int) -> None:
        self.descriptor, self._word_bytes = descriptor, word_bytes

    def write(self, address: int, data: Any) -> None:
        self._put(DATA_AT + address - BASE, data)

    def read_into(self, address: int, out: Any) -> None:
        os.preadv(self.descriptor, [memoryview(out)], DATA_AT + address - BASE)

    def set_access(self, address: int, size: int, access: Access) -> None:
        """Mark every bus word that holds one of the bytes."""
        first = (address - BASE) // self._word_bytes
        last = (address - BASE + size - 1) // self._word_bytes
        self._put(ACCESS_AT + first, bytes([access]) * (last - first + 1))

    def access(self, address: int) -> Access:
        if not 0 <= address - BASE < CAPACITY:
            return Access.NONE
        index = (address - BASE) // self._word_bytes
        return Access(os.pread(self.descriptor, 1, ACCESS_AT + index)[0])

    def put_commands(self, commands: list[Command]) -> None:
        rows = [(c.kernel << 8 | c.operation, c.address, c.value) for c in commands]
        self._put(0, b"".join(_COMMAND.pack(*row) for row in [*rows, (Operation.END, 0, 0)]))

    def command_values(self, count: int) -> list[int]:
        rows = _COMMAND.iter_unpack(os.pread(self.descriptor, _COMMAND.size * count, 0))
        return [value for _, _, value in rows]

    def _put(self, offset: int, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self.descriptor, rest, offset)
            rest, offset = rest[written:], offset + written
