"""Cuts Gather's beats of indices into groups, one index a lane."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..axi import beat_layout
from ..delay import latch
from ..stream import moves, select
from .index import index_size
from .parts import OFFSET_BITS, aligned_slice, lesser, saturate
from .tile import MOST_LANES, lanes_for, lanes_of

JOB = data.StructLayout({"load": 1, "offset": OFFSET_BITS})
"""What a run of bytes is: a row of the tile, or else the indices for the output at `offset`."""

GROUP = data.StructLayout({"load": 1, "look": 1, "last": 1, "lanes": range(MOST_LANES + 1)})
"""A word to `load`, or indices to `look` up in so many `lanes`, or neither. `last` ends a run."""


class Splitter(wiring.Component):
    """Gives a `group` in each cycle of `advance`, with the indices in the low bytes of `word`.

    `position` counts the indices before the group's. `column[n]` is lane n's place within
    `inner`, and comes `COLUMN_DELAY` stages after its group. With `spread`, all lanes share the
    first index, and it is given again until they have walked the whole row.
    """

    COLUMN_DELAY = 2

    def __init__(self, bus_width: int, arguments: data.StructLayout) -> None:
        self.bus_width = bus_width
        super().__init__(
            {
                "args": In(arguments),
                "tiled": In(1),
                "spread": In(1),
                "job": In(stream.Signature(JOB)),
                "i": In(stream.Signature(beat_layout(bus_width))),
                "advance": In(1),
                "group": Out(GROUP),
                "word": Out(bus_width),
                "position": Out(OFFSET_BITS),
                "column": Out(OFFSET_BITS).array(lanes_of(bus_width)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, i, job, spread = self.args, self.i, self.job, self.spread
        # What follows from the arguments has settled long before the first read is answered.
        kind = latch(m, "index_size", index_size(args.index_type))
        widest = Mux(spread | (args.element_size > kind), args.element_size, kind)
        lanes = latch(m, "lanes", Mux(self.tiled, lanes_for(self.bus_width, widest), 1))
        taken = latch(m, "taken", Mux(spread, 1, lanes))
        stride = latch(m, "stride", taken << kind)
        few = latch(m, "few", saturate(args.inner, 4))
        modulo = [
            latch(m, f"modulo{n}", select(few, [n % max(inner, 1) for inner in range(16)]))
            for n in range(MOST_LANES + 1)
        ]
        step = latch(m, "step", Mux(spread, lanes, select(lanes, modulo[: 1 << len(lanes)])))

        byte = Signal(range(self.bus_width // 8))
        consumed = Signal(OFFSET_BITS)
        ends_row = Signal(reset_less=True)
        ends_index = ends_row | ~spread
        ends_beat = job.p.load | (ends_index & (byte + stride >= i.p.count))
        ends_run = ends_beat & i.p.last
        looks = self.advance & i.valid & ~job.p.load
        m.d.comb += [i.ready.eq(self.advance & ends_beat), job.ready.eq(moves(i) & i.p.last)]
        with m.If(looks & ends_index):
            m.d.sync += [
                byte.eq(Mux(ends_beat, 0, byte + stride)),
                consumed.eq(Mux(ends_run, 0, consumed + taken)),
            ]
        left = self._walk(m, step, ends_row, looks, ends_run | (args.rows & ends_index))

        near_end = saturate(left, 4)
        with m.If(self.advance):
            available = Mux(spread, near_end, (i.p.count - byte)[: len(i.p.count)] >> kind)
            m.d.sync += [
                self.group.load.eq(i.valid & job.p.load),
                self.group.look.eq(i.valid & ~job.p.load),
                self.group.last.eq(ends_run),
                self.group.lanes.eq(lesser(available, lanes)),
            ]
            word = latch(m, "word", aligned_slice(i.p.data, byte, self.bus_width, 1))
            position = latch(m, "position", Mux(args.rows, 0, job.p.offset) + consumed)
            left = latch(m, "group_left", left)
            first, near_end = (
                latch(m, "first", args.inner - left),
                latch(m, "near", saturate(left, 4)),
            )
            columns = [latch(m, "column0", first)]
            for n in range(1, len(self.column)):
                wrapped = select(near_end, [0, *reversed(modulo[:n])])
                columns.append(latch(m, f"column{n}", Mux(near_end <= n, wrapped, first + n)))
        m.d.comb += [self.word.eq(word), self.position.eq(position)]
        m.d.comb += [port.eq(column) for port, column in zip(self.column, columns, strict=True)]
        return m

    def _walk(self, m: Module, step: Value, ends_row: Signal, moving: Value, anew: Value) -> Signal:
        """The columns from lane 0's to the end of its row. `ends_row` is `left <= step`."""
        inner = self.args.inner
        left, begun = Signal(OFFSET_BITS, reset_less=True), Signal()
        back = latch(m, "back", inner - step, OFFSET_BITS)
        short_back = latch(m, "short_back", saturate(back, 4))
        one_step = latch(m, "one_step", saturate(inner, 4) <= step)
        m.d.sync += begun.eq(begun | moving)
        with m.If(Mux(moving, anew, ~begun)):
            m.d.sync += [left.eq(inner), ends_row.eq(one_step)]
        with m.Elif(moving):
            m.d.sync += [
                left.eq(left + Mux(ends_row, back, -step)),
                ends_row.eq(
                    Mux(ends_row, left[:4] + short_back <= step, saturate(left, 5) <= step << 1)
                ),
            ]
        return left
