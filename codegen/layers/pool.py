"""Pooling, over windows or over the whole image."""

import functools
import math
from dataclasses import dataclass

import numpy as np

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
