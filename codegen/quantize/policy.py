"""The choice of each tensor's format from calibration data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..model.network import Network, Node, Scaling
from . import formats
from .formats import Format, Range
from .statistics import Statistics

_BITS, _WIDE_BITS = 8, 12
_LOGIT_HEADROOM = 4
_TIED_SPREAD = 8  # how far apart one channel's scales may lie along a residual chain


@dataclass(frozen=True)
class Precision:
    """A tensor gets more than 8 bits if its own rounding would leave it under `floor` dB."""

    floor: float
    weight_bits: int


class Policy:
    """Gives each channel its own scale where that is free, and ties those that meet in a sum."""

    def __init__(
        self, network: Network, statistics: Mapping[str, Statistics], precision: Precision
    ) -> None:
        self.network, self.statistics, self.precision = network, statistics, precision
        self.logits = {network.nodes[-1].name}
        self._one_scale = set(self.logits)
        self._ties = DisjointSet(network.by_name)
        self._bases: dict[str, np.ndarray] = {}
        self._wanted: dict[str, np.ndarray] = {}
        for node in reversed(network.nodes):
            scaling = node.operator.scaling
            is_tied = scaling is Scaling.TIED and node.name not in self.logits
            passes_on = (scaling is Scaling.KEPT or is_tied) and node.name in self._one_scale
            if node.operator.wants_one_scale or passes_on:
                self._one_scale.update(node.inputs)
            if scaling is Scaling.KEPT and node.name in self.logits:
                self.logits.update(name for name in node.inputs if len(network.readers[name]) == 1)
            if _ties_inputs(node):
                for name in node.inputs:
                    if network.by_name[name].shape[2] == node.shape[2]:
                        self._ties.merge(node.name, name)

    def settle(self, node: Node, scales: np.ndarray) -> None:
        """Note a node's scales: the first of a residual chain sets the base for the rest."""
        self._bases.setdefault(self._ties[node.name], scales)

    def choose(
        self, node: Node, unit: np.ndarray | None, finest: np.ndarray | float, one_scale: bool
    ) -> Format:
        """A format with scales of `finest` or more, and `unit` × a power of two if possible."""
        clip = node.finish.clip
        extent, (zero_point, low, high) = self._layout(node)
        wanted = np.maximum(formats.steps(extent, zero_point, low, high), finest)
        wanted = np.maximum(wanted, (wanted.max() or 1.0) * 2**-24)
        base = unit
        if node.name not in self.logits and self._ties.subset_size(node.name) > 1:
            chain = self._chain(node)
            wanted = np.maximum(wanted, chain.max(axis=0) / _TIED_SPREAD)
            if base is None:
                base = self._bases.get(self._ties[node.name])
            if base is None:
                shared = one_scale or node.name in self._one_scale
                base = formats.best_base(chain.max(axis=1, keepdims=True) if shared else chain)

        # One pair of end codes serves all channels. It gives a bound other than 0 only if the
        # scale is shared, or if no channel's codes reach past that bound.
        capped = (
            clip.low == 0 < clip.high < math.inf and not zero_point and node.name not in self.logits
        )
        odd_clip = not capped and not clip.is_scale_free
        if one_scale or odd_clip or node.name in self._one_scale:
            wanted = wanted.max(keepdims=True)
            base = base.max(keepdims=True) if base is not None and np.ptp(base) == 0 else None
        scales = wanted if base is None else formats.snap(wanted, base)
        if capped:
            scales = np.minimum(scales, clip.high / high)
        return Format.holding(node.shape, scales, zero_point, low, high).clipped(clip)

    def _layout(self, node: Node) -> tuple[Range, tuple[int, int, int]]:
        """The range to cover, then the zero point and the end codes."""
        seen, clip = self.statistics[node.name], node.finish.clip
        if node.name in self.logits:
            peak = _LOGIT_HEADROOM * np.abs(clip(np.array([seen.lows, seen.highs]))).max()
            top = 2 ** (formats.LOGIT_BITS - 1)
            return (np.array([-peak]), np.array([peak])), (0, -top, top - 1)
        low, high = seen.extent(clip, _BITS)
        spans = np.maximum(high, 0) - np.minimum(low, 0)
        if node.name in self._one_scale:
            spans = np.full_like(spans, spans.max())
        varying = (seen.variance > 0) & (spans > 0)
        bits = _BITS
        if varying.any():
            ratio = 12 * np.mean(seen.variance[varying] * (2**_BITS / spans[varying]) ** 2)
            lacking = (self.precision.floor - 10 * math.log10(ratio)) / 6.02
            bits += math.ceil(min(max(lacking, 0), _WIDE_BITS - _BITS))
        extent = seen.extent(clip, bits)
        if node.name in self._one_scale:
            extent = extent[0].min(keepdims=True), extent[1].max(keepdims=True)
        return extent, formats.code_range(extent, bits)

    def _chain(self, node: Node) -> np.ndarray:
        """The scales `[T, C]` that the tensors tied to `node` would like."""
        root = self._ties[node.name]
        if root not in self._wanted:
            members = [self.network.by_name[name] for name in sorted(self._ties.subset(root))]
            layouts = [self._layout(member) for member in members]
            steps = (formats.steps(extent, *codes) for extent, codes in layouts)
            wanted = np.array([np.broadcast_to(step, node.shape[2]) for step in steps])
            floor = np.maximum(wanted.max(axis=0) / _TIED_SPREAD, (wanted.max() or 1.0) * 2**-24)
            self._wanted[root] = np.maximum(wanted, floor)
        return self._wanted[root]


def _ties_inputs(node: Node) -> bool:
    if node.operator.scaling is Scaling.TIED:
        return bool((np.abs(node.finish.scale.gain) == 1).all())
    every_channel = np.arange(node.shape[2])
    return node.operator.scaling is Scaling.KEPT and node.operator.keep(every_channel) is not None
