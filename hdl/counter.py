"""The counter that paces the streaming layers."""

from amaranth.hdl import Const, Module, Mux, Signal, Value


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
