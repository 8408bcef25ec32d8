"""Pipelined integer arithmetic in which every value is only as wide as its range needs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Cat, Const, Module, Shape, Signal, Value, unsigned

from .counter import Counter
from .stream import Storage, memory, select

# The signed operand widths of a hard multiplier; None asks for multipliers made of logic.
Ports = tuple[int, int] | None


def shape_of(low: int, high: int) -> Shape:
    """The narrowest shape that holds `low` to `high`."""
    if low >= 0:
        return Shape(max(high.bit_length(), 1))
    return Shape(max((~low).bit_length(), max(high, 0).bit_length()) + 1, signed=True)


def signed_bits(low: int, high: int) -> int:
    return shape_of(min(low, -1), high).width


def column_widths(table: np.ndarray) -> np.ndarray:
    """The bits that a ROM needs for each column: `shape_of`'s, or none for a constant."""
    low, high = table.min(axis=0), table.max(axis=0)
    magnitude_bits = np.searchsorted(1 << np.arange(63), np.maximum(high, ~low), side="right")
    return np.where(low == high, 0, magnitude_bits + (low < 0))


def levels(terms: int) -> int:
    """Stages of a tree that sums so many terms. One that is n stages late counts as 2**n."""
    return max(terms - 1, 0).bit_length()


def multiplier_count(bits: int, factor_bits: int, ports: tuple[int, int]) -> int:
    """How many a product of signed operands takes, with each on the port that suits it."""
    return min(_pieces(bits, factor_bits, ports), _pieces(factor_bits, bits, ports))


