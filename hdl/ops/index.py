"""Index elements become checked positions on an axis."""

import enum
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..delay import delayed, latch
from ..stream import select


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

    LATENCY = 5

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
        bits, is_float = self.bits, self.kind == IndexType.FLOAT16
        with m.If(self.advance):
            i = latch(m, "element", self.i)

            fraction, exponent, zero = i[:10], i[10:15], i[:15] == 0
            # Of a value of 2 or more, with 9 bits below the point. Below 2, only 0 and 1 are whole.
            fixed = Cat(fraction, 1) << exponent[:4]
            magnitude = latch(m, "magnitude", Mux(exponent[4], fixed[9:25], exponent[:4].all()))
            dropped = Cat(fraction[n] & (exponent[:4] < 9 - n) for n in range(9)).any()
            not_whole = Mux(exponent[4], dropped, ~zero & (fraction.any() | (exponent != 15)))
            too_wide = [i[bits - 1 : n].any() & ~i[bits - 1 : n].all() for n in (32, 64)]
            invalid = latch(
                m, "unfit", select(self.kind, [0, *too_wide, not_whole | exponent.all()])
            )
            negative = latch(m, "negative", i[15] & ~zero & is_float)
            integer = Mux(self.kind == IndexType.INT16, i[:16].as_signed(), i[:bits].as_signed())
            integer = latch(m, "integer", integer, signed(bits))

            # A negative float is held as its ones' complement; the one is added with the length.
            whole = Cat(magnitude ^ negative.replicate(16), negative).as_signed()
            value = latch(m, "value", Mux(is_float, whole, integer), signed(bits))
            wrapped = value + Mux(value[-1], self.length, 0) + latch(m, "carry", negative)
            place = latch(m, "place", wrapped, signed(bits))

            invalid = delayed(m, "invalid", invalid, 2)
            bad = latch(m, "is_bad", invalid | place[-1] | (place[:-1] >= self.length))
            place = latch(m, "checked", place[:-1])
        m.d.comb += [self.o.eq(place), self.bad.eq(bad)]
        return m
