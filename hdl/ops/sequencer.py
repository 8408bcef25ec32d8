"""The order in which Gather reads its operands."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..delay import latch
from ..stream import moves
from .parts import OFFSET_BITS, lesser, product
from .splitter import JOB

RUN = data.StructLayout({"job": JOB, "elements": OFFSET_BITS})


class Sequencer(wiring.Component):
    """Lists the runs to read, in elements: for each tile its data, then its indices.

    A tile of whole rows is one run of each. The offset of a run of indices is that of the output
    that they give. One run a cycle, and one cycle more for each tile.
    """

    def __init__(self, arguments: data.StructLayout) -> None:
        super().__init__(
            {
                "args": In(arguments),
                "o": Out(stream.Signature(RUN)),
                "tiled": Out(1),
                "whole": Out(1),
                "data_slab": Out(OFFSET_BITS),
                "finished": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, o = self.args, self.o
        data_slab = product(m, "data_slab", args.length, args.inner, OFFSET_BITS)
        output_slab = product(m, "output_slab", args.count, args.inner, OFFSET_BITS)
        whole = latch(m, "whole", (args.tile == 0) | (args.tile >= args.inner) | args.rows)
        tiled = latch(m, "tiled", args.tile.any() & args.length.any())
        m.d.comb += [self.data_slab.eq(data_slab), self.whole.eq(whole), self.tiled.eq(tiled)]

        data_base = Signal(OFFSET_BITS)
        output_base = Signal(OFFSET_BITS)
        column = Signal(OFFSET_BITS)
        slabs = Signal(OFFSET_BITS)
        at = Signal(OFFSET_BITS, reset_less=True)
        rows_left = Signal(OFFSET_BITS, reset_less=True)
        columns_left = Signal(OFFSET_BITS, reset_less=True)
        width = Signal.like(args.tile, reset_less=True)
        last_row = Signal(reset_less=True)
        last_tile = Signal(reset_less=True)
        load, elements = Signal(), Signal(OFFSET_BITS)
        m.d.comb += [o.p.job.load.eq(load), o.p.job.offset.eq(at), o.p.elements.eq(elements)]
        with m.If(moves(o)):
            m.d.sync += [
                at.eq(at + args.inner),
                rows_left.eq(rows_left - 1),
                last_row.eq(rows_left == 2),
            ]

        def begin(base: Signal, rows: Any) -> None:
            m.d.sync += [at.eq(base + column), rows_left.eq(rows), last_row.eq(whole | (rows == 1))]

        with m.FSM():
            with m.State("start"):
                m.d.sync += columns_left.eq(args.inner)
                with m.If(args.count.any() & args.inner.any()):
                    m.next = "tile"
                with m.Else():
                    m.next = "finished"
            with m.State("tile"):
                m.d.sync += [
                    width.eq(lesser(args.tile, columns_left)),
                    last_tile.eq(whole | (columns_left <= args.tile)),
                ]
                with m.If(tiled):
                    begin(data_base, args.length)
                    m.next = "load"
                with m.Else():
                    begin(output_base, args.count)
                    m.next = "look up"
                with m.If(slabs == args.outer):
                    m.next = "finished"
            with m.State("load"):
                m.d.comb += [o.valid.eq(1), load.eq(1), elements.eq(Mux(whole, data_slab, width))]
                with m.If(o.ready & last_row):
                    begin(output_base, args.count)
                    m.next = "look up"
            with m.State("look up"):
                indices = Mux(args.rows, args.count, Mux(whole, output_slab, width))
                m.d.comb += [o.valid.eq(1), elements.eq(indices)]
                with m.If(o.ready & last_row):
                    m.next = "tile"
                    with m.If(last_tile):
                        m.d.sync += [
                            data_base.eq(data_base + data_slab),
                            output_base.eq(output_base + output_slab),
                            slabs.eq(slabs + 1),
                            column.eq(0),
                            columns_left.eq(args.inner),
                        ]
                    with m.Else():
                        m.d.sync += [
                            column.eq(column + args.tile),
                            columns_left.eq(columns_left - args.tile),
                        ]
            with m.State("finished"):
                m.d.comb += self.finished.eq(1)
        return m
