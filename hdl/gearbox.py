"""From bus words to beats of any number of elements."""

import math
from typing import Any

from amaranth.hdl import Cat, Module, Shape, ShapeLike, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import connect, flipped

from .stream import Processor, Skid, select


def stored_bytes(element: Shape) -> int:
    """Bytes that an element takes in memory: 1, 2, 4 or 8."""
    return 1 << max((element.width - 1).bit_length() - 3, 0)


def unpack(word: Value, element: ShapeLike) -> list[Value]:
    """The elements stored in `word`, without the bits that pad each to whole bytes."""
    shape = Shape.cast(element)
    return [word[low : low + shape.width] for low in range(0, len(word), 8 * stored_bytes(shape))]


class Gearbox(Processor):
    """Regroups a stream of `lanes_in` elements a beat into `lanes_out`, keeping their order.

    Neither number need divide the other. The narrower side moves a beat a cycle. Latency 2.
    """

    def __init__(self, element: ShapeLike, lanes_in: int, lanes_out: int) -> None:
        if min(lanes_in, lanes_out) < 1:
            raise ValueError(f"A gearbox needs lanes on both sides, not {lanes_in} to {lanes_out}")
        self.lanes_in, self.lanes_out = lanes_in, lanes_out
        super().__init__(ArrayLayout(element, lanes_in), ArrayLayout(element, lanes_out))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.outlet = outlet = Skid(self.o.payload.shape())
        connect(m, outlet.o, flipped(self.o))

        # Elements move in units of the greatest common divisor, which keeps the mux small.
        common = math.gcd(self.lanes_in, self.lanes_out)
        units_in, units_out = self.lanes_in // common, self.lanes_out // common
        word = Signal(self.i.payload.shape().size, reset_less=True)
        has_word = Signal()
        unit = len(word) // units_in
        earlier = Signal(unit * (units_out - 1), reset_less=True)
        window = Cat(earlier, word)

        # Where in `word` the next beat ends; past its end, that beat needs more words.
        ends, first = range(max(units_in, units_out)), units_out - 1
        emitting = [end < units_in for end in ends]
        leaving = [end + units_out >= units_in for end in ends]
        following = [end + units_out * emitting[end] - units_in * leaving[end] for end in ends]
        end = Signal(ends, init=first)
        emits = Signal(init=emitting[first])
        used_up = Signal(init=leaving[first])

        beats = [window[n * unit : (n + units_out) * unit] for n in range(units_in)]
        m.d.comb += [
            outlet.i.valid.eq(has_word & emits),
            outlet.i.payload.eq(select(end, beats)),
            self.i.ready.eq(~has_word | outlet.i.ready & used_up),
        ]
        with m.If(has_word & outlet.i.ready):
            m.d.sync += [
                end.eq(select(end, following)),
                emits.eq(select(end, [emitting[then] for then in following])),
                used_up.eq(select(end, [leaving[then] for then in following])),
            ]
            with m.If(used_up):
                m.d.sync += earlier.eq(window[len(word) :])
        with m.If(self.i.ready):
            m.d.sync += [has_word.eq(self.i.valid), word.eq(self.i.payload)]
        return m
