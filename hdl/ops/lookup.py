"""The datapath of Gather: loads a tile, and turns the indices that follow it into elements."""

from typing import Any

from amaranth.hdl import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..axi import beat_layout
from ..stream import moves, select
from .index import Decoder, index_size
from .parts import OFFSET_BITS, aligned_slice, latch, lesser
from .tile import MOST_LANES, Tile, lanes_for, lanes_of, pack

TILE_WORDS = 1024

JOB = data.StructLayout({"load": 1, "offset": OFFSET_BITS})
"""What a run of bytes is: a row of the tile, or else the indices for the output at `offset`."""

_PLACE = data.StructLayout({"offset": OFFSET_BITS, "last": 1})
_FEW = range(2 * MOST_LANES)
_GROUP = data.StructLayout({"load": 1, "look": 1, "last": 1, "lanes": _FEW})


class Lookup(wiring.Component):
    """Takes the runs on `i`, each described by a beat of `job`, a bus word a cycle at best.

    If `tiled`, it stores the tile and gives the elements on `o`. Loads and lookups share one
    pipeline, so a tile may follow the indices of the one before without a gap. If not, it gives
    one element offset a cycle on `place`. From a bad index on it gives nothing.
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
                "place": Out(stream.Signature(_PLACE)),
                "bad_index": Out(1),
                "position": Out(OFFSET_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, o, place = self.args, self.o, self.place
        m.submodules.tile = tile = Tile(self.bus_width, TILE_WORDS)
        advance, size = tile.advance, args.element_size
        m.d.comb += advance.eq((~o.valid | o.ready) & (~place.valid | place.ready))
        # With `spread`, all lanes share one index, and walk along the row that it picks.
        spread = latch(m, "spread", args.rows & self.tiled & (args.inner != 1))
        row_words = latch(m, "row_words", (((args.tile << size) - 1) >> tile.byte_bits) + 1, 16)
        padded = (row_words << tile.byte_bits) >> size
        pitch = latch(m, "pitch", Mux(self.whole, args.inner, padded), OFFSET_BITS)

        group, word, position, column, near_end = self._split(m, advance, spread)
        indices, faults = self._decode(m, tile, word)
        with m.If(advance):
            columns = self._columns(m, tile, column, near_end)
            for stage in range(Decoder.LATENCY):
                group = _later(m, group)
                word = latch(m, f"word{stage}", word)
                position = latch(m, f"position{stage}", position)
            for stage in range(Decoder.LATENCY):
                columns = [latch(m, f"column{n}_{stage}", at) for n, at in enumerate(columns)]

            used = Cat(group.lanes > n for n in range(tile.lanes))
            bad = Signal(tile.lanes)
            m.d.sync += bad.eq(Mux(group.look, faults & Mux(spread, 1, used), 0))
            group, word = _later(m, group), latch(m, "word_multiplied", word)
            position = latch(m, "position_multiplied", position)
            offsets = []
            for n, (index, at) in enumerate(zip(indices, columns, strict=True)):
                row = Mux(spread, indices[0][: len(at)], index[: len(at)])
                row = latch(m, f"row{n}", row * pitch[: len(at)], len(at))
                offsets.append(latch(m, f"offset{n}", row + at, len(at)))

            with m.If(bad.any() & ~self.bad_index):
                first = 0
                for n in reversed(range(tile.lanes)):
                    first = Mux(bad[n], n, first)
                m.d.sync += [self.bad_index.eq(1), self.position.eq(position + first)]
            group, word = _later(m, group), latch(m, "word_stored", word)
            with m.If(bad.any() | self.bad_index):
                m.d.sync += group.look.eq(0)

        self._store(m, tile, group, word, row_words)
        m.d.comb += [port.eq(at << size) for port, at in zip(tile.address, offsets, strict=True)]
        m.d.comb += [
            place.valid.eq(group.look & ~self.tiled),
            place.p.offset.eq(offsets[0]),
            place.p.last.eq(group.last),
        ]
        with m.If(advance):
            for _ in range(Tile.LATENCY):
                group = _later(m, group)
            packed = latch(m, "packed", pack(self.bus_width, tile.element, size))
            count, last = latch(m, "count", group.lanes << size), latch(m, "last", group.last)
            m.d.sync += o.valid.eq(group.look & self.tiled)
        m.d.comb += [o.p.data.eq(packed), o.p.count.eq(count), o.p.last.eq(last)]
        return m

    def _split(self, m: Module, advance: Value, spread: Value) -> tuple[Any, ...]:
        """Cut each beat into groups, a stage later, and find each group's place in its row."""
        args, i, job = self.args, self.i, self.job
        kind = latch(m, "index_size", index_size(args.index_type))
        widest = Mux(spread | (args.element_size > kind), args.element_size, kind)
        lanes = latch(m, "lanes", Mux(self.tiled, lanes_for(self.bus_width, widest), 1))
        taken = latch(m, "taken", Mux(spread, 1, lanes))
        stride = latch(m, "stride", taken << kind)

        byte = Signal(range(self.bus_width // 8))
        consumed, column = Signal(OFFSET_BITS), Signal(OFFSET_BITS)
        left = Signal(OFFSET_BITS, reset_less=True)  # columns from this one to the row's end
        near_end = Mux(left[4:].any(), 15, left[:4])
        ends_row = near_end <= lanes
        ends_index = ends_row | ~spread
        ends_beat = job.p.load | (ends_index & (byte + stride >= i.p.count))
        ends_run = ends_beat & i.p.last
        m.d.comb += [i.ready.eq(advance & ends_beat), job.ready.eq(moves(i) & i.p.last)]

        started = Signal()
        with m.If(~started):
            m.d.sync += [started.eq(1), left.eq(args.inner)]
        with m.If(advance & i.valid & ~job.p.load):
            with m.If(ends_index):
                m.d.sync += byte.eq(Mux(ends_beat, 0, byte + stride))
                m.d.sync += consumed.eq(Mux(ends_run, 0, consumed + taken))
            with m.If(ends_run | (args.rows & ends_index)):
                m.d.sync += [column.eq(0), left.eq(args.inner)]
            with m.Elif(ends_row):
                wrapped = self._wrap(lanes - near_end)
                m.d.sync += [column.eq(wrapped), left.eq(args.inner - wrapped)]
            with m.Else():
                m.d.sync += [column.eq(column + lanes), left.eq(left - lanes)]

        group = Signal(_GROUP)
        with m.If(advance):
            available = Mux(spread, near_end, (i.p.count - byte)[: len(i.p.count)] >> kind)
            m.d.sync += [
                group.load.eq(i.valid & job.p.load),
                group.look.eq(i.valid & ~job.p.load),
                group.last.eq(ends_run),
                group.lanes.eq(lesser(available, lanes)),
            ]
            return (
                group,
                latch(m, "word", aligned_slice(i.p.data, byte, self.bus_width, 1)),
                latch(m, "position", Mux(args.rows, 0, job.p.offset) + consumed, OFFSET_BITS),
                latch(m, "first_column", column),
                latch(m, "near_end", near_end),
            )

    def _wrap(self, beyond: Value) -> Value:
        """The column that lies `beyond` (under 8) past the start of a row."""
        inner = self.args.inner
        rows = [Cat(C(n % (length or MOST_LANES), 3) for n in range(8)) for length in range(8)]
        return select(Mux(inner[3:].any(), 0, inner[:3]), rows).word_select(beyond[:3], 3)

    def _columns(self, m: Module, tile: Tile, first: Value, near_end: Value) -> list[Value]:
        """Each lane's column, a stage later. Only lane 0 ever reaches beyond a tile."""
        others = [
            Mux(near_end <= n, self._wrap(n - near_end), first + n) for n in range(1, tile.lanes)
        ]
        return [latch(m, "column0", first)] + [
            latch(m, f"column{n}", at, tile.address_bits) for n, at in enumerate(others, 1)
        ]

    def _decode(self, m: Module, tile: Tile, word: Value) -> tuple[list[Value], Value]:
        """Each lane's index, and which are bad, `Decoder.LATENCY` stages later."""
        decoders = []
        for n in range(tile.lanes):
            bits = OFFSET_BITS if n == 0 else max(17, tile.address_bits + 2)
            m.submodules[f"decoder{n}"] = decoder = Decoder(bits)
            kind = self.args.index_type
            short, long, double = (
                word.word_select(n, 8 * size) if n < lanes_of(self.bus_width, size) else C(0, 64)
                for size in (2, 4, 8)
            )
            m.d.comb += [
                decoder.kind.eq(kind),
                decoder.length.eq(self.args.length),
                decoder.advance.eq(tile.advance),
                decoder.i[:16].eq(select(kind, [short, long, double, short])),
                decoder.i[16:32].eq(Mux(kind[0], long[16:], double[16:])),
                decoder.i[32:].eq(double[32:]),
            ]
            decoders.append(decoder)
        return [decoder.o for decoder in decoders], Cat(decoder.bad for decoder in decoders)

    def _store(self, m: Module, tile: Tile, group: Any, word: Value, row_words: Value) -> None:
        row, head = Signal(exact_log2(TILE_WORDS)), Signal(exact_log2(TILE_WORDS))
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


def _later(m: Module, group: Any) -> Any:
    later = Signal.like(group, name="group")
    m.d.sync += later.eq(group)
    return later
