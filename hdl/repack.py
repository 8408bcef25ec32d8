"""Components that regroup a stream's elements without changing them.

A stream carries records, pixels for instance, of `length` elements. A record starts on a fresh
beat, so the surplus lanes of its last beat are junk.
"""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from .counter import Counter
from .stream import Processor, moves, select


def _ends_group(m: Module, slot: Signal, slots: int, beats: int, step: Value) -> Value:
    """Count `slot` through groups of `slots` narrow beats; a record of `beats` ends one early."""
    slot_is_last = Signal()
    ends = slot_is_last | Counter(m, beats, step, "beat").last if beats % slots else slot_is_last
    with m.If(step):
        m.d.sync += [
            slot.eq(Mux(ends, 0, slot + 1)),
            slot_is_last.eq(~ends & (slot == slots - 2)),
        ]
    return ends


def _slots(narrow: int, wide: int, length: int) -> int:
    if narrow >= wide or (wide % narrow and wide != length):
        raise ValueError(
            f"{wide} lanes are neither a multiple of {narrow} nor a record of {length}"
        )
    return -(-wide // narrow)


class Widen(Processor):
    """Gathers narrow beats into wide ones. Takes a beat a cycle; latency 1 from a group's last."""

    def __init__(self, element: ShapeLike, narrow: int, wide: int, length: int) -> None:
        self._slots, self._beats = _slots(narrow, wide, length), -(-length // narrow)
        super().__init__(ArrayLayout(element, narrow), ArrayLayout(element, wide))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slot = Signal(range(self._slots))
        ends = _ends_group(m, slot, self._slots, self._beats, moves(self.i))
        parts = [
            Signal.like(self.i.payload, name=f"part{n}", reset_less=True)
            for n in range(self._slots)
        ]
        m.d.comb += [self.i.ready.eq(~self.o.valid | self.o.ready), self.o.payload.eq(Cat(parts))]
        for n, part in enumerate(parts):
            # Only the first part can be written while the last wide beat is still on offer.
            with m.If((slot == n) & (self.i.ready if n == 0 else 1)):
                m.d.sync += part.eq(self.i.payload)
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & ends)
        return m


class _Replay(Processor):
    """Holds each input beat while it gives out several."""

    def _hold(self, m: Module, finishing: Value) -> Value:
        held = Signal(len(Value.cast(self.i.payload)), reset_less=True)
        m.d.comb += self.i.ready.eq(~self.o.valid | (self.o.ready & finishing))
        with m.If(self.i.ready):
            m.d.sync += [held.eq(self.i.payload), self.o.valid.eq(self.i.valid)]
        return held


class Narrow(_Replay):
    """Splits wide beats into narrow ones. Gives a beat a cycle; latency 1."""

    def __init__(self, element: ShapeLike, wide: int, narrow: int, length: int) -> None:
        self._slots, self._beats = _slots(narrow, wide, length), -(-length // narrow)
        super().__init__(ArrayLayout(element, wide), ArrayLayout(element, narrow))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slot = Signal(range(self._slots))
        held = self._hold(m, _ends_group(m, slot, self._slots, self._beats, moves(self.o)))
        width = len(Value.cast(self.o.payload))
        parts = [held[start : start + width] for start in range(0, len(held), width)]
        m.d.comb += self.o.payload.eq(select(slot, parts))
        return m


class Repeat(_Replay):
    """Gives each beat `times` times, with `abreast` copies side by side. Latency 1."""

    def __init__(self, layout: ArrayLayout, times: int, abreast: int = 1) -> None:
        self._times, self._abreast = times, abreast
        super().__init__(layout, ArrayLayout(layout.elem_shape, layout.length * abreast))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        copy = Counter(m, self._times, moves(self.o), "copy")
        m.d.comb += self.o.payload.eq(self._hold(m, copy.last).replicate(self._abreast))
        return m


class Join(wiring.Component):
    """Takes a beat from every `i[n]` at once, and gives the lanes that `picks` names. Latency 0.

    Lanes are numbered through the inputs in order, and extended to `element`. A `Const` among
    the picks stands for itself.
    """

    def __init__(
        self, inputs: Sequence[ArrayLayout], element: Shape, picks: Sequence[int | Const]
    ) -> None:
        self._picks = picks
        ports = {f"i{n}": In(stream.Signature(layout)) for n, layout in enumerate(inputs)}
        super().__init__(ports | {"o": Out(stream.Signature(ArrayLayout(element, len(picks))))})
        self.i = [getattr(self, name) for name in ports]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lanes = [lane for port in self.i for lane in port.payload]
        m.d.comb += self.o.valid.eq(Cat(port.valid for port in self.i).all())
        m.d.comb += [port.ready.eq(moves(self.o)) for port in self.i]
        for lane, pick in zip(self.o.payload, self._picks, strict=True):
            m.d.comb += lane.eq(pick if isinstance(pick, Const) else lanes[pick])
        return m
