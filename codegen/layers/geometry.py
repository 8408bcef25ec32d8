"""Where a sliding window goes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..circuit.chain import Chain, Target
from ..circuit.slide import slide
from .base import Edge


@dataclass(frozen=True)
class Geometry:
    """Pairs are (rows, columns). Pads are (top, left, bottom, right), as in ONNX."""

    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)

    @property
    def taps(self) -> list[tuple[int, int]]:
        """Each kernel position's offset from (output position × stride), row by row."""
        return [
            (row * self.dilation[0] - self.pads[0], column * self.dilation[1] - self.pads[1])
            for row in range(self.kernel[0])
            for column in range(self.kernel[1])
        ]

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        last_row, last_column = self.taps[-1]
        return (
            (height - 1 + self.pads[2] - last_row) // self.stride[0] + 1,
            (width - 1 + self.pads[3] - last_column) // self.stride[1] + 1,
        )

    def covers(self, height: int, width: int) -> bool:
        """Whether there is one window, and it is the image."""
        return self.kernel == (height, width) and self.dilation == (1, 1) and not any(self.pads)

    def views(self, batch: np.ndarray, fill: float) -> list[np.ndarray]:
        """What each tap sees of a batch `[N, H, W, C]`, with `fill` outside the image."""
        size = self.output_size(*batch.shape[1:3])
        return [sample(batch, tap, self.stride, size, fill) for tap in self.taps]

    def windows(self, chain: Chain, source: Edge, fill: int, target: Target) -> Iterator[Chain]:
        """Ways to make these windows from a chain that carries `source`."""
        offsets = np.repeat(np.array(self.taps)[:, None], source.channels, axis=1)
        image = source.shape[:2]
        return slide(chain, target, image, offsets, self.stride, self.output_size(*image), fill)


def overlap(offset: int, stride: int, outputs: int, inputs: int) -> tuple[slice, slice]:
    """Along one axis, the outputs whose tap lands inside the image, and where it lands."""
    first = max(0, -(offset // stride))
    stop = max(first, min(outputs, -((offset - inputs) // stride)))
    start = first * stride + offset
    return slice(first, stop), slice(start, start + (stop - first) * stride, stride)


def sample(
    batch: np.ndarray,
    offset: tuple[int, int],
    stride: tuple[int, int],
    size: tuple[int, int],
    fill: float,
) -> np.ndarray:
    """`out[:, y, x] = batch[:, y * stride + offset, x * stride + offset]`, or `fill` outside."""
    (rows, source_rows), (columns, source_columns) = map(
        overlap, offset, stride, size, batch.shape[1:3]
    )
    inside = batch[:, source_rows, source_columns]
    if inside.shape[1:3] == size:
        return inside
    padded = np.full_like(batch, fill, shape=(len(batch), *size, batch.shape[3]))
    padded[:, rows, columns] = inside
    return padded
