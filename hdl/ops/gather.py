"""Gather: elements or whole rows, picked along one axis."""

from typing import Any

from amaranth.hdl import Module, Mux, ShapeLike, Signal
from amaranth.lib import data, stream, wiring

from ..dma import IN_FLIGHT, ReadPort, WritePort
from ..registers import Register, RegisterMap, pointer
from ..shell import Core
from ..stream import Fifo, Fork, moves
from .index import index_size
from .lookup import PLACE, TILE_WORDS, Lookup
from .parts import OFFSET_BITS, check_bus_width, forward, none_open
from .sequencer import RUN, Sequencer
from .splitter import JOB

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
        args, beat = self.args, self.write.data
        m.submodules.sequencer = sequencer = Sequencer(args.shape())
        m.submodules.lookup = lookup = Lookup(self.bus_width, args.shape())
        m.d.comb += [
            sequencer.args.eq(args),
            lookup.args.eq(args),
            lookup.tiled.eq(sequencer.tiled),
            lookup.whole.eq(sequencer.whole),
            self.bad_index.eq(lookup.bad_index),
            self.error_position.eq(lookup.position),
        ]
        self._start_runs(m, sequencer.o, lookup.job)
        forward(m, "arrived", self.read0.data, lookup.i, self.read0.data.payload)

        picked, ends_slab = self.read1.data, self._read_places(m, lookup.place, sequencer.data_slab)
        found = stream.Signature(0).create()
        m.d.comb += [
            found.valid.eq(lookup.o.valid | picked.valid),
            lookup.o.ready.eq(found.ready),
            picked.ready.eq(found.ready),
            ends_slab.ready.eq(moves(picked) & picked.p.last),
        ]
        tiled, looked_up = sequencer.tiled, lookup.o.payload
        either = {
            "data": Mux(tiled, looked_up.data, picked.p.data),
            "count": Mux(tiled, looked_up.count, picked.p.count),
            "last": Mux(tiled, looked_up.last, picked.p.last & ends_slab.payload),
        }
        forward(m, "leaving", found, beat, either)

        opens = moves(sequencer.o) & ~sequencer.o.p.job.load
        all_written = none_open(m, opens, moves(beat) & beat.p.last)
        m.d.comb += self.done.eq(sequencer.finished & all_written)
        return m

    def _start_runs(self, m: Module, runs: Any, job: Any) -> None:
        """Read each run on `read0`, say on `job` what it is, and open the write that it gives."""
        args = self.args
        m.submodules.fork = fork = Fork(RUN, 3)
        m.submodules.jobs = jobs = _waiting(JOB)
        m.submodules.outputs = outputs = _waiting(OFFSET_BITS)
        forward(m, "run", runs, fork.i, runs.payload)
        to_read, to_jobs, to_outputs = fork.o
        load, offset = fork.i.p.job.load, fork.i.p.job.offset

        size = Mux(load, args.element_size, index_size(args.index_type))
        run = stream.Signature(data.StructLayout({"load": 1, "start": 32, "bytes": 32})).create()
        start, length = Mux(args.rows & ~load, 0, offset << size), fork.i.p.elements << size
        forward(m, "run_bytes", to_read, run, {"load": load, "start": start, "bytes": length})
        address = Mux(run.p.load, args.data, args.indices) + run.p.start
        forward(m, "run_read", run, self.read0.request, {"address": address, "length": run.p.bytes})

        m.d.comb += [
            jobs.i.valid.eq(to_jobs.valid),
            jobs.i.payload.eq(to_jobs.p.job),
            to_jobs.ready.eq(jobs.i.ready),
            outputs.i.valid.eq(to_outputs.valid & ~load),
            outputs.i.payload.eq(offset << args.element_size),
            to_outputs.ready.eq(outputs.i.ready),
        ]
        wiring.connect(m, jobs.o, job)
        forward(m, "run_write", outputs.o, self.write.address, args.output + outputs.o.payload)

    def _read_places(self, m: Module, place: Any, data_slab: Signal) -> Any:
        """Read each place on `read1`, and return a stream of whether it ends its slab."""
        args = self.args
        m.submodules.place_fork = fork = Fork(PLACE, 2)
        m.submodules.ends = ends = _waiting(1)
        slab = Signal(OFFSET_BITS)
        with m.If(moves(place) & place.p.last):
            m.d.sync += slab.eq(slab + data_slab)
        forward(m, "place", place, fork.i, {"offset": slab + place.p.offset, "last": place.p.last})
        to_read, to_ends = fork.o
        m.d.comb += [
            ends.i.valid.eq(to_ends.valid),
            ends.i.payload.eq(to_ends.p.last),
            to_ends.ready.eq(ends.i.ready),
        ]
        address = args.data + (to_read.p.offset << args.element_size)
        length = Mux(args.rows, args.inner, 1) << args.element_size
        forward(
            m, "place_read", to_read, self.read1.request, {"address": address, "length": length}
        )
        return ends.o


def _waiting(shape: ShapeLike) -> Fifo:
    """Holds what belongs to each read that is in flight or on its way."""
    return Fifo(shape, 2 * IN_FLIGHT, "distributed")
