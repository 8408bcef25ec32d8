"""The shift: each channel moves by its own offset."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..circuit.chain import Chain, Target, few, lane_choices
from ..circuit.slide import slide
from .base import Edge, Layer, Reference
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
        size = source.pixels * source.channels
        positions = np.arange(size).reshape(source.shape)
        origins = np.full(output.shape, size)
        for channel, offset in enumerate(self.offsets.tolist()):
            (rows, source_rows), (columns, source_columns) = map(
                overlap, offset, self.stride, output.shape[:2], source.shape[:2]
            )
            origins[rows, columns, channel] = positions[source_rows, source_columns, channel]

        def shift(batch: np.ndarray) -> np.ndarray:
            padding = np.full((len(batch), 1), source.zero_point, batch.dtype)
            return np.hstack([batch.reshape(len(batch), -1), padding]).take(origins, axis=1)

        return shift

    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        (source,) = inputs
        stream, sizes = source.stream(target), (source.shape[:2], output.shape[:2])
        for lanes in few(lane_choices(stream, source.shape[1])):
            chain = Chain(stream, engine="delay lines").to(lanes)
            yield from slide(
                chain,
                target,
                sizes[0],
                self.offsets[None],
                self.stride,
                sizes[1],
                source.zero_point,
            )
