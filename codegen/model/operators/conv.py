"""Convolutions and dense layers."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ... import layers
from ...layers import Geometry
from ...quantize.fixed_point import Term, bounds
from ...quantize.rounding import round_weights
from ...quantize.site import Site, Value
from ..network import Operator

_SAMPLE_ROWS = 1 << 13  # windows from which input correlations are estimated


@dataclass(frozen=True, eq=False)
class Conv(Operator):
    """A convolution; its bias is in the node's `Finish`. A dense layer's kernel is the image."""

    weights: np.ndarray  # [outputs, kernel rows, kernel columns, inputs / groups]
    geometry: Geometry = field(default_factory=Geometry)
    groups: int = 1
    steps: np.ndarray | None = None  # if the model quantized the weights: each output's scale

    @property
    def weight_count(self) -> int:
        return self.weights.size

    @property
    def has_float_weights(self) -> bool:
        return self.steps is None

    @property
    def wants_one_scale(self) -> bool:
        return self.steps is not None and self.weights.shape[3] > 1

    def run(self, *batches: np.ndarray) -> np.ndarray:
        (batch,) = batches
        weights = self.weights.astype(batch.dtype)
        if self.groups > 1 and weights.shape[3] == 1:
            views = self.geometry.views(batch.repeat(len(weights) // self.groups, axis=3), 0)
            taps = weights.reshape(len(weights), -1).T
            return np.asarray(sum(view * tap for view, tap in zip(views, taps, strict=True)))
        sums = self._windows(batch, 0) @ self._grouped(weights).transpose(0, 2, 1)
        size = self.geometry.output_size(*batch.shape[1:3])
        return sums.transpose(1, 0, 2).reshape(len(batch), *size, len(weights))

    def per_weight(self, values: np.ndarray) -> np.ndarray:
        """A value for each input channel, laid out to broadcast against the weights."""
        outputs, _, _, fan_in = self.weights.shape
        grouped = np.broadcast_to(values, self.groups * fan_in).reshape(self.groups, 1, 1, fan_in)
        return grouped.repeat(outputs // self.groups, axis=0)

    def lower(self, site: Site) -> Value:
        scales = self.per_weight(site.inputs[0].edge.scales)
        if self.steps is not None and (scales == scales[..., :1]).all():
            codes = np.rint(self.weights / _per_output(self.steps)).astype(np.int64)
            term = _sum_term(codes, self.steps * scales[:, 0, 0, 0], site.inputs[0])
            rounding, output = site.requantize([term])
            return site.emit(layers.Conv(codes, self.geometry, self.groups, rounding), output)
        # Input scales and the gain go into the weights, which are then rounded once.
        return self._quantize(
            site, self.weights * scales * _per_output(site.node.finish.scale.gain)
        )

    def _quantize(self, site: Site, weights: np.ndarray) -> Value:
        (source,) = site.inputs
        bits = site.policy.precision.weight_bits if site.statistics else 14
        limit = 2 ** (bits - 1) - 1
        finest = np.abs(weights).max(axis=(1, 2, 3)) / limit
        bias = site.node.finish.scale.bias
        output = site.choose(bounds([_sum_term(weights, np.ones(()), source)], bias), finest=finest)

        # Each sum's unit is the output's scale over a power of two, so requantizing is a shift.
        shifts = np.floor(np.log2(output.edge.scales / np.maximum(finest, 1e-300)) + 0.02)
        live = shifts < 20  # at a greater shift, all of a channel's weights hardly move its output
        shifts = np.minimum(shifts, np.ceil(np.median(shifts[live])) if live.any() else 0)
        units = output.edge.scales / np.exp2(shifts)
        exact = weights / _per_output(units)

        if source.samples is None or site.statistics is None:
            codes = np.rint(exact).clip(-limit, limit).astype(np.int64)
        else:
            zero = source.edge.zero_point
            step = max(1, len(source.samples) * output.edge.pixels // _SAMPLE_ROWS)
            step = min(step, max(1, len(source.samples) // 32))
            windows = self._windows(source.samples[::step], zero)
            windows = windows[:, :: max(1, windows.shape[1] // _SAMPLE_ROWS) | 1].astype(np.float32)
            codes = round_weights(self._grouped(exact), windows, limit).reshape(weights.shape)
            # Bias correction: the mean of each channel is made that of the float model.
            mean_image = source.samples.mean(axis=0, keepdims=True) - zero
            mean_sum = replace(self, weights=codes).run(mean_image).mean(axis=(0, 1, 2))
            bias = np.rint(site.statistics.mean / units - mean_sum) * units
        term = replace(_sum_term(codes, units, source), unit=units)
        rounding = site.rounding([term], bias, output)
        return site.emit(layers.Conv(codes, self.geometry, self.groups, rounding), output)

    def _grouped(self, weights: np.ndarray) -> np.ndarray:
        return weights.reshape(self.groups, len(weights) // self.groups, -1)

    def _windows(self, batch: np.ndarray, fill: int) -> np.ndarray:
        """`[groups, windows, taps × inputs]`"""
        if not self.geometry.covers(*batch.shape[1:3]):
            views = self.geometry.views(batch, fill)
            batch = views[0] if len(views) == 1 else np.stack(views, axis=3)
        taps, fan_in = math.prod(self.geometry.kernel), self.weights.shape[3]
        grouped = batch.reshape(-1, taps, self.groups, fan_in)
        return grouped.transpose(2, 0, 1, 3).reshape(self.groups, len(grouped), -1)


def _per_output(values: np.ndarray) -> np.ndarray:
    return np.reshape(values, (-1, 1, 1, 1))


def _sum_term(weights: np.ndarray, units: np.ndarray, source: Value) -> Term:
    """`Σ weight × code`. A channel with no weights gets no unit, so it widens no multiplier."""
    x = source.term
    up, down = (part(weights, 0).sum(axis=(1, 2, 3)) for part in (np.maximum, np.minimum))
    low, high = up * x.low + down * x.high, up * x.high + down * x.low
    return Term(units * (up > down), (up + down) * x.zero, low, high)
