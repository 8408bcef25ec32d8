"""Number formats, and how one is fitted to a tensor's range."""

import math
from dataclasses import dataclass

import numpy as np

from ...host.scaling import Shape
from ..layers import Edge
from ..model.steps import Clip, Grid

MAX_BITS = 16
LOGIT_BITS = 16

Range = tuple[np.ndarray, np.ndarray]  # the least and the greatest real value of each channel

# Rounding a scale to a power of two may cut this share off a range rather than double it.
_SLACK = 0.06


@dataclass(frozen=True, eq=False)
class Format:
    edge: Edge
    codes: tuple[int, int]  # the least and the greatest that can occur

    @staticmethod
    def holding(shape: Shape, scales: np.ndarray, zero_point: int, low: int, high: int) -> "Format":
        """The narrowest type that holds `low` to `high`, and the zero point for padding."""
        least, greatest = min(low, zero_point), max(high, zero_point)
        signed = least < 0
        bits = max(2, max(greatest, ~least).bit_length() + signed)
        spread = np.broadcast_to(scales, shape[2]).astype(np.float64)
        return Format(Edge(shape, bits, signed, zero_point, spread), (low, high))

    @property
    def dtype(self) -> np.dtype:
        """The smallest integer type of the same sign."""
        return np.min_scalar_type(self.edge.low if self.edge.signed else self.edge.high)

    def clipped(self, clip: Clip) -> "Format":
        """With the codes beyond `clip` taken out, in the channel that keeps the most."""
        low, high = np.rint(np.divide.outer([clip.low, clip.high], self.edge.scales))
        ends = np.array([low.min(), high.max()]) + self.edge.zero_point
        least, greatest = ends.clip(*self.codes).astype(int).tolist()
        return Format(self.edge, (least, greatest))

    def as_logits(self) -> "Format":
        """The same values, signed and with no zero point."""
        low, high = (code - self.edge.zero_point for code in self.codes)
        bits = max(LOGIT_BITS, max(high, ~low).bit_length() + 1)
        return Format(Edge(self.edge.shape, bits, True, 0, self.edge.scales), (low, high))


def given(shape: Shape, grid: Grid, clip: Clip) -> Format:
    """The format that a quantized model states."""
    whole = Format.holding(shape, grid.scale, grid.zero_point, grid.low, grid.high)
    return Format.holding(shape, grid.scale, grid.zero_point, *whole.clipped(clip).codes)


def covering(shape: Shape, bounds: Range, unit: float | None, exact: bool, bits: int) -> Format:
    """One scale, `unit` × a power of two, at which nothing within `bounds` saturates.

    If `exact`, every value is a multiple of `unit`, so nothing finer is needed.
    """
    low, high = min(float(bounds[0].min()), 0.0), max(float(bounds[1].max()), 0.0)
    scale = max(-low, high, 1e-30) / (2 ** (bits - (low < 0)) - 1)
    if unit:
        scale = max(unit * 2.0 ** math.ceil(math.log2(scale / unit)), unit if exact else 0.0)
    return Format.holding(shape, np.array(scale), 0, round(low / scale), round(high / scale))


def code_range(extent: Range, bits: int) -> tuple[int, int, int]:
    """The zero point and the end codes that waste the fewest codes over all channels."""
    levels = 2**bits
    if not (extent[0] < 0).any():
        return 0, 0, levels - 1
    candidates = np.unique(np.linspace(1, levels - 2, 255).round().astype(int))
    spans = np.maximum(extent[1] - extent[0], 1e-30)

    def waste(zero_point: int) -> float:
        return float(np.square(steps(extent, zero_point, 0, levels - 1) / spans).sum())

    best = min(candidates.tolist(), key=waste)
    if waste(levels // 2) < 1.3 * waste(best):
        return 0, -levels // 2, levels // 2 - 1
    return best, 0, levels - 1


def steps(extent: Range, zero_point: int, low: int, high: int) -> np.ndarray:
    """Each channel's finest scale that reaches both ends of `extent`."""
    return np.maximum(-extent[0] / max(zero_point - low, 1), extent[1] / (high - zero_point))


def snap(wanted: np.ndarray, base: np.ndarray) -> np.ndarray:
    """The least `base` × a power of two that is about `wanted` or more."""
    return base * np.exp2(np.ceil(np.log2(wanted * (1 - _SLACK) / base)))


def best_base(wanted: np.ndarray) -> np.ndarray:
    """For tensors `[T, C]` whose scales must differ by powers of two, the base that loses least."""
    losses = [np.square(snap(wanted, base) / wanted).sum(axis=0) for base in wanted]
    return np.take_along_axis(wanted, np.argmin(losses, axis=0)[np.newaxis], axis=0)[0]
