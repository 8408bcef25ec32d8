"""Pooling, over windows or over the whole image."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...hdl.engine import ring_storage
from ...hdl.pool import Pool
from ..circuit.chain import Chain, Target, few, lane_choices
from ..circuit.parts import Parts, adders
from .base import Edge, Layer, Reference, exact_float
from .geometry import Geometry
from .requant import Requant


@dataclass(frozen=True, eq=False)
class MaxPool(Layer):
    """The largest code in each window. Padding never wins."""

    geometry: Geometry

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        (source,) = inputs
        return lambda batch: functools.reduce(np.maximum, self.geometry.views(batch, source.low))

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        for chain, unit, parts in _pools(self.geometry, source, target, maximum=True):
            spans = [source.span] * chain.stream.lanes
            yield chain.through([unit], parts, spans, output.pixels, output.channels, "pool")


@dataclass(frozen=True, eq=False)
class SumPool(Layer):
    """`requant(Σ code)` over each window, padded with the zero point: an average, once scaled."""

    geometry: Geometry
    requant: Requant

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        (source,) = inputs
        reach = math.prod(self.geometry.kernel) * source.magnitude
        dtype = exact_float(reach)
        requantize = self.requant.reference([reach], output)
        if self.geometry.covers(*source.shape[:2]):
            return lambda batch: requantize(batch.sum(axis=(1, 2), keepdims=True, dtype=dtype))
        return lambda batch: requantize(
            sum(self.geometry.views(batch.astype(dtype, copy=False), source.zero_point))
        )

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        for chain, unit, parts in _pools(self.geometry, source, target, maximum=False):
            spans = [source.span] * chain.stream.lanes
            yield from self.requant.after(
                chain, unit, parts, spans, unit.result, output, target, "pool"
            )


def _pools(
    geometry: Geometry, source: Edge, target: Target, *, maximum: bool
) -> Iterator[tuple[Chain, Pool, Parts]]:
    start, taps = Chain(source.stream(target), engine="pool"), len(geometry.taps)
    if geometry.covers(*source.shape[:2]):
        stream = start.stream
        lanes, rounds = stream.lanes // stream.pixels, stream.beats // stream.groups
        unit = Pool(source.span, lanes, stream.pixels, maximum, stream.groups, rounds)
        yield start, unit, _parts(unit, target)
        return
    fill = source.low if maximum else source.zero_point
    for lanes in few(lane_choices(start.stream, source.shape[1])):
        for chain in geometry.windows(start.to(lanes), source, fill, target):
            pixels = chain.stream.pixels
            unit = Pool(source.span, min(lanes, source.channels), taps, maximum, pixels=pixels)
            yield chain, unit, _parts(unit, target)


def _parts(unit: Pool, target: Target) -> Parts:
    bits, lanes = unit.outputs.elem_shape.width, unit.outputs.length
    steps = (unit.operands - 1 + (unit.rounds > 1)) * lanes
    ring = target.family.delay_line(bits * lanes, unit.groups, ring_storage(unit.groups))
    return adders(bits * steps) + Parts(mux=2 * bits * steps * unit.maximum) + ring
