"""Convolutions and dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..circuit.chain import Chain, Target
from .base import Edge, Layer, Reference, exact_float
from .folding import ConvCircuits
from .geometry import Geometry
from .requant import Requant


@dataclass(frozen=True, eq=False)
class Conv(Layer):
    """`requant(Σ weight × code)`, padded with the input's zero point.

    A dense layer is a convolution whose kernel is the whole image.
    """

    weights: np.ndarray  # [outputs, kernel rows, kernel columns, inputs / groups]
    geometry: Geometry
    groups: int
    requant: Requant

    def macs(self, output: Edge) -> int:
        return output.pixels * self.weights.size

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        (source,) = inputs
        reach = np.abs(self.weights.astype(np.int64)).sum(axis=(1, 2, 3)) * source.magnitude
        dtype = exact_float(reach.max())
        requantize = self.requant.reference([reach], output)
        outputs, _, _, fan_in = self.weights.shape
        per_group = outputs // self.groups
        # [groups, taps × inputs, outputs]
        matrices = self.weights.reshape(self.groups, per_group, -1).transpose(0, 2, 1).astype(dtype)

        def depthwise(batch: np.ndarray) -> np.ndarray:
            views = self.geometry.views(np.repeat(batch, per_group, axis=3), source.zero_point)
            taps = matrices.transpose(1, 0, 2).reshape(-1, outputs)
            return requantize(sum(view * tap for view, tap in zip(views, taps, strict=True)))

        def dense(batch: np.ndarray) -> np.ndarray:
            if self.geometry.covers(*source.shape[:2]):
                windows = batch
            else:
                views = self.geometry.views(batch, source.zero_point)
                windows = views[0] if len(views) == 1 else np.stack(views, axis=3)
            grouped = windows.reshape(len(batch) * output.pixels, -1, self.groups, fan_in)
            rows = grouped.transpose(2, 0, 1, 3).reshape(self.groups, len(grouped), -1)
            return requantize((rows @ matrices).transpose(1, 0, 2).reshape(-1, *output.shape))

        return depthwise if fan_in == 1 and self.groups > 1 else dense

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        weights = self.weights.astype(np.int64)
        site = ConvCircuits(
            weights, self.geometry, self.groups, self.requant, inputs[0], output, target
        )
        return site.all()
