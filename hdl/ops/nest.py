"""The loop nest that visits a copy's tiles."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..stream import select
from .parts import OFFSET_BITS

LOOPS = 8
TILE_LOOPS = 2
OFFSET = signed(OFFSET_BITS)


class Nest(wiring.Component):
    """Walks two offsets from 0 through nested loops, of which loop 0 is the innermost.

    Loop `n` steps `repeats[n]` times. When it steps, the loops inside it start again and each
    offset grows by its `jumps[n]`. In the last turn of loop 0 or 1, an offset is given less its
    `overlaps[n]`: a last tile is moved back until it fits, so all tiles have one shape.
    It offers a pair every third cycle, and raises `finished` after the last.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "repeats": In(data.ArrayLayout(OFFSET_BITS, LOOPS)),
                "jumps": In(data.ArrayLayout(OFFSET, LOOPS)).array(2),
                "overlaps": In(data.ArrayLayout(OFFSET, TILE_LOOPS)).array(2),
                "o": Out(stream.Signature(data.ArrayLayout(OFFSET, 2))),
                "finished": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        turns = [Signal(OFFSET_BITS, name=f"turn{n}") for n in range(LOOPS)]
        offsets = [Signal(OFFSET, name=f"offset{n}") for n in range(2)]
        jumps = [Signal(OFFSET, name=f"jump{n}") for n in range(2)]
        at_end, stepping = Signal(LOOPS), Signal(range(LOOPS))
        pair = Signal.like(self.o.payload, reset_less=True)
        m.d.comb += self.o.payload.eq(pair)

        m.d.sync += at_end.eq(Cat(turn == self.repeats[n] for n, turn in enumerate(turns)))
        for n in reversed(range(LOOPS)):
            with m.If(~at_end[n]):
                m.d.sync += stepping.eq(n)
        for side, offset in enumerate(offsets):
            back = [Mux(at_end[n], self.overlaps[side][n], 0) for n in range(TILE_LOOPS)]
            m.d.sync += pair[side].eq(offset - sum(back))

        with m.FSM():
            with m.State("jump"):
                m.d.sync += [at.eq(at + jump) for at, jump in zip(offsets, jumps, strict=True)]
                m.next = "overlap"
            with m.State("overlap"):
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.o.valid.eq(1)
                for jump, choices in zip(jumps, self.jumps, strict=True):
                    m.d.sync += jump.eq(select(stepping, [choices[n] for n in range(LOOPS)]))
                with m.If(self.o.ready):
                    for n, turn in enumerate(turns):
                        with m.If(at_end[:n].all()):
                            m.d.sync += turn.eq(Mux(at_end[n], 0, turn + 1))
                    with m.If(at_end.all()):
                        m.next = "finished"
                    with m.Else():
                        m.next = "jump"
            with m.State("finished"):
                m.d.comb += self.finished.eq(1)
        return m
