"""Casts among float32, float16 and bfloat16."""

import enum
from typing import Any

from amaranth.hdl import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..delay import latch


class ElementType(enum.IntEnum):
    """An element's size, and its meaning in a cast. Bit 2 aside, the code is log2 of the size."""

    BYTE = 0
    FLOAT16 = 1
    FLOAT32 = 2
    DOUBLE_WORD = 3
    BFLOAT16 = 5


_BIAS_GAP = 127 - 15


class Cast(wiring.Component):
    """Casts `i`, of type `source`, to `o`, of type `target`; a 16-bit type is in the low half.

    Rounds to nearest, ties to even, once. Subnormals are kept, an overflow gives infinity, and
    a NaN gives a quiet NaN. `o` comes `LATENCY` cycles of `advance` later; one a cycle.
    """

    LATENCY = 4

    def __init__(self) -> None:
        super().__init__(
            {"source": In(3), "target": In(3), "advance": In(1), "i": In(32), "o": Out(32)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        exact = Mux(self.source == ElementType.BFLOAT16, Cat(C(0, 16), self.i[:16]), self.i)
        widened = Mux(self.source == ElementType.FLOAT16, self._widen(m), exact)
        with m.If(self.advance):
            result = self._narrow(m, latch(m, "single", widened))
        m.d.comb += self.o.eq(result)
        return m

    def _widen(self, m: Module) -> Value:
        """A float16 as a float32."""
        fraction, exponent, sign = self.i[:10], self.i[10:15], self.i[15]
        wide_fraction, wide_exponent = Signal(10), Signal(8)
        with m.If(exponent == 0):
            for lead in range(10):  # the highest set bit assigns last
                with m.If(fraction[lead]):
                    m.d.comb += [
                        wide_fraction.eq(fraction[:lead] << (10 - lead)),
                        wide_exponent.eq(_BIAS_GAP - 9 + lead),
                    ]
        with m.Else():
            m.d.comb += [
                wide_fraction.eq(fraction),
                wide_exponent.eq(Mux(exponent.all(), 255, exponent + _BIAS_GAP)),
            ]
        return Cat(C(0, 13), wide_fraction, wide_exponent, sign)

    def _narrow(self, m: Module, single: Value) -> Value:
        """A float32 as the target type, three stages later."""
        exponent = single[23:31]
        is_nan = latch(m, "is_nan", exponent.all() & single[:23].any())
        too_large = latch(m, "too_large", exponent >= _BIAS_GAP + 31)
        normal = latch(m, "normal", exponent > _BIAS_GAP)
        lost = Mux(exponent > _BIAS_GAP - 12, (_BIAS_GAP + 1 - exponent)[:4], 13)
        shift = latch(m, "shift", Mux(exponent > _BIAS_GAP, 0, lost), 4)
        low_bits = latch(m, "low_bits", single[:12].any())
        single = latch(m, "classified", single)

        # The hidden one, ten fraction bits and the guard bit, shifted into a subnormal's place.
        kept, sticky = Cat(single[12:23], 1), low_bits
        for bit in reversed(range(4)):
            sticky |= shift[bit] & kept[: 1 << bit].any()
            kept = Mux(shift[bit], kept[1 << bit :], kept)
        half = Cat(sticky, kept[:11], Mux(normal, (single[23:31] - _BIAS_GAP)[:5], 0))
        half = Mux(too_large, Cat(C(0, 11), is_nan, C(31, 5)), half)
        brain = Mux(is_nan, 0x7FC0 << 2, Cat(low_bits | single[12:15].any(), single[15:31]))
        unrounded = latch(m, "unrounded", Mux(self.target == ElementType.BFLOAT16, brain, half))
        single = latch(m, "beside", single)

        # A carry out of the fraction raises the exponent, up to infinity, as it should.
        rounded = (unrounded[2:] + (unrounded[1] & (unrounded[0] | unrounded[2])))[:15]
        low = Mux(self.target == ElementType.FLOAT32, single[:16], Cat(rounded, single[31]))
        return latch(m, "result", Cat(low, single[16:]))
