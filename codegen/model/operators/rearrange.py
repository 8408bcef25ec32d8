"""Operators that move values. The importer finds them in any chain of ONNX's movement nodes."""

from dataclasses import dataclass, replace

import numpy as np

from ....host.scaling import Shape
from ... import layers
from ...layers.geometry import sample
from ...quantize.formats import MAX_BITS, Format
from ...quantize.site import Site, Value
from ..network import Operator, Scaling


@dataclass(frozen=True, eq=False)
class Shift(Operator):
    """`out[y, x, c] = in[y × stride + offsets[c, 0], x × stride + offsets[c, 1], c]`, or zero."""

    offsets: np.ndarray
    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    scaling = Scaling.KEPT

    def run(self, *batches: np.ndarray) -> np.ndarray:
        (batch,) = batches
        result = np.empty((len(batch), *self.size, batch.shape[3]), batch.dtype)
        for offset in np.unique(self.offsets, axis=0):
            chosen = (self.offsets == offset).all(axis=1)
            result[..., chosen] = sample(batch[..., chosen], offset, self.stride, self.size, 0)
        return result

    def keep(self, channels: np.ndarray) -> Operator:
        return replace(self, offsets=self.offsets[channels])

    def lower(self, site: Site) -> Value:
        edge = site.inputs[0].edge
        low, high = site.inputs[0].format.codes
        padded = min(low, edge.zero_point), max(high, edge.zero_point)
        output = Format(replace(edge, shape=site.node.shape), padded)
        return site.emit(layers.Shift(self.offsets, self.stride), output)


@dataclass(frozen=True, eq=False)
class Select(Operator):
    channels: np.ndarray
    scaling = Scaling.KEPT

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return batches[0].take(self.channels, axis=3)

    def lower(self, site: Site) -> Value:
        scales = site.inputs[0].edge.scales[self.channels]
        return site.move(layers.Select(self.channels), scales)


@dataclass(frozen=True)
class Reshape(Operator):
    """The same elements in the same NHWC order."""

    shape: Shape
    scaling = Scaling.KEPT

    @property
    def wants_one_scale(self) -> bool:
        return self.shape[:2] != (1, 1)

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return batches[0].reshape(-1, *self.shape)

    def lower(self, site: Site) -> Value:
        edge = site.inputs[0].edge
        scales = np.broadcast_to(edge.scales, edge.shape).reshape(-1, self.shape[2])
        inputs = site.inputs if (scales == scales[0]).all() else site.inputs_on_one_scale()
        return site.move(layers.Reshape(), inputs[0].edge.scales, inputs)


@dataclass(frozen=True)
class Concat(Operator):
    scaling = Scaling.KEPT

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return np.concatenate(batches, axis=3)

    def lower(self, site: Site) -> Value:
        parts, shape = site.inputs, site.node.shape
        scales = np.concatenate([part.edge.scales for part in parts])
        if len({(part.edge.bits, part.edge.signed, part.edge.zero_point) for part in parts}) == 1:
            ends = [code for part in parts for code in part.format.codes]
            edge = replace(parts[0].edge, shape=shape, scales=scales)
            return site.emit(layers.Concat(), Format(edge, (min(ends), max(ends))))

        # The parts move to a type that holds them all: exactly, unless that takes over 16 bits.
        ends = [int(end) for part in parts for end in (part.term.low, part.term.high)]
        step = 1 + (max(ends) - min(ends) >> MAX_BITS)
        zero_point = -min(ends) // step
        output = Format.holding(shape, scales * step, zero_point, 0, zero_point + max(ends) // step)
        converted = []
        for part in parts:
            edge = replace(output.edge, shape=part.edge.shape, scales=part.edge.scales * step)
            converted.append(site.convert(part, replace(output, edge=edge)))
        return site.emit(layers.Concat(), output, converted)
