"""Convolutions and dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Const

from ..circuit.chain import Chain, Target
from .base import Edge, Layer, Reference, exact_float, pixels, planes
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
        matrices = self.weights.reshape(self.groups, per_group, -1).astype(dtype)

        def convolve(batch: np.ndarray) -> np.ndarray:
            if self.geometry.covers(*source.shape[:2]):
                taps = batch.transpose(1, 2, 3, 0)
            else:
                views = [planes(v) for v in self.geometry.views(batch, source.zero_point)]
                taps = views[0] if len(views) == 1 else np.array(views)
            grouped = taps.reshape(-1, self.groups, fan_in, len(batch) * output.pixels)
            columns = grouped.swapaxes(0, 1).reshape(self.groups, -1, grouped.shape[3])
            return requantize(pixels((matrices @ columns).reshape(outputs, -1, *output.shape[:2])))

        return convolve

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        start, weights = Chain(source.stream(target)), self.weights.astype(np.int64)
        shared = {"geometry": self.geometry, "groups": self.groups, "target": target}
        yield from ConvCircuits(
            weights, requant=self.requant, source=source, output=output, start=start, **shared
        ).all()

        # Channels with no weight remain where another branch needs them. Folding around them
        # saves their share of the multipliers, at the price of rewiring.
        at_zero = self.requant.reference([0], output)(np.zeros((1, *output.shape)))[0]
        constant = ~weights.any(axis=(1, 2, 3)) & (at_zero == at_zero[0, 0]).all(axis=(0, 1))
        rows, columns = np.flatnonzero(~constant), np.flatnonzero(weights.any(axis=(0, 1, 2)))
        fewer_rows, fewer_columns = len(rows) < output.channels, len(columns) < source.channels
        if self.groups > 1 or not len(columns) or not (fewer_rows or fewer_columns):
            return
        picks = [
            Const(int(code)) if is_constant else int(np.searchsorted(rows, channel))
            for channel, (is_constant, code) in enumerate(zip(constant, at_zero[0, 0], strict=True))
        ]
        compact = ConvCircuits(
            weights[rows][..., columns],
            requant=self.requant.part(rows, output),
            source=source.part(columns),
            output=output.part(rows),
            start=start.rewired(columns.tolist()) if fewer_columns else start,
            **shared,
        )
        yield from (chain.rewired(picks) if fewer_rows else chain for chain in compact.all())
