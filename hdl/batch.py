"""Walking through a batch in memory, one item after another."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Component, In, Out
from amaranth.utils import exact_log2

from .counter import Counter
from .dma import ReadPort
from .gearbox import Gearbox, stored_bytes, unpack
from .stream import moves


class Tally:
    """Counts up to `total` items from reset, one for each cycle in which `step` is high.

    `more` is high while item `index` is still to come, and `finished` after the last. Both are
    low in the first cycle.
    """

    def __init__(self, m: Module, total: Value, step: Value, name: str) -> None:
        self.index = Signal(len(total), name=f"{name}_index", reset_less=True)
        self.more = Signal(name=f"{name}_more")
        self.finished = Signal(name=f"{name}_finished")
        upcoming = Signal(len(total), name=f"{name}_upcoming")
        with m.If(step | ~(self.more | self.finished)):
            m.d.sync += [
                self.index.eq(upcoming),
                upcoming.eq(upcoming + 1),
                self.more.eq(upcoming != total),
                self.finished.eq(upcoming == total),
            ]


class Cursor:
    """An `address` that starts at `base` and grows by `stride` whenever `step` is high.

    It is `valid` from the second cycle, but not in the two after a step: the lower half grows
    in the first, which `stepped` marks, and the upper half in the second.
    """

    def __init__(self, m: Module, base: Value, stride: Any, step: Value, name: str) -> None:
        self.address = Signal(len(base), name=f"{name}_address", reset_less=True)
        self.valid = Signal(name=f"{name}_address_valid")
        self.stepped = Signal(name=f"{name}_stepped")
        low, high = self.address[:32], self.address[32:]
        loaded = Signal(name=f"{name}_loaded")
        carry = Signal(name=f"{name}_carry")
        m.d.sync += [loaded.eq(1), carry.eq(0)]
        m.d.sync += [self.stepped.eq(step), self.valid.eq(~step & ~self.stepped)]
        with m.If(self.stepped):
            m.d.sync += Cat(low, carry).eq(low + stride)
        with m.If(carry):
            m.d.sync += high.eq(high + 1)
        with m.If(~loaded):
            m.d.sync += self.address.eq(base)


class BatchReader(Component):
    """Streams `batch` items of `elements` elements each from memory, `lanes` elements a beat.

    The items are densely packed from `base`, a multiple of the bus word. Only the words that
    hold them are read. There is no gap between items, and nothing follows the last. `index`
    numbers the item on `o`. The inputs must be steady from reset.
    """

    def __init__(
        self, port: ReadPort, bus_width: int, element: Shape, elements: int, lanes: int
    ) -> None:
        if elements < 1 or elements % lanes:
            raise ValueError(f"Beats of {lanes} elements don't make up an item of {elements}")
        self.word_bytes = bus_width // 8
        self.element, self.elements, self.lanes = element, elements, lanes
        super().__init__(
            {
                "base": In(64),
                "batch": In(32),
                "read": Out(port.signature(bus_width)),
                "o": Out(stream.Signature(ArrayLayout(element, lanes))),
                "index": Out(32),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._request(m)
        words = self.read.data
        elements = unpack(words.payload.data, self.element)
        m.submodules.gearbox = gearbox = Gearbox(self.element, len(elements), self.lanes)

        beat = Counter(m, self.elements // self.lanes, moves(self.o), "beat")
        served = Tally(m, self.batch, beat.wraps, "served")
        m.d.comb += [
            gearbox.i.valid.eq(words.valid),
            gearbox.i.payload.eq(Cat(elements)),
            words.ready.eq(gearbox.i.ready),
            self.o.valid.eq(gearbox.o.valid & served.more),
            self.o.payload.eq(gearbox.o.payload),
            gearbox.o.ready.eq(self.o.ready),
            self.index.eq(served.index),
        ]
        return m

    def _request(self, m: Module) -> None:
        """Asks, for each item, for those of its words that no earlier item shared."""
        request, word = self.read.request, self.word_bytes
        whole, rest = divmod(self.elements * stored_bytes(self.element), word)
        spare = Signal(exact_log2(word))  # bytes asked for beyond the items so far
        one_more = Signal(reset_less=True)
        length = Mux(one_more, (whole + 1) * word, whole * word) if rest else whole * word
        m.d.sync += one_more.eq(spare < rest)
        with m.If(moves(request)):
            m.d.sync += spare.eq(spare - rest)

        base = self.base & -word
        cursor = Cursor(m, base[:64], length, moves(request), "next")
        asked = Tally(m, self.batch, cursor.stepped, "asked")
        m.d.comb += [
            request.valid.eq(asked.more & cursor.valid),
            request.payload.address.eq(cursor.address),
            request.payload.length.eq(length),
        ]
