"""Index elements become checked positions on an axis."""

import enum
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..stream import select
from .parts import latch


class IndexType(enum.IntEnum):
    INT16 = 0
    INT32 = 1
    INT64 = 2
    FLOAT16 = 3


def index_size(kind: Value) -> Value:
    """Log2 of the bytes in an index of this type."""
    return select(kind, [1, 2, 3, 1])


class Decoder(wiring.Component):
    """Reads an index in the low bits of `i` as a place on an axis of `length` < 2**(bits - 1).

    A negative index counts from the end. `bad` marks one that is out of range, fractional,
    infinite or NaN. Both come `LATENCY` cycles of `advance` later; one a cycle.
    """

    LATENCY = 3

    def __init__(self, bits: int) -> None:
        if not 17 <= bits <= 32:
            raise ValueError(f"An index is decoded to 17 to 32 bits, not {bits}")
        self.bits = bits
        super().__init__(
            {
                "kind": In(2),
                "length": In(bits - 1),
                "advance": In(1),
                "i": In(64),
                "o": Out(bits - 1),
                "bad": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, bits = self.i, self.bits
        fraction, exponent, zero = i[:10], i[10:15], i[:15] == 0
        # With 11 bits below the point. An exponent under 15, of a value under 1, is told apart.
        fixed = Cat(fraction, exponent.any()) << exponent[:4]
        magnitude = Mux(exponent[4], (fixed << 2)[11:27], exponent[:4].all())
        dropped = Mux(exponent[4], fixed[:9].any(), fraction.any() | (exponent != 15))
        negative = i[15] & ~zero

        def too_wide(width: int) -> Value:
            return i[bits - 1 : width].any() & ~i[bits - 1 : width].all()

        # A negative float is held as its ones' complement, and the one is added with the length.
        whole = Cat(magnitude ^ negative.replicate(16), negative).as_signed()
        values = [i[:16].as_signed(), i[:bits].as_signed(), i[:bits].as_signed(), whole]
        faults = [0, too_wide(32), too_wide(64), (dropped & ~zero) | exponent.all()]
        with m.If(self.advance):
            value = latch(m, "value", select(self.kind, values), signed(bits))
            carry = latch(m, "carry", negative & (self.kind == IndexType.FLOAT16))
            invalid = latch(m, "invalid", select(self.kind, faults))

            wrapped = value + Mux(value[-1], self.length, 0) + carry
            place = latch(m, "place", wrapped, signed(bits))
            invalid = latch(m, "still_invalid", invalid)

            bad = latch(m, "is_bad", invalid | place[-1] | (place[:-1] >= self.length))
            place = latch(m, "checked", place[:-1])
        m.d.comb += [self.o.eq(place), self.bad.eq(bad)]
        return m
