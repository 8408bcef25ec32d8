"""Counters and delay lines, the clockwork of the streaming layers."""

from amaranth.hdl import Const, Module, Mux, Signal, Value

from .stream import Storage, count, memory

# Shorter delays are cheaper as plain registers than as a memory with its pointers.
SHORTEST_MEMORY = 3


class Counter:
    """Counts the cycles in which `step` is high, modulo `period`.

    `first` and `last` are registers, so that using them costs no comparison.
    """

    def __init__(self, m: Module, period: int, step: Value, name: str) -> None:
        self.value, self.first, self.last = Const(0, 1), Const(1), Const(1)
        if period > 1:
            self.value = Signal(range(period), name=name)
            self.first = Signal(init=1, name=f"{name}_first")
            self.last = Signal(name=f"{name}_last")
            with m.If(step):
                m.d.sync += [
                    self.value.eq(Mux(self.last, 0, self.value + 1)),
                    self.first.eq(self.last),
                    self.last.eq(self.value == period - 2),
                ]
        self.wraps = step & self.last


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
        for _ in range(steps):
            delayed = Signal(value.shape(), reset_less=True)
            with m.If(self._step):
                m.d.sync += delayed.eq(value)
            value = delayed
        return value

    def _pointers_for(self, depth: int) -> tuple[Signal, Signal]:
        if depth not in self._pointers:
            oldest, newest = Signal(range(depth), init=1), Signal(range(depth))
            with self._m.If(self._step):
                count(self._m, oldest, depth)
                self._m.d.sync += newest.eq(oldest)
            self._pointers[depth] = oldest, newest
        return self._pointers[depth]
