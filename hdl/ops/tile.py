"""The on-chip tile: written a bus word at a time, read an element a lane from anywhere."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..delay import latch
from ..stream import memory, select
from .parts import ELEMENT_SIZES, aligned_slice

MOST_LANES = 8


def lanes_of(bus_width: int, size: int = 2) -> int:
    """How many elements of `size` bytes move in a cycle."""
    return min(MOST_LANES, bus_width // 8 // max(size, 2))


def lanes_for(bus_width: int, size_log2: Value) -> Value:
    """The same for a size that is known at run time."""
    return select(size_log2, [lanes_of(bus_width, size) for size in ELEMENT_SIZES])


def widest(bus_width: int, lane: int) -> int:
    """The bits of the widest element that reaches this lane."""
    return 8 * max(size for size in ELEMENT_SIZES if lane < lanes_of(bus_width, size))


def pack(bus_width: int, elements: Sequence[Value], size_log2: Value) -> Value:
    """The lanes' elements side by side, lane 0 first."""
    beats = [
        Cat(element[: 8 * size] for element in elements[: lanes_of(bus_width, size)])
        for size in ELEMENT_SIZES
    ]
    return select(size_log2, beats)


class Tile(wiring.Component):
    """`words` bus words, of which each lane has its own copy, so that lanes never collide.

    `element[n]` holds, in its low bytes, the element at byte `address[n]`, which must be a
    multiple of the element's size. It comes `LATENCY` cycles of `advance` later.
    """

    LATENCY = 3

    def __init__(self, bus_width: int, words: int) -> None:
        self.bus_width, self.words, self.lanes = bus_width, words, lanes_of(bus_width)
        self.byte_bits = exact_log2(bus_width // 8)
        self.address_bits = self.byte_bits + exact_log2(words)
        store = data.StructLayout({"enable": 1, "word": range(words), "data": bus_width})
        super().__init__(
            {
                "store": In(store),
                "advance": In(1),
                "address": In(self.address_bits).array(self.lanes),
                "element": Out(64).array(self.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for lane, address in enumerate(self.address):
            m.submodules[f"copy{lane}"] = copy = memory(self.bus_width, self.words, "block")
            write, read = copy.write_port(), copy.read_port()
            m.d.comb += [
                write.en.eq(self.store.enable),
                write.addr.eq(self.store.word),
                write.data.eq(self.store.data),
                read.en.eq(self.advance),
                read.addr.eq(address[self.byte_bits :]),
            ]
            # Block RAM is slow to answer, so the selection is spread over two stages.
            width = widest(self.bus_width, lane)
            with m.If(self.advance):
                byte = latch(m, f"byte{lane}", address[: self.byte_bits])
                coarse = latch(m, f"coarse{lane}", aligned_slice(read.data, byte, 64, 3)[:64])
                within = latch(m, f"within{lane}", byte[:3])
                fine = latch(m, f"fine{lane}", aligned_slice(coarse, within, width)[:width])
            m.d.comb += self.element[lane].eq(fine)
        return m
