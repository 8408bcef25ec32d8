"""A UART with 8 data bits, no parity and one stop bit, at `divisor` cycles a bit."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import Component, In, Out

MIN_DIVISOR = 4
_FRAME_BITS = 10


def _checked(divisor: int) -> int:
    if divisor < MIN_DIVISOR:
        raise ValueError(f"A UART needs {MIN_DIVISOR} cycles a bit or more, not {divisor}")
    return divisor


class Receiver(Component):
    """Samples `line`, which may be asynchronous, in the middle of each bit.

    `o` can't be stalled. A byte whose start or stop bit is wrong is dropped.
    """

    def __init__(self, divisor: int) -> None:
        self.divisor = _checked(divisor)
        super().__init__({"line": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level = Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.line, level, init=1)
        timer = Signal(range(self.divisor))
        bits_left = Signal(range(_FRAME_BITS + 1))
        m.d.sync += [timer.eq(timer - 1), self.o.valid.eq(0)]
        with m.If(bits_left == 0):
            with m.If(~level):
                m.d.sync += [bits_left.eq(_FRAME_BITS), timer.eq(self.divisor // 2 - 1)]
        with m.Elif(timer == 0):
            m.d.sync += [bits_left.eq(bits_left - 1), timer.eq(self.divisor - 1)]
            with m.If((bits_left == _FRAME_BITS) & level):
                m.d.sync += bits_left.eq(0)
            with m.Elif(bits_left == 1):
                m.d.sync += self.o.valid.eq(level)
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], level))
        return m


class Transmitter(Component):
    """Sends each byte of `i` on `line`, which comes from a register."""

    def __init__(self, divisor: int) -> None:
        self.divisor = _checked(divisor)
        super().__init__({"i": In(stream.Signature(8)), "line": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        timer = Signal(range(self.divisor))
        bits_left = Signal(range(_FRAME_BITS + 1))
        waiting = Signal(8)
        m.d.comb += self.i.ready.eq(bits_left == 0)
        m.d.sync += timer.eq(timer - 1)
        with m.If(self.i.ready):
            with m.If(self.i.valid):
                m.d.sync += [
                    Cat(self.line, waiting).eq(Cat(0, self.i.payload)),
                    bits_left.eq(_FRAME_BITS),
                    timer.eq(self.divisor - 1),
                ]
        with m.Elif(timer == 0):
            m.d.sync += [
                Cat(self.line, waiting).eq(Cat(waiting, 1)),
                bits_left.eq(bits_left - 1),
                timer.eq(self.divisor - 1),
            ]
        return m
