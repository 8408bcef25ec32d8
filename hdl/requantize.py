"""Requantization: scale, add an offset, round half to even and saturate."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Shape
from amaranth.lib.data import ArrayLayout

from .datapath import Datapath, Ports, Term, levels, product_terms, signed_bits, signed_digits
from .engine import Step, Unit
from .stream import select


class Method(Enum):
    WIRES = auto()  # a constant, as a few shifted copies of the operand
    SHIFTER = auto()  # powers of two of one sign, picked by a mux
    MULTIPLIER = auto()


@dataclass(frozen=True)
class Scaling:
    """How one lane applies its column of multipliers, which are `values × 2**shift`."""

    method: Method
    values: tuple[int, ...]  # the distinct ones, ascending
    shift: int

    @staticmethod
    def of(column: list[int], ports: Ports) -> "Scaling":
        distinct = sorted(set(column))
        shift = min(((n & -n).bit_length() - 1 for n in distinct if n), default=0)
        values = tuple(n >> shift for n in distinct)
        if len(values) == 1:
            cheap = ports is None or len(signed_digits(values[0])) <= 2
            return Scaling(Method.WIRES if cheap else Method.MULTIPLIER, values, shift)
        powers = all(n.bit_count() <= 1 for n in values) and values[0] * values[-1] >= 0
        return Scaling(Method.SHIFTER if powers else Method.MULTIPLIER, values, shift)

    @property
    def bits(self) -> int:
        return signed_bits(self.values[0], self.values[-1])

    def terms(self, operand_bits: int, ports: Ports) -> int:
        """What the lane adds to the sum, as `levels` counts."""
        if self.method is Method.MULTIPLIER:
            return product_terms(operand_bits, self.bits, ports)
        return 2 if self.method is Method.SHIFTER else len(signed_digits(self.values[0]))


@dataclass(frozen=True, eq=False)
class Requantizer(Unit):
    """`clip(round_half_even((Σ xᵢ × multipliers[i] + offset) / 2**shift) + zero_point, low, high)`

    `multipliers` is [operand, beat, lane] and `offset` is [beat, lane]; the beats repeat. The input
    has all lanes of one operand, then the next, each of up to `operand_bits` as a signed number.
    A beat a cycle. Powers of two need no multiplier.
    """

    multipliers: np.ndarray
    offset: np.ndarray
    shift: int
    zero_point: int
    low: int
    high: int
    element: Shape
    operand_bits: int
    ports: Ports = (27, 18)

    @property
    def outputs(self) -> ArrayLayout:
        return ArrayLayout(self.element, self.offset.shape[1])

    @cached_property
    def scalings(self) -> list[list[Scaling]]:
        """By lane, then operand."""
        lanes = self.multipliers.transpose(2, 0, 1).tolist()
        return [[Scaling.of(column, self.ports) for column in lane] for lane in lanes]

    @property
    def latency(self) -> int:
        terms = max(sum(s.terms(self.operand_bits, self.ports) for s in ss) for ss in self.scalings)
        return levels(terms + 1) + 1 + ((self.low, self.high) != self._limits)

    @property
    def _limits(self) -> tuple[int, int]:
        low = -(1 << self.element.width - 1) if self.element.signed else 0
        return low, low + (1 << self.element.width) - 1

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        stage, lanes = inputs[0].stage, self.offset.shape[1]
        # Adding a half and dropping bits rounds ties up; a hair less rounds them down.
        # Either way the zero point's parity leaves just the last bit to correct.
        half = (1 << self.shift - 1) - (self.zero_point & 1) if self.shift else 0
        columns = list(self.offset.T.astype(np.int64) + half + (self.zero_point << self.shift))
        for lane, scalings in enumerate(self.scalings):
            for operand, scaling in enumerate(scalings):
                column = self.multipliers[operand, :, lane].astype(np.int64) >> scaling.shift
                shifter = scaling.method is Method.SHIFTER
                columns.append(np.searchsorted(scaling.values, column) if shifter else column)
        table = path.constants(np.stack(columns, axis=1), step.valid, stage, "logic", "scales")

        factors, results = iter(table[lanes:]), []
        for lane, scalings in enumerate(self.scalings):
            terms = [table[lane]]
            for operand, scaling in zip(inputs[lane::lanes], scalings, strict=True):
                scaled = self._scale(path, operand, next(factors), scaling)
                terms += [term.scaled(scaling.shift) for term in scaled]
            results.append(self._round(path, path.total(terms)))
        return results

    def _scale(self, path: Datapath, x: Term, factor: Term, scaling: Scaling) -> list[Term]:
        if scaling.method is Method.MULTIPLIER:
            # A sum's own range is looser than `operand_bits`, on which the latency rests.
            return path.multiply(x.within(self.operand_bits), factor, self.ports)
        if scaling.method is Method.WIRES:
            return [x.scaled(*digit) for digit in signed_digits(scaling.values[0])]
        choices = [x.value.shift_left(n.bit_length() - 1) if n else 0 for n in scaling.values]
        largest = max(map(abs, scaling.values))
        span = min(x.low, 0) * largest, max(x.high, 0) * largest
        shifted = path.register(select(factor.value, choices), *span, x.stage, "shifted")
        return [shifted.scaled(x.shift, x.negative != (scaling.values[0] < 0))]

    def _round(self, path: Datapath, total: Term) -> Term:
        assert not total.negative and total.shift == 0  # the offset is neither
        width, (lowest, highest) = self.element.width, self._limits
        bits = total.extended(max(total.signed_bits, self.shift + width + 1))
        dropped, kept = bits[: self.shift], bits[self.shift : self.shift + width]
        if self.shift:
            last = kept[0] | dropped.all() if self.zero_point & 1 else kept[0] & dropped.any()
            kept = Cat(last, kept[1:])
        sign, excess = bits[-1], bits[self.shift + width - self.element.signed :]
        fits = ~excess.any() | excess.all() if self.element.signed else ~excess.any()
        limit = Mux(sign, Const(lowest, width), Const(highest, width))
        code = path.register(Mux(fits, kept, limit), lowest, highest, total.stage, "code")
        if (self.low, self.high) == (lowest, highest):
            return code
        value = code.value
        clipped = Mux(value < self.low, self.low, Mux(value > self.high, self.high, value))
        return path.register(clipped, lowest, highest, code.stage, "clipped")
