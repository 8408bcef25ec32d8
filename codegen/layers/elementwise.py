"""Layers that work element by element."""

from dataclasses import dataclass

import numpy as np

from .base import Edge, Layer, Reference, exact_float
from .requant import Requant


@dataclass(frozen=True, eq=False)
class Affine(Layer):
    """`requant(*inputs)`: a rescaling of one input, or the sum of several.

    An input whose height, width or channel count is 1 is broadcast.
    """

    requant: Requant

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return self.requant.reference([edge.magnitude for edge in inputs], output)


@dataclass(frozen=True, eq=False)
class Multiply(Layer):
    """`requant((a - a's zero point) × (b - b's zero point))`, broadcast as in `Affine`."""

    requant: Requant

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        first, second = inputs
        reach = 1 << first.bits + second.bits
        dtype = exact_float(reach)
        requantize = self.requant.reference([reach], output)
        return lambda a, b: requantize(
            np.multiply(a - first.zero_point, b - second.zero_point, dtype=dtype)
        )


@dataclass(frozen=True, eq=False)
class Lookup(Layer):
    """Any function of one code: `table[channel, code - the input's lowest code]`."""

    table: np.ndarray  # [1 or channels, 2 ** input bits]

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        (source,) = inputs
        entries = self.table.astype(exact_float(output.magnitude))
        starts = np.arange(len(self.table)) * self.table.shape[1] - source.low
        return lambda batch: entries.take(batch.astype(np.intp) + starts)
