"""Real scales as integer multipliers and a shift."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...host.errors import InputError
from ..layers import Requant
from ..model.steps import Grid
from .formats import Format, Range

_PORT_BITS = 16  # with its sign, such a multiplier fits the narrow port of any DSP
_FLOAT32_DIGITS = 24
_MAX_SHIFT = 40
_SUM_BITS = 58  # an int64 holds a few such terms


@dataclass(frozen=True, eq=False)
class Term:
    """An integer x that means `(x - zero) × unit`, where `low <= x - zero <= high`."""

    unit: np.ndarray
    zero: np.ndarray | int
    low: np.ndarray | int
    high: np.ndarray | int

    def times(self, gain: ArrayLike) -> "Term":
        return replace(self, unit=self.unit * gain)


def bounds(terms: Sequence[Term], bias: np.ndarray) -> Range:
    """The least and the greatest value that the sum can take."""
    ends = [(term.low * term.unit, term.high * term.unit) for term in terms]
    return bias + sum(np.minimum(*e) for e in ends), bias + sum(np.maximum(*e) for e in ends)


def requant(
    terms: Sequence[Term], bias: np.ndarray, output: Format, grid: Grid | None = None
) -> Requant:
    """The rounding of `Σ terms + bias` to `output`, with the fewest bits that lose nothing.

    `grid` is the model's own rounding, if this is one.
    """
    scales, ties_to_odd = output.edge.scales, bool(grid and grid.ties_to_odd)
    factors = [term.unit / scales for term in terms]
    largest = max(float(np.abs(factor).max()) for factor in factors) or 1.0
    # A bias past the reach of the terms saturates the output whatever its size.
    low, high = bounds(terms, np.zeros(()))
    reach = np.maximum(-low, high) / scales + 2**output.edge.bits
    real_offset = np.clip(bias / scales, -reach, reach) + ties_to_odd
    room = _SUM_BITS - math.log2(reach.max())
    if largest > 2**30 or room < 0:
        raise InputError("its input and output scales are too far apart; check the model's scales")

    span = max(int(np.max(t.high - t.low + np.abs(t.zero))) for t in terms).bit_length()
    narrow, wide = (math.log2((2**bits - 1) / largest) for bits in (_PORT_BITS, 2 * _PORT_BITS))
    if grid:
        # With fewer digits than the model's float32, a code in a thousand rounds the other way,
        # and each layer spreads that further. The reference's float64 must hold the products.
        wanted, digits = wide, max(min(_FLOAT32_DIGITS, 51 - span), _PORT_BITS)
    else:
        # One channel's large factor must not cost another more than a sixteenth of a code.
        wanted, digits = max(narrow, span + 3), _PORT_BITS
    shift = max(math.floor(min(wanted, wide, room, _MAX_SHIFT)), 0)
    # The low bits that each channel's constants leave at zero.
    sizes = [np.frexp(np.where(factor == 0, largest, factor))[1] for factor in factors]
    unused = np.clip(functools.reduce(np.minimum, sizes) + shift - digits, 0, shift)
    offset, *multipliers = (
        np.rint(np.ldexp(real, shift - unused)).astype(np.int64) << unused
        for real in (real_offset, *factors)
    )
    for term, multiplier in zip(terms, multipliers, strict=True):
        offset = offset - multiplier * term.zero

    used = functools.reduce(
        int.__or__, (int(np.bitwise_or.reduce(a, axis=None)) for a in (offset, *multipliers))
    )
    spare = min((used & -used).bit_length() - 1, shift) if used else shift

    def trim(array: np.ndarray) -> np.ndarray:
        shape = output.edge.shape if array.ndim > 1 else output.edge.channels
        return np.broadcast_to(array >> spare, shape).copy()

    zero_point = output.edge.zero_point - ties_to_odd
    return Requant(
        tuple(map(trim, multipliers)), trim(offset), shift - spare, zero_point, *output.codes
    )
