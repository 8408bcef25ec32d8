"""Requantization, the one place where a value is rounded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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

        def spread(array: np.ndarray) -> np.ndarray:
            # A whole image of constants gives NumPy long inner loops.
            scaled = np.ldexp(array.astype(dtype), -self.shift)
            return np.ascontiguousarray(np.broadcast_to(scaled, output.shape))

        factors, offset = [spread(m) for m in self.multipliers], spread(self.offset)

        def requantize(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
            total = np.multiply(first, factors[0], dtype=dtype)
            for operand, factor in zip(others, factors[1:], strict=True):
                total += np.multiply(operand, factor, dtype=dtype)
            total += offset
            np.rint(total, out=total)
            if self.zero_point:
                total += self.zero_point
            np.clip(total, self.low, self.high, out=total)
            return total.astype(exact_float(output.magnitude), copy=False)

        return requantize

    def _in_python_integers(self, *operands: np.ndarray) -> np.ndarray:
        total = self.offset.astype(object)
        for operand, multiplier in zip(operands, self.multipliers, strict=True):
            total = total + operand.astype(np.int64).astype(object) * multiplier.astype(object)
        if self.shift:
            odd = (total >> self.shift) & 1
            total = (total + (1 << self.shift - 1) - 1 + odd) >> self.shift
        return np.clip(total + self.zero_point, self.low, self.high).astype(np.float64)
