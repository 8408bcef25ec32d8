"""What the calibration data shows of each tensor, and the clipping rule."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...host.errors import InputError
from ...host.progress import counted
from ..model.network import Network
from ..model.steps import Clip
from .formats import Range

_CLIP_CANDIDATES = np.linspace(0.3, 1.0, 29)


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of one node's result. All but `variance` are taken before its clip."""

    lows: np.ndarray  # [images, C]
    highs: np.ndarray
    mean: np.ndarray  # [C]
    variance: np.ndarray
    pixels: int

    def extent(self, clip: Clip, bits: int) -> Range:
        """The range that each channel's codes should span."""
        below, above = (
            self._threshold(np.maximum(sign * clip(peaks), 0), bits)
            for sign, peaks in ((-1, self.lows), (1, self.highs))
        )
        # A channel that seldom passes its ReLU has shown little of its range.
        swing = self.highs.max(axis=0) - self.lows.min(axis=0)
        return clip(-below), clip(np.maximum(above, swing / 8))

    def _threshold(self, peaks: np.ndarray, bits: int) -> np.ndarray:
        """Where the squared error of clipping each image's peak balances that of rounding."""
        candidates = np.outer(_CLIP_CANDIDATES, peaks.max(axis=0))
        rounding = self.pixels * np.square(candidates / 2**bits) / 12
        clipping = [np.square(np.maximum(peaks - t, 0)).mean(axis=0) for t in candidates]
        # A peak has neighbours that are clipped with it, and their errors don't cancel.
        best = np.argmin(rounding + 4 * np.array(clipping), axis=0)
        unseen = 1 + 2 / math.sqrt(len(peaks))  # fewer images miss more of the tail
        return candidates[best, np.arange(peaks.shape[1])] * unseen


def measure(network: Network, images: np.ndarray) -> dict[str, Statistics]:
    """Run the float network on `images`, the model's own input values."""
    found: dict[str, list[tuple[np.ndarray, ...]]] = defaultdict(list)
    for chunk in counted("Calibrating", network.chunks(images)):
        for node, scaled, result in network.trace(chunk):
            # Rows first: NumPy is fastest along a long inner axis.
            lows, highs = scaled.min(axis=1).min(axis=1), scaled.max(axis=1).max(axis=1)
            if not (np.abs([lows, highs]) < 1e18).all():
                raise InputError(
                    f"Layer {node.name!r} overflows or gives NaN on the calibration data. "
                    "Check the weights, and --mean and --std."
                )
            moments = (x.mean(axis=1).mean(axis=1) for x in (scaled, result, np.square(result)))
            found[node.name].append((lows, highs, *moments))

    statistics = {}
    for node in network.nodes:
        columns = zip(*found.pop(node.name), strict=True)
        lows, highs, *moments = (np.concatenate(column, dtype=np.float64) for column in columns)
        mean, first, second = (moment.mean(axis=0) for moment in moments)
        variance = np.maximum(second - first**2, 0)
        statistics[node.name] = Statistics(lows, highs, mean, variance, math.prod(node.shape[:2]))
    return statistics
