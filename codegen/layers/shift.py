"""The shift: each channel moves by its own offset."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..circuit.chain import Chain, Target, few, lane_choices
from ..circuit.slide import slide
from .base import Edge, Layer, Reference, pixels, planes
from .geometry import overlap


@dataclass(frozen=True, eq=False)
class Shift(Layer):
    """`out[y, x, c] = in[y × stride + offsets[c, 0], x × stride + offsets[c, 1], c]`.

    Outside the image lies the zero point. The output edge gives the size, so a shift also
    pads and crops.
    """

    offsets: np.ndarray  # [channels, 2]
    stride: tuple[int, int] = (1, 1)

    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        (source,) = inputs
        sizes = output.shape[:2], source.shape[:2]
        overlaps = (map(overlap, offset, self.stride, *sizes) for offset in self.offsets.tolist())
        copies = [tuple(zip(*both_axes, strict=True)) for both_axes in overlaps]

        def shift(batch: np.ndarray) -> np.ndarray:
            size = source.channels, len(batch), *output.shape[:2]
            moved = np.full(size, source.zero_point, batch.dtype)
            for after, before, (into, out_of) in zip(moved, planes(batch), copies, strict=True):
                after[:, *into] = before[:, *out_of]
            return pixels(moved)

        return shift

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        stream, image, size = source.stream(target), source.shape[:2], output.shape[:2]
        offsets, fill = self.offsets[np.newaxis], source.zero_point
        for lanes in few(lane_choices(stream, source.shape[1])):
            chain = Chain(stream, engine="delay lines").to(lanes)
            yield from slide(chain, target, image, offsets, self.stride, size, fill)
