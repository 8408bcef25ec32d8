"""The writing half of the DMA: beats of any size are packed into bus words and bursts."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from .axi import ADDRESS_WIDTH, beat_layout, burst_layout
from .stream import moves


@dataclass(frozen=True)
class WritePort:
    """What the writing client asks of the DMA.

    A beat carries up to `width` bits, by default a bus word. `alignment` promises that every
    address and byte count is a multiple of it, which shrinks the rotator. A burst has at most
    `burst` words, and two bursts are buffered.
    """

    width: int | None = None
    alignment: int = 1
    burst: int = 16

    def __post_init__(self) -> None:
        if self.width is not None and (self.width < 8 or self.width.bit_count() != 1):
            raise ValueError(f"A writer's width must be a power of 2 from 8 up, not {self.width}")
        if self.alignment < 1 or self.alignment.bit_count() != 1:
            raise ValueError(f"A writer's alignment must be a power of 2, not {self.alignment}")
        if self.burst not in (1, 2, 4, 8, 16, 32):
            raise ValueError(f"A writer's burst must be a power of 2 up to 32, not {self.burst}")

    def signature(self, bus_width: int) -> wiring.Signature:
        """The client's view. A transfer is one address, and beats up to one marked `last`."""
        return wiring.Signature(
            {
                "address": Out(stream.Signature(ADDRESS_WIDTH)),
                "data": Out(stream.Signature(beat_layout(self.width or bus_width))),
            }
        )


def strobed_layout(bus_width: int) -> data.StructLayout:
    return data.StructLayout({"data": bus_width, "strobe": bus_width // 8, "last": 1})


class Packer(wiring.Component):
    """Lays a transfer's beats end to end from its address, and cuts the words into bursts.

    It takes a beat a cycle, and one cycle more when a last beat straddles two words. Its outputs
    are pushed only while `room` is high; a burst is pushed with its last word. Bursts end at
    multiples of their greatest size, and therefore never cross 4 KiB.
    """

    def __init__(self, bus_width: int, port: WritePort) -> None:
        if not 8 * port.alignment <= (port.width or bus_width) <= bus_width:
            raise ValueError(f"{port} does not fit a bus of {bus_width} bits")
        self.bus_width, self.port = bus_width, port
        super().__init__(
            {
                "client": In(port.signature(bus_width)),
                "room": In(1),
                "word": Out(stream.Signature(strobed_layout(bus_width), always_ready=True)),
                "burst": Out(stream.Signature(burst_layout(bus_width), always_ready=True)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        address, beat = self.client.address, self.client.data
        size, unit = self.bus_width // 8, self.port.alignment
        byte_bits, unit_bits = exact_log2(size), exact_log2(unit)
        units = size // unit

        # First stage: turn the beat so that each byte lies in its lane of the bus.
        started, placed = Signal(), Signal()
        fill = Signal(byte_bits - unit_bits, reset_less=True)
        turned = Signal(self.bus_width, reset_less=True)
        begin = Signal.like(fill, reset_less=True)
        end = Signal(len(fill) + 1, reset_less=True)
        ends_transfer = Signal(reset_less=True)
        advance = Signal()
        position = Mux(started, fill, address.payload[unit_bits:byte_bits])
        reach = position + beat.p.count[unit_bits:]
        m.d.comb += [
            beat.ready.eq(advance & (started | address.valid)),
            address.ready.eq(advance & ~started & beat.valid),
        ]
        with m.If(advance):
            lanes = beat.p.data.replicate(self.bus_width // len(beat.p.data))
            for bit in range(unit_bits, exact_log2(len(beat.p.data) // 8)):
                lanes = Mux(position[bit - unit_bits], lanes.rotate_left(8 << bit), lanes)
            m.d.sync += [
                placed.eq(moves(beat)),
                turned.eq(lanes),
                begin.eq(position),
                end.eq(reach),
                ends_transfer.eq(beat.p.last),
            ]
        with m.If(moves(beat)):
            m.d.sync += [started.eq(~beat.p.last), fill.eq(reach)]

        # Second stage: merge it with the bytes held over from earlier beats.
        held = Signal(self.bus_width, reset_less=True)
        is_held, flushing = Signal(units), Signal()
        full, spills = end[-1], end[-1] & end[:-1].any()
        here = Cat((begin <= n) & (end > n) for n in range(units))
        beyond = Cat(end > units + n for n in range(units))
        present = is_held | Mux(flushing, 0, here)
        must_flush = ends_transfer & spills & ~flushing
        last = ends_transfer & ~must_flush
        pushes = full | ends_transfer
        free = self.room | ~pushes
        step = placed & free
        m.d.comb += [
            advance.eq(~placed | (free & ~must_flush)),
            self.word.valid.eq(step & pushes),
            self.word.p.strobe.eq(Cat(bit.replicate(unit) for bit in present)),
            self.busy.eq(started | placed),
        ]
        for n in range(units):
            old, new = held.word_select(n, 8 * unit), turned.word_select(n, 8 * unit)
            m.d.comb += self.word.p.data.word_select(n, 8 * unit).eq(Mux(is_held[n], old, new))
            with m.If(~is_held[n] | self.word.valid):
                m.d.sync += old.eq(new)
        with m.If(step):
            m.d.sync += [
                flushing.eq(must_flush),
                is_held.eq(Mux(last, 0, Mux(full, beyond, present))),
            ]

        word_bits = exact_log2(self.port.burst)
        start = Signal(ADDRESS_WIDTH - byte_bits, reset_less=True)
        column = Signal(word_bits, reset_less=True)
        m.d.comb += [
            self.word.p.last.eq(last | column.all()),
            self.burst.valid.eq(self.word.valid & self.word.p.last),
            self.burst.p.word.eq(start),
            self.burst.p.len.eq((column - start[:word_bits])[:word_bits]),
        ]
        with m.If(self.word.valid):
            m.d.sync += column.eq(column + 1)
            with m.If(column.all()):
                m.d.sync += start.eq((start[word_bits:] + 1) << word_bits)
        with m.If(advance & ~started):
            first = address.payload[byte_bits:]
            m.d.sync += [start.eq(first), column.eq(first)]
        return m
