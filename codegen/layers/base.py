"""What every integer layer is made of: edges, a reference, and circuits to choose from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Shape

from ..circuit.chain import Chain, Target, stream_of
from ..circuit.stage import Stream

Reference = Callable[..., np.ndarray]


@dataclass(frozen=True, eq=False)
class Edge:
    """A tensor of integer codes. Channel c means `(code - zero_point) * scales[c]`."""

    shape: tuple[int, int, int]  # height, width, channels
    bits: int
    signed: bool
    zero_point: int
    scales: np.ndarray

    @property
    def channels(self) -> int:
        return self.shape[2]

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def span(self) -> tuple[int, int]:
        return self.low, self.high

    @property
    def element(self) -> Shape:
        return Shape(self.bits, self.signed)

    def part(self, channels: np.ndarray) -> "Edge":
        return replace(self, shape=(*self.shape[:2], len(channels)), scales=self.scales[channels])

    def stream(self, target: Target) -> Stream:
        """How this edge travels between layers."""
        return stream_of(self.element, self.shape, target.cycles)


class Layer(ABC):
    """An integer operation: a frozen dataclass of numbers, arrays and other such dataclasses."""

    @abstractmethod
    def reference(self, inputs: tuple[Edge, ...], output: Edge) -> Reference:
        """The function that defines this layer, from a batch `[N, H, W, C]` for each input.

        Codes travel as floats, which hold them exactly and multiply far faster than integers.
        """

    @abstractmethod
    def circuits(self, inputs: tuple[Edge, ...], output: Edge, target: Target) -> Iterator[Chain]:
        """Ways to build this layer, from each input's `stream(target)`.

        The planner drops those that are too slow, and converts the one it picks to the output's.
        """

    def macs(self, output: Edge) -> int:
        """Multiplications by a weight in one image."""
        return 0


def exact_float(magnitude: float) -> type[np.floating]:
    """The smallest float type that holds every integer up to `magnitude`."""
    assert magnitude < 2**53
    return np.float32 if magnitude < 2**24 else np.float64


def planes(batch: np.ndarray) -> np.ndarray:
    """A view `[C, N, H, W]`. Batches lie so in memory, which gives NumPy long inner loops."""
    return batch.transpose(3, 0, 1, 2)


def pixels(channel_planes: np.ndarray) -> np.ndarray:
    """The view `[N, H, W, C]` again."""
    return channel_planes.transpose(1, 2, 3, 0)
