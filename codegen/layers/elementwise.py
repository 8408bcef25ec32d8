"""Layers that work element by element."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hdl.datapath import shape_of, signed_bits
from ...hdl.elementwise import Product, Table
from ...hdl.engine import Span
from ..circuit.chain import Chain, Target, join
from ..circuit.parts import adders, counter
from ..circuit.stage import Stream
from .base import Edge, Layer, Reference, exact_float
from .requant import Requant, product_parts


@dataclass(frozen=True, eq=False)
class Affine(Layer):
    """`requant(*inputs)`: a rescaling of one input, or the sum of several.

    An input whose height, width or channel count is 1 is broadcast.
    """

    requant: Requant

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        return self.requant.reference([edge.magnitude for edge in inputs], output)

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        chain, spans = side_by_side(inputs, output, target, "add" if len(inputs) > 1 else "scale")
        bits = max(signed_bits(*span) for span in spans)
        for unit, parts in self.requant.units(output.stream(target), bits, output, target):
            yield chain.through([unit], parts, spans, output.pixels, output.channels, "requantize")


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

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        chain, spans = side_by_side(inputs, output, target, "multiply")
        lanes, zero_points = len(spans) // 2, (inputs[0].zero_point, inputs[1].zero_point)
        bits = max(signed_bits(e.low - e.zero_point, e.high - e.zero_point) for e in inputs)
        result = -(1 << 2 * bits - 2), 1 << 2 * bits - 2
        for ports in target.multipliers:
            unit = Product(lanes, bits, zero_points, ports)
            parts = (product_parts(bits, bits, ports) + adders(bits)) * lanes
            yield from self.requant.after(
                chain, unit, parts, spans, result, output, target, "multiply"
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

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        stream = source.stream(target)
        if len(self.table) == 1:
            entries = np.broadcast_to(self.table, (1, stream.lanes, self.table.size))
        else:
            entries = stream.tile(self.table.T[:, None]).transpose(1, 2, 0)
        depth, spans = entries[:, 0].size, [source.span] * stream.lanes
        for storage in target.storages(depth, "logic"):
            unit = Table(entries, output.element, storage)
            parts = target.family.rom(output.bits, depth, storage) * stream.lanes
            parts += counter(len(entries))
            yield Chain(stream, engine="table").through(
                [unit], parts, spans, output.pixels, output.channels, "table"
            )


def side_by_side(
    inputs: tuple[Edge, ...], output: Edge, target: Target, engine: str
) -> tuple[Chain, list[Span]]:
    """A chain whose beats hold, for a beat of the output, the lanes of each input in turn."""
    stream = output.stream(target)
    spans = [edge.span for edge in inputs for _ in range(stream.lanes)]
    chains, picks = [], []
    for edge in inputs:
        chain = _broadcast(edge, output, target)
        if edge.channels == output.channels:
            chain, lanes = chain.to(stream.lanes), np.arange(stream.lanes)
        else:
            chain = chain.to(stream.pixels)
            chain = chain.repeat(stream.groups) if stream.groups > 1 else chain
            lanes = np.arange(stream.lanes) // output.channels
        picks += (lanes + sum(earlier.stream.lanes for earlier in chains)).tolist()
        chains.append(chain)
    element = shape_of(min(low for low, _ in spans), max(high for _, high in spans))
    joined = join(chains, picks, Stream(element, stream.beats, len(picks), len(picks)))
    return replace(joined, engine=engine), spans


def _broadcast(edge: Edge, output: Edge, target: Target) -> Chain:
    """A chain of `edge`, with its pixels repeated to the output's height and width."""
    chain = Chain(edge.stream(target))
    rows, columns = (
        out // size for out, size in zip(output.shape[:2], edge.shape[:2], strict=True)
    )
    if columns > 1 or (rows > 1 and edge.pixels == 1):
        # A beat's worth of copies at once keeps up with an output of several pixels a beat.
        abreast = output.stream(target).pixels
        return chain.to(edge.channels).repeat(rows * columns // abreast, abreast)
    return chain.to(edge.shape[1] * edge.channels).repeat(rows) if rows > 1 else chain
