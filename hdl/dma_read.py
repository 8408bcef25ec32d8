"""The reading half of the DMA: requests become bursts, and bus words become packed beats."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from .axi import ADDRESS_WIDTH, beat_layout, burst_layout, shift_bytes
from .stream import Fifo, Processor, moves

LONGEST_BURST = 16
REQUEST = data.StructLayout({"address": ADDRESS_WIDTH, "length": 32})


@dataclass(frozen=True)
class ReadPort:
    """What one reading client asks of the DMA.

    `depth` bus words are buffered, which allows about `depth / (latency + 20)` words a cycle.
    `aligned` promises that every address is a multiple of the bus word, and saves the aligner.
    """

    depth: int = 128
    aligned: bool = False

    def __post_init__(self) -> None:
        if self.depth < 2 or self.depth.bit_count() != 1:
            raise ValueError(f"A reader's depth must be a power of 2 from 2 up, not {self.depth}")

    def signature(self, bus_width: int) -> wiring.Signature:
        """The client's view. Each request's bytes start at byte 0 of a new beat."""
        return wiring.Signature(
            {
                "request": Out(stream.Signature(REQUEST)),
                "data": In(stream.Signature(beat_layout(bus_width))),
            }
        )


def ends_layout(bus_width: int) -> data.StructLayout:
    """Where a request's first and last byte lie in their words, and whether it ends here."""
    byte = range(bus_width // 8)
    return data.StructLayout({"first_byte": byte, "last_byte": byte, "last": 1})


def word_layout(bus_width: int) -> data.StructLayout:
    return data.StructLayout({"data": bus_width, "ends": ends_layout(bus_width)})


class Reader(wiring.Component):
    """One client's bursts and buffer. A request a cycle in, a bus word a cycle out.

    A burst is offered only when the buffer has room for it, so `word` is never refused. Bursts
    end at multiples of their greatest size, and therefore never cross 4 KiB.
    """

    def __init__(self, bus_width: int, port: ReadPort) -> None:
        self.bus_width, self.port = bus_width, port
        super().__init__(
            {
                "client": In(port.signature(bus_width)),
                "burst": Out(stream.Signature(burst_layout(bus_width))),
                "ends": Out(ends_layout(bus_width)),
                "word": In(stream.Signature(word_layout(bus_width), always_ready=True)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        depth, request, burst = self.port.depth, self.client.request, self.burst
        byte_bits = exact_log2(self.bus_width // 8)
        word_bits = exact_log2(min(LONGEST_BURST, depth // 2))
        block_bits = byte_bits + word_bits

        busy = Signal()
        word = Signal(ADDRESS_WIDTH - byte_bits, reset_less=True)
        first_byte = Signal(byte_bits, reset_less=True)
        end = Signal(33, reset_less=True)  # the last byte, counted from the start of this block
        free = Signal(range(depth + 1), init=depth)
        final = end[block_bits:] == 0
        last_word = Mux(final, end[byte_bits:block_bits], (1 << word_bits) - 1)
        m.d.comb += [
            burst.valid.eq(busy & free[word_bits:].any()),
            burst.p.word.eq(word),
            burst.p.len.eq((last_word - word[:word_bits])[:word_bits]),
            self.ends.first_byte.eq(first_byte),
            self.ends.last_byte.eq(end),
            self.ends.last.eq(final),
            request.ready.eq(~busy | (moves(burst) & final)),
        ]
        with m.If(request.ready):
            skew = 0 if self.port.aligned else request.p.address[:byte_bits]
            start = (request.p.address[byte_bits:block_bits] << byte_bits) | skew
            # `start - 1` in plain logic, so that the sum has one carry chain.
            before = Cat((start[n] ^ (start[:n] == 0) for n in range(block_bits)), start == 0)
            m.d.sync += [
                busy.eq(request.valid & request.p.length.any()),
                word.eq(request.p.address[byte_bits:]),
                first_byte.eq(skew),
                end.eq(request.p.length + before.as_signed()),
            ]
        with m.Elif(moves(burst)):
            m.d.sync += [
                word.eq((word[word_bits:] + 1) << word_bits),
                end[block_bits:].eq(end[block_bits:] - 1),
            ]

        m.submodules.buffer = buffer = Fifo(word_layout(self.bus_width), depth)
        m.d.comb += [buffer.i.valid.eq(self.word.valid), buffer.i.payload.eq(self.word.payload)]
        # A burst reserves the most that it could take, and gives the rest back a cycle later.
        released = Signal()
        surplus = Signal(word_bits)
        m.d.sync += [
            released.eq(moves(buffer.o)),
            surplus.eq(Mux(moves(burst), ~burst.p.len, 0)),
            free.eq(free + Cat(surplus, moves(burst)).as_signed() + released),
        ]

        o = self.client.data
        if self.port.aligned:
            ends = buffer.o.p.ends
            m.d.comb += [
                o.valid.eq(buffer.o.valid),
                buffer.o.ready.eq(o.ready),
                o.p.data.eq(buffer.o.p.data),
                o.p.count.eq(Mux(ends.last, ends.last_byte + 1, self.bus_width // 8)),
                o.p.last.eq(ends.last),
            ]
        else:
            m.submodules.aligner = aligner = Aligner(self.bus_width)
            wiring.connect(m, buffer.o, aligner.i)
            wiring.connect(m, aligner.o, wiring.flipped(o))
        return m


class Aligner(Processor):
    """Shifts each request's bus words down until its first byte is byte 0.

    Latency 3; a word a cycle, also from one request to the next.
    """

    def __init__(self, bus_width: int) -> None:
        self.bus_width = bus_width
        super().__init__(word_layout(bus_width), beat_layout(bus_width))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        older, newer = (Signal(word_layout(self.bus_width), reset_less=True) for _ in range(2))
        beat = Signal(beat_layout(self.bus_width), reset_less=True)
        has_older, has_newer = Signal(), Signal()
        m.d.comb += [self.i.ready.eq(~self.o.valid | self.o.ready), self.o.payload.eq(beat)]

        ends = newer.ends
        # A last word that holds only the spill of the beat before it gives no beat of its own.
        only_spill = ends.last & (ends.last_byte < ends.first_byte)
        last = older.ends.last | only_spill
        tail = (older.ends.last_byte - older.ends.first_byte)[: len(ends.first_byte)]
        with m.If(self.i.ready):
            m.d.sync += [
                has_newer.eq(self.i.valid),
                newer.eq(self.i.payload),
                self.o.valid.eq(has_older & (older.ends.last | has_newer)),
                beat.data.eq(shift_bytes(Cat(older.data, newer.data), older.ends.first_byte)),
                beat.count.eq(Mux(last, tail + 1, self.bus_width // 8)),
                beat.last.eq(last),
            ]
            with m.If(has_newer):
                m.d.sync += [older.eq(newer), has_older.eq(~only_spill)]
            with m.Elif(older.ends.last):
                m.d.sync += has_older.eq(0)
        return m
