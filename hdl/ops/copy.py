"""Copy: any strided view made dense, with a cast on the way."""

from typing import Any

from amaranth.hdl import Module, Mux
from amaranth.lib import wiring

from ..dma import IN_FLIGHT, ReadPort, WritePort
from ..registers import Register, RegisterMap, pointer
from ..shell import Core
from ..stream import Fifo, Fork, moves
from .nest import LOOPS, OFFSET, TILE_LOOPS, Nest
from .parts import OFFSET_BITS, Strider, check_bus_width, forward, none_open
from .ring import RING_WORDS, Ring


def _offsets(name: str, doc: str, count: int = 1) -> Register:
    return Register(name, OFFSET_BITS, doc, signed=True, count=count)


REGISTERS = RegisterMap(
    [
        pointer("source", "The first row of the first tile."),
        pointer("output", "The first segment of the first tile.", output=True),
        Register("source_type", 3, "0 a byte, 1 float16, 2 float32, 3 eight bytes, 5 bfloat16."),
        Register("output_type", 3, "As `source_type`. If the two differ, both must be floats."),
        Register("rows", 16, "Runs of bytes that are read for a tile."),
        Register("row_bytes", 16, "The length of a row. On chip, each starts a new bus word."),
        _offsets("row_stride", "Bytes from one row to the next."),
        Register("tile_words", 16, "Bus words that all the rows take on chip."),
        Register("segments", 16, "Runs of elements that are written for a tile."),
        Register("segment_length", 16, "Elements in a segment."),
        _offsets("segment_stride", "Bytes from one segment to the next in the output."),
        Register("joined", 1, "Set if each segment starts where the one before it ends."),
        _offsets("origin", "The byte of the tile that holds the first element."),
        _offsets("segment_step", "Bytes in the tile from one segment to the next."),
        _offsets("element_step", "Bytes in the tile from one element of a segment to the next."),
        Register("repeats", OFFSET_BITS, "Each loop's turns less one, inner first.", count=LOOPS),
        _offsets("source_jumps", "Bytes that the source moves when each loop steps.", LOOPS),
        _offsets("output_jumps", "Bytes that the output moves when each loop steps.", LOOPS),
        _offsets("source_overlaps", "Bytes back in the last turn of loops 0 and 1.", TILE_LOOPS),
        _offsets("output_overlaps", "The same for the output.", TILE_LOOPS),
    ]
)


class Copy(Core):
    """Reads tiles row by row into a ring on chip, and writes each out segment by segment.

    Later tiles load while one is written, a bus word a cycle in and up to eight elements a
    cycle out. A cast moves as many elements a cycle as float32 does.
    """

    def __init__(self, bus_width: int) -> None:
        check_bus_width(bus_width)
        self.parameters = {"tile_words": RING_WORDS // 2}
        super().__init__(REGISTERS, bus_width=bus_width, readers=[ReadPort()], writer=WritePort())

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args = self.args
        m.submodules.nest = nest = Nest()
        m.submodules.fork = fork = Fork(nest.o.payload.shape(), 2)
        m.submodules.rows = rows = Strider()
        m.submodules.waiting = waiting = Fifo(OFFSET, IN_FLIGHT, "distributed")
        m.submodules.segments = segments = Strider()
        m.submodules.ring = ring = Ring(self.bus_width, args.shape())
        m.d.comb += [
            nest.repeats.eq(args.repeats),
            nest.jumps[0].eq(args.source_jumps),
            nest.jumps[1].eq(args.output_jumps),
            nest.overlaps[0].eq(args.source_overlaps),
            nest.overlaps[1].eq(args.output_overlaps),
            rows.count.eq(args.rows),
            rows.stride.eq(args.row_stride),
            segments.count.eq(Mux(args.joined, 1, args.segments)),
            segments.stride.eq(args.segment_stride),
            ring.args.eq(args),
        ]
        wiring.connect(m, nest.o, fork.i)
        for side, (branch, i) in enumerate(zip(fork.o, (rows.i, waiting.i), strict=True)):
            m.d.comb += [
                i.valid.eq(branch.valid),
                i.payload.eq(branch.payload[side]),
                branch.ready.eq(i.ready),
            ]
        wiring.connect(m, waiting.o, segments.i)
        row = {"address": args.source + rows.o.payload, "length": args.row_bytes}
        forward(m, "row", rows.o, self.read0.request, row)
        forward(m, "segment", segments.o, self.write.address, args.output + segments.o.payload)
        wiring.connect(m, wiring.flipped(self.read0.data), ring.i)
        forward(m, "leaving", ring.o, self.write.data, ring.o.payload)
        all_written = none_open(m, moves(nest.o), moves(ring.o) & ring.ends_tile)
        m.d.comb += self.done.eq(nest.finished & all_written & ~self.write.data.valid)
        return m