def _pieces(wide_bits: int, narrow_bits: int, ports: tuple[int, int]) -> int:
    operands = zip((wide_bits, narrow_bits), ports, strict=True)
    return math.prod(max(1, -(-(bits - 1) // (port - 1))) for bits, port in operands)


def product_terms(bits: int, factor_bits: int, ports: Ports) -> int:
    """What `Datapath.multiply` adds to a sum at most, as `levels` counts. Widths are signed."""
    if ports is None:
        return 4 * -(-factor_bits // 2)
    return 2 * multiplier_count(bits, factor_bits, ports)


def signed_digits(number: int) -> list[tuple[int, bool]]:
    """The fewest (shift, negative) pairs whose ±2**shift sum to `number`."""
    digits, shift = [], 0
    while number:
        if number & 1:
            negative = number & 3 == 3
            digits.append((shift, negative))
            number += 1 if negative else -1
        number, shift = number >> 1, shift + 1
    return digits


@dataclass(frozen=True, eq=False)
class Term:
    """`±value × 2**shift`, with `value` in `low..high`, `stage` cycles after its step began."""

    value: Value
    low: int
    high: int
    stage: int
    shift: int = 0
    negative: bool = False

    @staticmethod
    def of(bits: Value, low: int, high: int, stage: int) -> "Term":
        """The number in the low end of `bits`."""
        shape = shape_of(low, high)
        if low == high:
            return Term(Const(low, shape), low, high, stage)
        bits = bits[: shape.width]
        return Term(bits.as_signed() if shape.signed else bits, low, high, stage)

    def scaled(self, shift: int, negative: bool = False) -> "Term":
        negative = self.negative != negative
        return Term(self.value, self.low, self.high, self.stage, self.shift + shift, negative)

    @property
    def whole(self) -> Value:
        """The number itself. A negative term costs a subtraction here."""
        value = self.value.shift_left(self.shift) if self.shift else self.value
        return -value if self.negative else value

    @property
    def signed_bits(self) -> int:
        return signed_bits(self.low, self.high)

    @property
    def from_lowest(self) -> Value:
        """`value` less the lowest that its shape holds: any sign bit is flipped."""
        return Cat(self.value[:-1], ~self.value[-1]) if self.low < 0 else self.value

    def within(self, bits: int) -> "Term":
        """The same number, whose `value` is known to fit so many signed bits."""
        low, high = max(self.low, -(1 << bits - 1)), min(self.high, (1 << bits - 1) - 1)
        return Term.of(self.value, low, high, self.stage).scaled(self.shift, self.negative)

    def extended(self, width: int) -> Value:
        """The low `width` bits of `value`, in two's complement."""
        spare = max(width - len(self.value), 0)
        sign = self.value[-1].replicate(spare) if self.low < 0 else Const(0, spare)
        return Cat(self.value[:width], sign)

    def cut(self, width: int) -> list["Term"]:
        """Unsigned digits of `width` bits, below a last one that keeps the sign."""
        if self.signed_bits <= width + 1:
            return [self]
        digit = Term.of(self.value, 0, (1 << width) - 1, self.stage)
        rest = Term.of(self.value[width:], self.low >> width, self.high >> width, self.stage)
        return [
            t.scaled(self.shift, self.negative) for t in (digit, *rest.scaled(width).cut(width))
        ]


class Datapath:
    """Adds registers to `m` that run every cycle. With no enable and no reset, they cost
    least in an FPGA and in a simulator; a valid bit travels beside them.
    """

    def __init__(self, m: Module) -> None:
        self.m = m
        self._delayed: dict[int, tuple[Value, Signal]] = {}

    def register(self, value: Value, low: int, high: int, stage: int, name: str) -> Term:
        """`value`, which is computed in `stage`, one stage later."""
        if low == high:
            return Term.of(value, low, high, stage + 1)
        signal = Signal(shape_of(low, high), name=name, reset_less=True)
        self.m.d.sync += signal.eq(value)
        return Term(signal, low, high, stage + 1)

    def delay(self, term: Term, stage: int, *, reset: bool = False) -> Term:
        assert stage >= term.stage
        value = term.value
        for _ in range(stage - term.stage if term.low != term.high else 0):
            if id(value) not in self._delayed:
                delayed = Signal(value.shape(), name="delayed", reset_less=not reset)
                self.m.d.sync += delayed.eq(value)
                self._delayed[id(value)] = value, delayed
            value = self._delayed[id(value)][1]
        return term if stage == term.stage else replace(term, value=value, stage=stage)

    def strobe(self, valid: Term, stage: int) -> Value:
        """A valid bit, as `stage` sees it."""
        return self.delay(valid, stage, reset=True).value

    def add(self, a: Term, b: Term) -> Term:
        stage, shift = max(a.stage, b.stage), min(a.shift, b.shift)
        if a.negative and not b.negative:
            a, b = b, a
        (x, x_low, x_high), (y, y_low, y_high) = (
            (value.shift_left(up) if up else value, t.low << up, t.high << up)
            for t in (a, b)
            for value, up in [(self.delay(t, stage).value, t.shift - shift)]
        )
        if a.negative == b.negative:
            result = self.register(x + y, x_low + y_low, x_high + y_high, stage, "sum")
        else:
            result = self.register(x - y, x_low - y_high, x_high - y_low, stage, "difference")
        return result.scaled(shift, a.negative)

    def total(self, terms: Iterable[Term]) -> Term:
        """A tree of additions. Terms of like weight meet first, which keeps the adders narrow."""
        waiting = list(terms) or [Term(Const(0, 1), 0, 0, 0)]
        stage = min(term.stage for term in waiting)
        while len(waiting) > 1:
            due = sorted((t for t in waiting if t.stage <= stage), key=lambda t: t.shift)
            waiting = [t for t in waiting if t.stage > stage] + due[len(due) & ~1 :]
            waiting += [self.add(a, b) for a, b in zip(due[::2], due[1::2], strict=False)]
            stage += 1
        return waiting[0]

    def multiply(self, a: Term, factor: Term, ports: Ports) -> list[Term]:
        """Terms that sum to the product."""
        stage = max(a.stage, factor.stage)
        a, factor = self.delay(a, stage), self.delay(factor, stage)
        if ports is None:
            return self._multiply_in_logic(a, factor)
        bits = a.signed_bits, factor.signed_bits
        if _pieces(*bits, ports) > multiplier_count(*bits, ports):
            a, factor = factor, a
        terms = []
        for x in a.cut(ports[0] - 1):
            for y in factor.cut(ports[1] - 1):
                ends = [p * q for p in (x.low, x.high) for q in (y.low, y.high)]
                product = self.register(x.value * y.value, min(ends), max(ends), stage, "product")
                terms.append(product.scaled(x.shift + y.shift, x.negative != y.negative))
        return terms

    def _multiply_in_logic(self, a: Term, factor: Term) -> list[Term]:
        """Each two bits of the factor pick a multiple of `a`; a signed factor's last pick 0, 1, -2
        or -1. Synthesis merges the copies of 3a and -a that several factors make.
        """
        stage, width = a.stage + 1, -(-len(factor.value) // 2) * 2
        once, digits = self.delay(a, stage).value, self.delay(factor, stage).extended(width)
        terms = []
        for shift in range(0, width, 2):
            if shift == width - 2 and factor.low < 0:
                minus = self.register(-a.value, -a.high, -a.low, a.stage, "minus").value
                choices, extremes = [0, once, minus.shift_left(1), minus], (-2, 1)
            else:
                thrice = a.value + a.value.shift_left(1)
                thrice = self.register(thrice, 3 * a.low, 3 * a.high, a.stage, "thrice").value
                choices, extremes = [0, once, once.shift_left(1), thrice], (0, 3)
            ends = [n * end for n in extremes for end in (a.low, a.high)]
            picked = select(digits[shift : shift + 2], choices)
            partial = self.register(picked, min(ends), max(ends), stage, "partial")
            terms.append(
                partial.scaled(a.shift + factor.shift + shift, a.negative != factor.negative)
            )
        return terms

    def constants(
        self, table: np.ndarray, valid: Term, stage: int, storage: Storage, name: str
    ) -> list[Term]:
        """A term for each column of `table`, at `stage`. Each valid step takes the next row."""
        lows, highs = table.min(axis=0).tolist(), table.max(axis=0).tolist()
        spans = list(zip(lows, highs, strict=True))
        widths = column_widths(table).tolist()
        starts = np.cumsum([0, *widths]).tolist()
        word = Const(0, 1)
        if starts[-1]:
            bits = [table[:, [n]] >> np.arange(width) & 1 for n, width in enumerate(widths)]
            rows = np.packbits(np.hstack(bits).astype(np.uint8), axis=1, bitorder="little")
            words = [int.from_bytes(row.tobytes(), "little") for row in rows]
            asked = stage - rom_latency(storage)
            address = Counter(self.m, len(table), self.strobe(valid, asked), f"{name}_row").value
            word = self.read(words, unsigned(starts[-1]), address, storage, name)
        return [
            Term.of(word[start:], *span, stage) for start, span in zip(starts, spans, strict=False)
        ]

    def read(
        self, words: Sequence[int], shape: Shape, address: Value, storage: Storage, name: str
    ) -> Value:
        """`words[address]`, `rom_latency(storage)` cycles later."""
        self.m.submodules[name] = rom = memory(shape, len(words), storage, words)
        port = rom.read_port()
        self.m.d.comb += port.addr.eq(address)
        if rom_latency(storage) == 1:
            return port.data
        word = Signal(shape, name=f"{name}_word", reset_less=True)
        self.m.d.sync += word.eq(port.data)
        return word


def rom_latency(storage: Storage) -> int:
    """A block RAM's output is slow, so it gets a register of its own."""
    return 2 if storage == "block" else 1
