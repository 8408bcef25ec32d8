"""The datapath of Copy: a ring of tiles on chip, read across their rows."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..axi import beat_layout
from ..delay import delayed, latch
from ..stream import moves
from .cast import Cast, ElementType
from .tile import Tile, lanes_for, lanes_of, pack, widest

RING_WORDS = 512


class Ring(wiring.Component):
    """Takes the rows of one tile after another, and gives their segments, cast."""

    def __init__(self, bus_width: int, arguments: data.StructLayout) -> None:
        self.bus_width = bus_width
        beats = stream.Signature(beat_layout(bus_width))
        super().__init__(
            {
                "args": In(arguments),
                "i": In(beats),
                "o": Out(beats),
                "ends_tile": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args = self.args
        m.submodules.tile = tile = Tile(self.bus_width, RING_WORDS)
        advance = tile.advance
        # These count words, with one bit more than an address so that full and empty differ.
        stored = Signal(range(2 * RING_WORDS))
        begun = Signal(range(2 * RING_WORDS))
        freed = Signal(range(2 * RING_WORDS))
        m.d.comb += [
            advance.eq(~self.o.valid | self.o.ready),
            self.i.ready.eq((stored ^ freed) != RING_WORDS),
            tile.store.enable.eq(moves(self.i)),
            tile.store.word.eq(stored),
            tile.store.data.eq(self.i.p.data),
        ]
        m.d.sync += stored.eq(stored + moves(self.i))
        loaded = Signal()
        m.d.sync += loaded.eq((stored - begun)[: len(stored)] >= args.tile_words)
        casts = latch(m, "casts", args.source_type != args.output_type)
        lanes = latch(m, "lanes", lanes_for(self.bus_width, Mux(casts, 2, args.source_type[:2])))

        with m.If(advance):
            group, addresses = self._scan(m, tile, loaded, begun, lanes)
            with m.If(group.valid & group.ends_tile):  # its last words are being read
                m.d.sync += freed.eq(freed + args.tile_words)
            group = delayed(m, "group", group, Tile.LATENCY + Cast.LATENCY, reset=True)
        m.d.comb += [port.eq(at) for port, at in zip(tile.address, addresses, strict=True)]
        # From float32 to float32, any 32 bits pass through a `Cast` unchanged.
        source = latch(m, "source", Mux(casts, args.source_type, ElementType.FLOAT32))
        target = latch(m, "target", Mux(casts, args.output_type, ElementType.FLOAT32))
        elements = [self._cast(m, tile, lane, source, target) for lane in range(tile.lanes)]
        m.d.comb += [
            self.o.valid.eq(group.valid),
            self.o.p.data.eq(pack(self.bus_width, elements, args.output_type[:2])),
            self.o.p.count.eq(group.bytes),
            self.o.p.last.eq(group.last),
            self.ends_tile.eq(group.ends_tile),
        ]
        return m

    def _scan(self, m: Module, tile: Tile, loaded: Value, begun: Signal, lanes: Value) -> Any:
        """Address the tile a group of elements at a time; return the group and its addresses."""
        args, bits = self.args, tile.address_bits
        active = Signal()
        at = Signal(bits, reset_less=True)
        segment_at = Signal(bits, reset_less=True)
        elements_left = Signal(16, reset_less=True)
        segments_left = Signal(16, reset_less=True)
        ends_segment = (elements_left[4:] == 0) & (elements_left[:4] <= lanes)
        ends_tile = ends_segment & (segments_left == 1)
        step = args.element_step[:bits]
        lanes_log2 = Cat((lanes & 0b1010).any(), (lanes & 0b1100).any())
        leap = latch(m, "leap", step << lanes_log2, bits)

        with m.If(~active):
            start = (begun << tile.byte_bits) + args.origin
            m.d.sync += [at.eq(start), segment_at.eq(start)]
            m.d.sync += [elements_left.eq(args.segment_length), segments_left.eq(args.segments)]
            with m.If(loaded):
                m.d.sync += [active.eq(1), begun.eq(begun + args.tile_words)]
        with m.Elif(ends_segment):
            start = segment_at + args.segment_step
            m.d.sync += [at.eq(start), segment_at.eq(start), active.eq(~ends_tile)]
            m.d.sync += [elements_left.eq(args.segment_length), segments_left.eq(segments_left - 1)]
        with m.Else():
            m.d.sync += [at.eq(at + leap), elements_left.eq(elements_left - lanes)]

        addresses = []
        for lane in range(tile.lanes):
            parts = [step << n for n in range(lane.bit_length()) if lane >> n & 1]
            ahead = latch(m, f"ahead{lane}", sum(parts), bits)
            addresses.append(latch(m, f"address{lane}", at + ahead, bits))
        count = Mux(ends_segment, elements_left[:4], lanes)
        size = range(self.bus_width // 8 + 1)
        group = Signal(data.StructLayout({"valid": 1, "bytes": size, "last": 1, "ends_tile": 1}))
        m.d.sync += [
            group.valid.eq(active),
            group.bytes.eq(count << args.output_type[:2]),
            group.last.eq(Mux(args.joined, ends_tile, ends_segment)),
            group.ends_tile.eq(ends_tile),
        ]
        return group, addresses

    def _cast(self, m: Module, tile: Tile, lane: int, source: Value, target: Value) -> Value:
        """The lane's element, cast if asked, `Cast.LATENCY` stages later."""
        low, rest = Cat(), tile.element[lane][: widest(self.bus_width, lane)]
        if lane < lanes_of(self.bus_width, 4):
            m.submodules[f"cast{lane}"] = cast = Cast()
            m.d.comb += [
                cast.source.eq(source),
                cast.target.eq(target),
                cast.advance.eq(tile.advance),
                cast.i.eq(rest),
            ]
            low, rest = cast.o, rest[32:]
        with m.If(tile.advance):
            rest = delayed(m, f"lane{lane}", rest, Cast.LATENCY if len(rest) else 0)
        return Cat(low, rest)
