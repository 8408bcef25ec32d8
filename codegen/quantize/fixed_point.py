"""Real scales as integer multipliers and a shift."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...host.errors import InputError
from ..layers import Requant
from .formats import Format, Range

MULTIPLIER_BITS = 17  # signed, so that one fits the narrow port of any DSP
_MAX_SHIFT = 40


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
    terms: Sequence[Term], bias: np.ndarray, output: Format, ties_to_odd: bool = False
) -> Requant:
    """The rounding of `Σ terms + bias` to `output`, with the fewest bits that lose nothing."""
    scales = output.edge.scales
    factors = [term.unit / scales for term in terms]
    largest = max(float(np.abs(factor).max()) for factor in factors) or 1.0
    top = 2 ** (MULTIPLIER_BITS - 1) - 1
    shift = min(max(math.floor(math.log2(top / largest)), 0), _MAX_SHIFT)
    # A bias past the reach of the terms saturates the output whatever its size.
    low, high = bounds(terms, np.zeros(()))
    reach = np.maximum(-low, high) / scales + 2**output.edge.bits
    real_offset = np.clip(bias / scales, -reach, reach) + ties_to_odd
    if largest > 2**30 or np.abs(real_offset).max() * 2**shift > 2**61:
        raise InputError("its input and output scales are too far apart; check the model's scales")

    multipliers = [np.rint(np.ldexp(factor, shift)).astype(np.int64) for factor in factors]
    offset = np.rint(np.ldexp(real_offset, shift)).astype(np.int64)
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
