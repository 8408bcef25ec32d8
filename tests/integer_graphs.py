"""Small integer graphs with seeded constants, and a way to run their pipelines."""

from dataclasses import replace

import numpy as np
from harness import drive

from shiftloom.codegen.graph import Graph, Node
from shiftloom.codegen.layers import (
    Affine,
    Concat,
    Conv,
    Edge,
    Geometry,
    Lookup,
    MaxPool,
    Multiply,
    Requant,
    Reshape,
    Select,
    Shift,
    SumPool,
)


class Builder:
    """Each method adds a layer and returns its name. `powers` picks shifts over multipliers."""

    def __init__(self, shape, seed=0, bits=8, signed=True, zero_point=0, powers=False):
        self.rng, self.nodes, self.powers = np.random.default_rng(seed), [], powers
        self.type = bits, signed, zero_point
        self.edges = {"x": self._edge(shape)}
        self.samples = {"x": self.images(9)[1:].astype(np.float32)}

    def graph(self):
        return Graph("x", self.edges["x"], tuple(self.nodes))

    def images(self, count):
        """Random codes, after one image of the highest."""
        edge = self.edges["x"]
        codes = self.rng.integers(edge.low, edge.high + 1, (count, *edge.shape))
        codes[0] = edge.high
        return codes

    def conv(self, x, outputs, kernel=(1, 1), groups=1, dead=(), **geometry):
        """`dead` lists the inputs and outputs that get no weight."""
        source, geometry = self.edges[x], Geometry(kernel, **geometry)
        weights = self.rng.integers(-127, 128, (outputs, *kernel, source.channels // groups))
        weights[list(dead)] = weights[..., list(dead)] = 0
        shape = *geometry.output_size(*source.shape[:2]), outputs
        requant = self._requant(outputs, 1)
        return self._add(Conv(weights, geometry, groups, requant), [x], shape)

    def dense(self, x, outputs):
        return self.conv(x, outputs, self.edges[x].shape[:2])

    def shift(self, x, stride=(1, 1), reach=1):
        height, width, channels = self.edges[x].shape
        layer = Shift(self.rng.integers(-reach, reach + 1, (channels, 2)), stride)
        return self._add(layer, [x], (-(-height // stride[0]), -(-width // stride[1]), channels))

    def pool(self, x, kernel, maximum, **geometry):
        source, geometry = self.edges[x], Geometry(kernel, **geometry)
        shape = *geometry.output_size(*source.shape[:2]), source.channels
        requant = self._requant(shape, 1)
        return self._add(MaxPool(geometry) if maximum else SumPool(geometry, requant), [x], shape)

    def add(self, *names):
        shape = np.broadcast_shapes(*(self.edges[name].shape for name in names))
        return self._add(Affine(self._requant(shape[2], len(names))), names, shape)

    def multiply(self, a, b):
        shape = np.broadcast_shapes(self.edges[a].shape, self.edges[b].shape)
        requant = self._requant(shape[2], 1)
        return self._add(Multiply(requant), [a, b], shape)

    def lookup(self, x, per_channel):
        edge = self.edges[x]
        size = edge.channels if per_channel else 1, 1 << edge.bits
        return self._add(Lookup(self.rng.integers(edge.low, edge.high + 1, size)), [x], edge.shape)

    def concat(self, *names):
        channels = sum(self.edges[name].channels for name in names)
        return self._add(Concat(), names, (*self.edges[names[0]].shape[:2], channels))

    def select(self, x, channels):
        return self._add(Select(np.array(channels)), [x], (*self.edges[x].shape[:2], len(channels)))

    def reshape(self, x, shape):
        return self._add(Reshape(), [x], shape)

    def _edge(self, shape):
        return Edge(tuple(shape), *self.type, np.full(shape[2], 0.05))

    def _requant(self, size, operands):
        if self.powers:
            multipliers = [1 << self.rng.integers(4, 7, size) for _ in range(operands)]
        else:
            signs = self.rng.choice([-1, 1, 1], size)
            multipliers = [signs * self.rng.integers(60, 128, size) for _ in range(operands)]
        return Requant(tuple(multipliers), np.zeros(size, int), 0, 0, -(1 << 40), 1 << 40)

    def _add(self, layer, inputs, shape):
        name, edge = f"{type(layer).__name__.lower()}{len(self.nodes)}", self._edge(shape)
        edges, samples = tuple(self.edges[n] for n in inputs), [self.samples[n] for n in inputs]
        if hasattr(layer, "requant"):
            # Centre and scale the sums, so that codes spread over their range and a few saturate.
            sums = layer.reference(edges, replace(edge, bits=42))(*samples)
            mean = sums.mean(axis=(0, 1, 2))
            shift = max(1, round(np.log2((sums - mean).std() + 1)) + 2 - edge.bits)
            middle = (edge.low + edge.high) // 2 - edge.zero_point
            offset = ((middle << shift) - mean.astype(int)) & -16
            requant = Requant(layer.requant.multipliers, offset, shift, edge.zero_point, *edge.span)
            layer = replace(layer, requant=requant)
        self.edges[name], self.samples[name] = edge, layer.reference(edges, edge)(*samples)
        self.nodes.append(Node(name, layer, tuple(inputs), edge))
        return name


def run_pipeline(plan, codes, **pattern):
    """The logits that the plan's hardware gives, and the cycle of each image's last."""
    pipeline, edge = plan.build(), plan.graph.output
    classes = edge.pixels * edge.channels
    beats = codes.reshape(-1, pipeline.i.payload.shape().length)
    transcript = drive(pipeline, beats, len(codes) * classes, **pattern)
    return np.reshape(transcript.beats, (-1, classes)), transcript.cycles[classes - 1 :: classes]
