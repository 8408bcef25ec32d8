"""Delays: by cycles in registers, or by steps in a memory."""

from typing import Any

from amaranth.hdl import Module, ShapeLike, Signal, Value

from .stream import Storage, count, memory

# Shorter delays are cheaper as plain registers than as a memory with its pointers.
SHORTEST_MEMORY = 3


def latch(m: Module, name: str, value: Any, shape: ShapeLike | None = None) -> Signal:
    """`value` one cycle later, in a datapath register."""
    register = Signal(
        Value.cast(value).shape() if shape is None else shape, name=name, reset_less=True
    )
    m.d.sync += register.eq(value)
    return register


def delayed(m: Module, name: str, value: Any, cycles: int, *, reset: bool = False) -> Any:
    """`value` so many cycles later. Control, unlike data, needs a `reset`."""
    for stage in range(cycles):
        earlier, value = value, Signal(value.shape(), name=f"{name}_{stage}", reset_less=not reset)
        m.d.sync += value.eq(earlier)
    return value


class DelayLines:
    """Delays by a number of steps, a step being a cycle in which `step` is high.

    Lines of one length share their pointers. A line starts out full of junk.
    """

    def __init__(self, m: Module, step: Value) -> None:
        self._m, self._step = m, step
        self._pointers: dict[int, tuple[Signal, Signal]] = {}

    def delay(self, value: Value, steps: int, storage: Storage) -> Value:
        m = self._m
        # A block RAM's output is slow, so one step of the delay is a register behind it.
        stored = steps - (storage == "block")
        if stored >= SHORTEST_MEMORY:
            m.submodules += (line := memory(value.shape(), stored, storage))
            write, read = line.write_port(), line.read_port()
            oldest, newest = self._pointers_for(stored)
            m.d.comb += [write.addr.eq(newest), write.data.eq(value), write.en.eq(self._step)]
            m.d.comb += [read.addr.eq(oldest), read.en.eq(self._step)]
            value, steps = read.data, steps - stored
        with m.If(self._step):
            return delayed(m, "delayed", value, steps)

    def _pointers_for(self, depth: int) -> tuple[Signal, Signal]:
        if depth not in self._pointers:
            oldest, newest = Signal(range(depth), init=1), Signal(range(depth))
            with self._m.If(self._step):
                count(self._m, oldest, depth)
                self._m.d.sync += newest.eq(oldest)
            self._pointers[depth] = oldest, newest
        return self._pointers[depth]
