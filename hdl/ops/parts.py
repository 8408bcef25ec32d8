"""Small pieces that the operator cores share."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..delay import latch
from ..stream import Skid, moves

OFFSET_BITS = 32
"""Offsets from a pointer, and counts. An operand is therefore smaller than 2 GiB."""

ELEMENT_SIZES = (1, 2, 4, 8)
PRODUCT_LATENCY = 2


def check_bus_width(bus_width: int) -> None:
    if bus_width not in (64, 128, 256, 512, 1024):
        raise ValueError(f"Operators need a bus of 64, 128, 256, 512 or 1024 bits, not {bus_width}")


def product(m: Module, name: str, a: Value, b: Value, bits: int) -> Signal:
    """The low `bits` (at most 32) of `a * b`, `PRODUCT_LATENCY` cycles later."""
    total = latch(m, f"{name}_low", a[: min(bits, 16)] * b[: min(bits, 16)], bits)
    if bits > 16:
        for n, (high, low) in enumerate([(a, b), (b, a)]):
            total += latch(m, f"{name}_cross{n}", high[16:bits] * low[:16], bits - 16) << 16
    return latch(m, name, total, bits)


def forward(m: Module, name: str, i: Any, o: Any, payload: Any) -> None:
    """Pass each beat of `i` to `o` through a `Skid`, with a value or fields as its `payload`."""
    m.submodules[name] = skid = Skid(o.payload.shape())
    m.d.comb += [skid.i.valid.eq(i.valid), i.ready.eq(skid.i.ready)]
    m.d.comb += [o.valid.eq(skid.o.valid), o.payload.eq(skid.o.payload), skid.o.ready.eq(o.ready)]
    if isinstance(payload, Mapping):
        m.d.comb += [skid.i.payload[field].eq(value) for field, value in payload.items()]
    else:
        m.d.comb += skid.i.payload.eq(payload)


def none_open(m: Module, opens: Value, closes: Value) -> Value:
    """High when each pulse of `opens` has had its pulse of `closes`. Fewer than 256 may wait."""
    unfinished = Signal(8)
    with m.If(opens != closes):
        m.d.sync += unfinished.eq(Mux(closes, unfinished - 1, unfinished + 1))
    return unfinished == 0


def aligned_slice(word: Value, offset: Value, width: int, low_bit: int = 0) -> Value:
    """`width` bits of `word` from byte `offset`, whose bits below `low_bit` are left out.

    It is right for as many bytes as `offset` is aligned to, and costs one mux a bit of `word`,
    where a shifter costs one a bit and level.
    """
    for bit in reversed(range(low_bit, len(offset))):
        half = 8 << bit
        if len(word) > half:
            low = Mux(offset[bit], word[half : 2 * half], word[:half])
            word = Cat(low, word[half : max(half, width)])
    return word


def saturate(value: Value, bits: int) -> Value:
    """`value`, or the greatest number of so many `bits` if that is less."""
    return Mux(value[bits:].any(), (1 << bits) - 1, value[:bits])


def lesser(a: Any, b: Any) -> Value:
    return Mux(a < b, a, b)


class Strider(wiring.Component):
    """Turns each offset into `count` of them, `stride` apart. Latency 1; one a cycle."""

    def __init__(self) -> None:
        offsets = stream.Signature(signed(OFFSET_BITS))
        super().__init__(
            {"i": In(offsets), "o": Out(offsets), "count": In(16), "stride": In(OFFSET_BITS)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offset = Signal(OFFSET_BITS, reset_less=True)
        left, last = Signal(16, reset_less=True), Signal(reset_less=True)
        m.d.comb += [
            self.i.ready.eq(~self.o.valid | (self.o.ready & last)),
            self.o.payload.eq(offset),
        ]
        with m.If(self.i.ready):
            m.d.sync += [
                self.o.valid.eq(self.i.valid),
                offset.eq(self.i.payload),
                left.eq(self.count),
                last.eq(self.count[1:] == 0),
            ]
        with m.Elif(moves(self.o)):
            m.d.sync += [offset.eq(offset + self.stride), left.eq(left - 1), last.eq(left == 2)]
        return m
