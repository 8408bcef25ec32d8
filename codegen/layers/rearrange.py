"""Layers that move codes without changing them."""

from dataclasses import dataclass

import numpy as np

from .base import Edge, Layer, Reference


@dataclass(frozen=True, eq=False)
class Concat(Layer):
    """Joins its inputs' channels. They share the output's width, sign and zero point."""

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda *batches: np.concatenate(batches, axis=3)


@dataclass(frozen=True, eq=False)
class Select(Layer):
    """Output channel c is input channel `channels[c]`."""

    channels: np.ndarray

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda batch: batch.take(self.channels, axis=3)


@dataclass(frozen=True, eq=False)
class Reshape(Layer):
    """The same codes in the same NHWC order, in the output edge's shape."""

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda batch: batch.reshape(-1, *output.shape)
