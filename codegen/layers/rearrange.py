"""Layers that move codes without changing them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..circuit.chain import Chain, Target, join, without_junk
from .base import Edge, Layer, Reference


@dataclass(frozen=True, eq=False)
class Concat(Layer):
    """Joins its inputs' channels. They share the output's width, sign and zero point."""

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda *batches: np.concatenate(batches, axis=3)

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        yield _rewire(inputs, np.arange(output.channels), output, target)


@dataclass(frozen=True, eq=False)
class Select(Layer):
    """Output channel c is input channel `channels[c]`."""

    channels: np.ndarray

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda batch: batch.take(self.channels, axis=3)

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        yield _rewire(inputs, self.channels, output, target)


@dataclass(frozen=True, eq=False)
class Reshape(Layer):
    """The same codes in the same NHWC order, in the output edge's shape."""

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return lambda batch: batch.reshape(-1, *output.shape)

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        before, after = inputs[0].stream(target), output.stream(target)
        dense = (
            Chain(before, engine="wires")
            .to(without_junk(before))
            .viewed_as(1, output.pixels * output.channels)
        )
        yield dense.to(without_junk(after)).viewed_as(output.pixels, output.channels)


def _rewire(inputs: tuple[Edge, ...], channels: np.ndarray, output: Edge, target: Target) -> Chain:
    """Whole pixels of every input, of whose joined channels the output takes `channels`."""
    pixels = output.stream(target).pixels
    chains = [Chain(edge.stream(target)).to(pixels * edge.channels) for edge in inputs]
    ends = np.cumsum([chain.stream.lanes for chain in chains])
    lanes = np.hstack(
        [part.reshape(pixels, -1) for part in np.split(np.arange(ends[-1]), ends[:-1])]
    )
    stream = replace(output.stream(target), lanes=pixels * output.channels)
    return replace(join(chains, lanes[:, channels].ravel().tolist(), stream), engine="wires")
