"""Gather: elements or whole rows, picked along one axis."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..dma import IN_FLIGHT, ReadPort, WritePort
from ..registers import Register, RegisterMap, pointer
from ..shell import Core
from ..stream import Fifo, Fork, moves
from .index import index_size
from .lookup import JOB, TILE_WORDS, Lookup
from .parts import OFFSET_BITS, check_bus_width, forward, latch, lesser, none_open

REGISTERS = RegisterMap(
    [
        pointer("data", "Dense elements, [outer, length, inner]."),
        pointer("indices", "Dense indices, [outer, count, inner]; with `rows`, [count]."),
        pointer("output", "Dense elements, [outer, count, inner].", output=True),
        Register("outer", OFFSET_BITS - 1, "The product of the sizes before the axis."),
        Register("length", OFFSET_BITS - 1, "The size of the axis in the data."),
        Register("count", OFFSET_BITS - 1, "The size of the axis in the output."),
        Register("inner", OFFSET_BITS - 1, "The product of the sizes after the axis."),
        Register("element_size", 2, "An element has 2 to this power bytes."),
        Register("index_type", 2, "0 int16, 1 int32, 2 int64, 3 float16."),
        Register("rows", 1, "Set if an index picks `inner` elements, and serves every `outer`."),
        Register("tile", 20, "Columns of `inner` kept on chip at once; 0 reads each from memory."),
    ]
)

_STEP = data.StructLayout({"job": JOB, "elements": OFFSET_BITS})


class Gather(Core):
    """`output[o, j, i] = data[o, indices[o, j, i], i]`, or with `rows`, `data[o, indices[j], i]`.

    With a `tile`, one stream of reads carries a tile of the data and then the indices that look
    into it, so the bus never waits: a bus word a cycle, for up to eight elements. Without one,
    each index starts a read of its own, and up to 32 are in flight. A bad index ends the run
    before anything is read through it.
    """

    def __init__(self, bus_width: int) -> None:
        check_bus_width(bus_width)
        self.parameters = {"tile_words": TILE_WORDS}
        readers = [ReadPort(), ReadPort()]
        super().__init__(REGISTERS, bus_width=bus_width, readers=readers, writer=WritePort())

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, picked, beat = self.args, self.read1.data, self.write.data
        m.submodules.sequencer = sequencer = Sequencer(args.shape())
        m.submodules.fork = fork = Fork(_STEP, 3)
        m.submodules.jobs = jobs = Fifo(JOB, 2 * IN_FLIGHT)
        m.submodules.outputs = outputs = Fifo(OFFSET_BITS, 2 * IN_FLIGHT)
        m.submodules.lookup = lookup = Lookup(self.bus_width, args.shape())
        m.d.comb += [
            sequencer.args.eq(args),
            lookup.args.eq(args),
            lookup.tiled.eq(sequencer.tiled),
            lookup.whole.eq(sequencer.whole),
            self.bad_index.eq(lookup.bad_index),
            self.error_position.eq(lookup.position),
        ]

        wiring.connect(m, sequencer.o, fork.i)
        to_read, to_jobs, to_outputs = fork.o
        load, offset = fork.i.p.job.load, fork.i.p.job.offset
        size = Mux(load, args.element_size, index_size(args.index_type))
        start = Mux(args.rows & ~load, 0, offset << size)[:OFFSET_BITS]
        run = stream.Signature(data.StructLayout({"load": 1, "start": 32, "bytes": 32})).create()
        forward(m, to_read, run, {"load": load, "start": start, "bytes": fork.i.p.elements << size})
        address = Mux(run.p.load, args.data, args.indices) + run.p.start
        forward(m, run, self.read0.request, {"address": address, "length": run.p.bytes})
        m.d.comb += [
            jobs.i.valid.eq(to_jobs.valid),
            jobs.i.payload.eq(to_jobs.p.job),
            to_jobs.ready.eq(jobs.i.ready),
            outputs.i.valid.eq(to_outputs.valid & ~load),
            outputs.i.payload.eq(offset << args.element_size),
            to_outputs.ready.eq(outputs.i.ready),
        ]
        forward(m, outputs.o, self.write.address, args.output + outputs.o.payload)
        wiring.connect(m, jobs.o, lookup.job)
        wiring.connect(m, wiring.flipped(self.read0.data), lookup.i)

        ends = self._read_directly(m, lookup.place, sequencer.data_slab)
        tiled = sequencer.tiled
        m.d.comb += [
            beat.valid.eq(lookup.o.valid | picked.valid),
            beat.payload.eq(Mux(tiled, lookup.o.payload, picked.payload)),
            beat.p.last.eq(Mux(tiled, lookup.o.p.last, picked.p.last & ends.payload)),
            lookup.o.ready.eq(beat.ready),
            picked.ready.eq(beat.ready),
            ends.ready.eq(moves(picked) & picked.p.last),
        ]
        all_written = none_open(m, moves(outputs.i), moves(beat) & beat.p.last)
        m.d.comb += self.done.eq(sequencer.finished & all_written)
        return m

    def _read_directly(self, m: Module, place: Any, data_slab: Signal) -> Any:
        """Read each place on `read1`, and return a stream of whether it ends its slab."""
        args, request = self.args, self.read1.request
        m.submodules.ends = ends = Fifo(1, 2 * IN_FLIGHT)
        slab = Signal(OFFSET_BITS)
        with m.If(moves(place) & place.p.last):
            m.d.sync += slab.eq(slab + data_slab)
        element = place.signature.create(path=("element",))
        forward(m, place, element, {"offset": slab + place.p.offset, "last": place.p.last})

        start = stream.Signature(OFFSET_BITS).create()
        admitted = stream.Signature(0).create()
        m.d.comb += [
            admitted.valid.eq(element.valid & ends.i.ready),
            element.ready.eq(admitted.ready & ends.i.ready),
            ends.i.valid.eq(element.valid & admitted.ready),
            ends.i.payload.eq(element.p.last),
        ]
        forward(m, admitted, start, element.p.offset << args.element_size)
        length = Mux(args.rows, args.inner, 1) << args.element_size
        forward(m, start, request, {"address": args.data + start.payload, "length": length})
        return ends.o


class Sequencer(wiring.Component):
    """Lists the runs to read, in elements: for each tile its data, then its indices.

    A tile of whole rows is one run of each. The offset of a run of indices is that of the output
    that they give. One run a cycle, and one cycle more for each tile.
    """

    def __init__(self, arguments: data.StructLayout) -> None:
        super().__init__(
            {
                "args": In(arguments),
                "o": Out(stream.Signature(_STEP)),
                "tiled": Out(1),
                "whole": Out(1),
                "data_slab": Out(OFFSET_BITS),
                "finished": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, o = self.args, self.o
        data_slab = latch(m, "data_slab", args.length * args.inner, OFFSET_BITS)
        output_slab = latch(m, "output_slab", args.count * args.inner, OFFSET_BITS)
        whole = latch(m, "whole", (args.tile == 0) | (args.tile >= args.inner) | args.rows)
        tiled = latch(m, "tiled", args.tile.any() & args.length.any())
        m.d.comb += [self.data_slab.eq(data_slab), self.whole.eq(whole), self.tiled.eq(tiled)]

        data_base, output_base, column, slabs = (Signal(OFFSET_BITS) for _ in range(4))
        at, rows_left, columns_left = (Signal(OFFSET_BITS, reset_less=True) for _ in range(3))
        width = Signal.like(args.tile, reset_less=True)
        last_row, last_tile = Signal(reset_less=True), Signal(reset_less=True)
        m.d.comb += o.p.job.offset.eq(at)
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
                with m.If(slabs == args.outer):
                    m.next = "finished"
                with m.Elif(tiled):
                    begin(data_base, args.length)
                    m.next = "load"
                with m.Else():
                    begin(output_base, args.count)
                    m.next = "look up"
            with m.State("load"):
                m.d.comb += [o.valid.eq(1), o.p.job.load.eq(1)]
                m.d.comb += o.p.elements.eq(Mux(whole, data_slab, width))
                with m.If(o.ready & last_row):
                    begin(output_base, args.count)
                    m.next = "look up"
            with m.State("look up"):
                indices = Mux(args.rows, args.count, Mux(whole, output_slab, width))
                m.d.comb += [o.valid.eq(1), o.p.elements.eq(indices)]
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
