"""The datapath of Gather: loads a tile, and turns the indices that follow it into elements."""

from typing import Any

from amaranth.hdl import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..axi import beat_layout
from ..delay import delayed, latch
from ..stream import select
from .index import Decoder
from .parts import OFFSET_BITS, PRODUCT_LATENCY, product
from .splitter import JOB, Splitter
from .tile import Tile, lanes_of, pack

TILE_WORDS = 1024

PLACE = data.StructLayout({"offset": OFFSET_BITS, "last": 1})
"""An element of the data, counted from the start of its slab."""


class Lookup(wiring.Component):
    """Takes the runs on `i`, each described by a beat of `job`, a bus word a cycle at best.

    If `tiled`, it stores the tile and gives the elements on `o`. Loads and lookups share one
    pipeline, so a tile may follow the indices of the one before without a gap. If not, it gives
    one `place` a cycle. From a bad index on it gives nothing.
    """

    def __init__(self, bus_width: int, arguments: data.StructLayout) -> None:
        self.bus_width = bus_width
        super().__init__(
            {
                "args": In(arguments),
                "tiled": In(1),
                "whole": In(1),
                "job": In(stream.Signature(JOB)),
                "i": In(stream.Signature(beat_layout(bus_width))),
                "o": Out(stream.Signature(beat_layout(bus_width))),
                "place": Out(stream.Signature(PLACE)),
                "bad_index": Out(1),
                "position": Out(OFFSET_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, o, place, size = self.args, self.o, self.place, self.args.element_size
        m.submodules.splitter = splitter = Splitter(self.bus_width, args.shape())
        m.submodules.tile = tile = Tile(self.bus_width, TILE_WORDS)
        wiring.connect(m, wiring.flipped(self.job), splitter.job)
        wiring.connect(m, wiring.flipped(self.i), splitter.i)
        spread = latch(m, "spread", args.rows & self.tiled & (args.inner != 1))
        row_bytes = (args.tile << size) + (self.bus_width // 8 - 1)
        row_words = latch(m, "row_words", row_bytes >> tile.byte_bits, range(TILE_WORDS + 1))
        padded = (row_words << tile.byte_bits) >> size
        pitch = latch(m, "pitch", Mux(self.whole, args.inner, padded), OFFSET_BITS)
        m.d.comb += [
            tile.advance.eq((~o.valid | o.ready) & (~place.valid | place.ready)),
            splitter.advance.eq(tile.advance),
            splitter.args.eq(args),
            splitter.tiled.eq(self.tiled),
            splitter.spread.eq(spread),
        ]

        indices, faults = self._decode(m, tile, splitter.word)
        with m.If(tile.advance):
            group = delayed(m, "decoded", splitter.group, Decoder.LATENCY, reset=True)
            used = Mux(spread, 1, Cat(group.lanes > n for n in range(tile.lanes)))
            position = delayed(m, "position", splitter.position, Decoder.LATENCY)
            self._stop(m, Mux(group.look, faults & used, 0), position)

            offsets, until_sum = [], Decoder.LATENCY + 1 + PRODUCT_LATENCY
            for n, index in enumerate(indices):
                bits = tile.address_bits if n else OFFSET_BITS  # only lane 0 reaches off chip
                row = latch(m, f"row{n}", Mux(spread, indices[0], index), bits)
                start = product(m, f"start{n}", row, pitch, bits)
                column = splitter.column[n][:bits]
                column = delayed(m, f"column{n}", column, until_sum - Splitter.COLUMN_DELAY)
                offsets.append(latch(m, f"offset{n}", start + column, bits))
            word = delayed(m, "word", splitter.word, until_sum + 1)
            group = delayed(m, "addressed", group, PRODUCT_LATENCY + 2, reset=True)
            with m.If(self.bad_index):
                m.d.sync += group.look.eq(0)

            found = delayed(m, "found", group, Tile.LATENCY, reset=True)
        self._store(m, tile, group, word, row_words)
        m.d.comb += [port.eq(at << size) for port, at in zip(tile.address, offsets, strict=True)]
        m.d.comb += [
            place.valid.eq(group.look & ~self.tiled),
            place.p.offset.eq(offsets[0]),
            place.p.last.eq(group.last),
            o.valid.eq(found.look & self.tiled),
            o.p.data.eq(pack(self.bus_width, tile.element, size)),
            o.p.count.eq(found.lanes << size),
            o.p.last.eq(found.last),
        ]
        return m

    def _decode(self, m: Module, tile: Tile, word: Value) -> tuple[list[Value], Value]:
        """Each lane's index, and which are bad, `Decoder.LATENCY` stages later."""
        decoders, kind = [], self.args.index_type
        for n in range(tile.lanes):
            bits = max(17, tile.address_bits + 2) if n else OFFSET_BITS
            m.submodules[f"decoder{n}"] = decoder = Decoder(bits)
            short, long, double = (
                word.word_select(n, 8 * size) if n < lanes_of(self.bus_width, size) else C(0, 64)
                for size in (2, 4, 8)
            )
            m.d.comb += [
                decoder.kind.eq(kind),
                decoder.length.eq(self.args.length),
                decoder.advance.eq(tile.advance),
                decoder.i.eq(select(kind, [short, long, double, short])),
            ]
            decoders.append(decoder)
        return [decoder.o for decoder in decoders], Cat(decoder.bad for decoder in decoders)

    def _stop(self, m: Module, faults: Value, position: Value) -> None:
        """Record the first bad index, two stages later."""
        bad, position = Signal(len(faults)), latch(m, "bad_position", position)
        m.d.sync += bad.eq(faults)
        with m.If(bad.any() & ~self.bad_index):
            lane = 0
            for n in reversed(range(len(bad))):
                lane = Mux(bad[n], n, lane)
            m.d.sync += [self.bad_index.eq(1), self.position.eq(position + lane)]

    def _store(self, m: Module, tile: Tile, group: Any, word: Value, row_words: Value) -> None:
        row = Signal(range(TILE_WORDS))
        head = Signal(range(TILE_WORDS))
        m.d.comb += [
            tile.store.enable.eq(group.load & tile.advance),
            tile.store.word.eq(head),
            tile.store.data.eq(word),
        ]
        with m.If(group.look):
            m.d.sync += [row.eq(0), head.eq(0)]
        with m.Elif(tile.store.enable & group.last):
            m.d.sync += [row.eq(row + row_words), head.eq(row + row_words)]
        with m.Elif(tile.store.enable):
            m.d.sync += head.eq(head + 1)
