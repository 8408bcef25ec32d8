"""Requantization, the one place where a value is rounded."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...hdl.datapath import Ports, multiplier_count, signed_bits, signed_digits
from ...hdl.engine import Span, Unit
from ...hdl.requantize import Method, Requantizer
from ..circuit.chain import Chain, Target
from ..circuit.parts import Family, Parts, adders, counter
from ..circuit.stage import Stream
from .base import Edge, Reference, exact_float


@dataclass(frozen=True, eq=False)
class Requant:
    """`clip(round_half_even((Σ xᵢ × multipliers[i] + offset) / 2**shift) + zero_point, low, high)`

    The xᵢ are raw codes or sums of them, so `offset` carries the bias and the inputs' zero points.
    Arrays are integers that broadcast to the output: `[C]`, or `[H, W, C]` where position matters.
    """

    multipliers: tuple[np.ndarray, ...]
    offset: np.ndarray
    shift: int
    zero_point: int
    low: int
    high: int

    def reference(self, magnitudes: Sequence[np.ndarray | int], output: Edge) -> Reference:
        """The function of the xᵢ, each of which stays within ± its magnitude."""
        peak = np.abs(self.offset).astype(np.float64)
        any_bits = np.asarray(self.offset, np.int64)
        for multiplier, magnitude in zip(self.multipliers, magnitudes, strict=True):
            peak = peak + np.abs(multiplier) * np.asarray(magnitude, np.float64)
            any_bits = any_bits | multiplier
        # Zero bits below all of a channel's constants cost a float no precision.
        significant = float((peak / np.maximum(any_bits & -any_bits, 1)).max())
        if significant >= 2**53:
            return self._in_python_integers
        dtype = exact_float(max(significant, output.magnitude))

        offset, *factors = (
            np.ldexp(np.asarray(array, dtype), -self.shift)
            for array in (self.offset, *self.multipliers)
        )
        low, high = dtype(self.low), dtype(self.high)

        def requantize(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
            total = np.multiply(first, factors[0], dtype=dtype)
            for operand, factor in zip(others, factors[1:], strict=True):
                total = total + np.multiply(operand, factor, dtype=dtype)
            total += offset
            np.rint(total, out=total)
            if self.zero_point:
                total += self.zero_point
            total.clip(low, high, out=total)
            return total.astype(exact_float(output.magnitude), copy=False)

        return requantize

    def part(self, channels: np.ndarray, output: Edge) -> "Requant":
        """The rule for some of the output's channels."""
        offset, *multipliers = (
            np.broadcast_to(array, (*np.shape(array)[:-1], output.channels))[..., channels]
            for array in (self.offset, *self.multipliers)
        )
        return replace(self, multipliers=tuple(multipliers), offset=offset)

    def plus(self, constant: np.ndarray) -> "Requant":
        """The same rule for a first operand that arrives `constant` too small."""
        return replace(self, offset=self.offset + self.multipliers[0].astype(np.int64) * constant)

    def units(
        self, stream: Stream, bits: int, output: Edge, target: Target
    ) -> Iterator[tuple[Requantizer, Parts]]:
        """Ways to requantize operands of `bits` signed bits, each of which arrives as `stream`."""
        arrays = (*self.multipliers, self.offset)
        shape = (
            output.shape
            if any(math.prod(np.shape(array)[:-1]) > 1 for array in arrays)
            else (1, 1, output.channels)
        )
        table = np.stack([np.broadcast_to(array, shape) for array in arrays]).astype(np.int64)
        table = stream.tile(table.reshape(len(arrays), -1, output.channels))
        rounding = self.shift, self.zero_point, self.low, self.high
        for ports in target.multipliers:
            unit = Requantizer(table[:-1], table[-1], *rounding, output.element, bits, ports)
            parts = _parts(unit, target.family)
            yield unit, parts
            if not parts.dsp:
                return

    def after(
        self,
        chain: Chain,
        unit: Unit,
        parts: Parts,
        spans: Sequence[Span],
        result: Span,
        output: Edge,
        target: Target,
        role: str,
    ) -> Iterator[Chain]:
        """Ways to requantize what `unit` makes of the chain, whose values lie in `result`.

        Where the unit gives its results in bursts, an engine of fewer lanes can follow it.
        """
        size, bits = (output.pixels, output.channels), signed_bits(*result)
        alone = chain.through([unit], parts, spans, *size, role)
        for requantizer, more in self.units(alone.stream, bits, output, target):
            yield chain.through([unit, requantizer], parts + more, spans, *size, role)
        lanes = output.stream(target).lanes
        if lanes < alone.stream.lanes:
            narrow = alone.to(lanes)
            for requantizer, more in self.units(narrow.stream, bits, output, target):
                yield narrow.through([requantizer], more, [result] * lanes, *size, "requantize")

    def _in_python_integers(self, *operands: np.ndarray) -> np.ndarray:
        total = self.offset.astype(object)
        for operand, multiplier in zip(operands, self.multipliers, strict=True):
            total = total + operand.astype(np.int64).astype(object) * multiplier.astype(object)
        if self.shift:
            odd = (total >> self.shift) & 1
            total = (total + (1 << self.shift - 1) - 1 + odd) >> self.shift
        return np.clip(total + self.zero_point, self.low, self.high).astype(np.float64)


def product_parts(bits: int, factor_bits: int, ports: Ports) -> Parts:
    """A multiplier of signed operands, and the adders that take its terms into a sum."""
    if ports is None:
        partial_bits = -(-factor_bits // 2) * (bits + 1)
        return Parts(mux=2 * partial_bits, ff=partial_bits) + adders(partial_bits + factor_bits)
    count = multiplier_count(bits, factor_bits, ports)
    width = bits + factor_bits
    return Parts(dsp=count, ff=width) + adders(width + (count - 1) * min(bits, factor_bits))


def _parts(unit: Requantizer, family: Family) -> Parts:
    beats, lanes = unit.offset.shape
    bits, width = unit.operand_bits, unit.element.width
    parts = counter(beats) + Parts(control=width + unit.shift / 4, ff=width) * lanes
    varying_bits = lanes * signed_bits(int(unit.offset.min()), int(unit.offset.max()))
    for scaling in (scaling for lane in unit.scalings for scaling in lane):
        varying_bits += 0 if scaling.values[0] == scaling.values[-1] else scaling.bits
        if scaling.method is Method.MULTIPLIER:
            parts += product_parts(bits, scaling.bits, unit.ports)
        elif scaling.method is Method.SHIFTER:
            wide = bits + scaling.bits - 2
            parts += Parts(mux=bits * (len(scaling.values) - 1), ff=wide) + adders(wide)
        else:
            parts += adders(bits * len(signed_digits(scaling.values[0])))
    # Those adders include one for the offset, but a constant takes just an inverter for each 1.
    fixed = (unit.offset == unit.offset[0]).all(axis=0)
    ones = np.bitwise_count(unit.offset[0, fixed].astype(np.uint64) % (1 << bits)) + 1
    parts += Parts(adder=int(ones.sum()) - bits * len(ones))
    return parts + family.rom(varying_bits, beats, "logic")
