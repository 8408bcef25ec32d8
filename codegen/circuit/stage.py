"""Stages: the components of a pipeline, as the planner sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib.data import ArrayLayout

from ...hdl.engine import Cadence
from ...hdl.stream import Storage
from .parts import Parts


@dataclass(frozen=True)
class Stream:
    """How an image travels: as `records` records, usually pixels, of `length` elements.

    With fewer lanes than that, a record takes several beats and the last may end in junk.
    With more, a beat holds several whole records.
    """

    element: Shape
    records: int
    length: int
    lanes: int

    @property
    def pixels(self) -> int:
        """Records a beat."""
        return max(1, self.lanes // self.length)

    @property
    def groups(self) -> int:
        """Beats a record."""
        return -(-self.length // self.lanes)

    @property
    def beats(self) -> int:
        return self.records * self.groups // self.pixels

    @property
    def layout(self) -> ArrayLayout:
        return ArrayLayout(self.element, self.lanes)

    @property
    def width(self) -> int:
        return self.element.width * self.lanes

    def tile(self, values: np.ndarray, junk: int | None = None) -> np.ndarray:
        """Lay values `[..., 1 or all records, length]` out as `[..., beat, lane]`, for one period.

        A junk lane gets `junk`, or else the value of its beat before, which costs no extra logic.
        """
        spare = self.groups * self.lanes - self.length if self.pixels == 1 else 0
        if spare:
            earlier = values[..., -self.lanes :][..., :spare]
            values = np.concatenate([values, earlier if junk is None else earlier * 0 + junk], -1)
        if values.shape[-2] < self.pixels:
            values = np.repeat(values, self.pixels, axis=-2)
        return values.reshape(*values.shape[:-2], -1, self.lanes)


@dataclass(frozen=True, eq=False)
class Stage:
    """A component that passes back-pressure straight through, and takes a beat a cycle at best.

    `sources()` gives, for each output beat of an image, the input beat that releases it `latency`
    cycles later. One past the image's last belongs to the next image, or to a flush.
    """

    role: str
    build: Callable[..., Any]
    output: Stream
    beats_in: int
    sources: Callable[[], np.ndarray]
    latency: int
    parts: Parts
    flushes_after: int = 0  # cycles without input, if it flushes at all

    @property
    def cycles(self) -> int:
        """The least an image takes."""
        return max(self.beats_in, self.output.beats)


@dataclass(frozen=True, eq=False)
class Elastic(Stage):
    """A stage that ends in a buffer, which is sized last: `build(capacity, storage)`.

    Its `sources()` count steps, of which each input beat takes `cadence.interval`.
    """

    cadence: Cadence | None = None  # None for a bare buffer

    @property
    def interval(self) -> int:
        return self.cadence.interval if self.cadence else 1

    @property
    def cycles(self) -> int:
        return self.beats_in * self.interval


@dataclass(frozen=True)
class Buffer:
    capacity: int
    storage: Storage
    parts: Parts
