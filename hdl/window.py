"""The sliding window. With one tap a channel, it is the shift."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.data import ArrayLayout

from .counter import Counter
from .delay import DelayLines
from .stream import Processor, Storage, moves, select

# A line buffer up to this deep fits one LUT memory, whatever the window's `storage`.
SHALLOW = 32


@dataclass(frozen=True, eq=False)
class Taps:
    """What a window picks from an image whose pixels arrive in `groups` beats of `lanes` lanes.

    `picks[group, output lane]` is (rows down, columns right, input lane), counted from the
    window's anchor and within that group. Anchors lie `stride` apart from the image's first
    pixel on, and all `outputs` of them must be inside it. Pairs are (rows, columns).
    """

    image: tuple[int, int]
    lanes: int
    picks: np.ndarray
    stride: tuple[int, int]
    outputs: tuple[int, int]

    def __post_init__(self) -> None:
        if any(last >= size for last, size in zip(self.last_anchor, self.image, strict=True)):
            raise ValueError(f"Anchor {self.last_anchor} lies outside an image of {self.image}")

    @property
    def groups(self) -> int:
        return len(self.picks)

    @property
    def last_anchor(self) -> tuple[int, int]:
        return (self.outputs[0] - 1) * self.stride[0], (self.outputs[1] - 1) * self.stride[1]

    @cached_property
    def reachable(self) -> np.ndarray:
        """Which picks land inside the image for some anchor."""
        offsets = self.picks[..., :2]
        inside = (offsets < self.image) & (offsets + self.last_anchor >= 0)
        return inside[..., 0] & inside[..., 1]

    @cached_property
    def lead(self) -> int:
        """Pixels by which the input runs ahead of the anchor."""
        return int(self._distances.max(where=self.reachable, initial=0))

    @cached_property
    def delays(self) -> np.ndarray:
        """Beats between the arrival of each pick and its use."""
        return (self.lead - self._distances) * self.groups

    @cached_property
    def segments(self) -> list[tuple[int, int, list[int]]]:
        """The delay line, cut at each tap: (from, to, the lanes that must go that far)."""
        farthest = np.zeros(self.lanes, int)
        np.maximum.at(farthest, self.picks[self.reachable][:, 2], self.delays[self.reachable])
        cuts = np.union1d([0], self.delays[self.reachable]).tolist()
        return [(a, b, np.flatnonzero(farthest >= b).tolist()) for a, b in pairwise(cuts)]

    @property
    def _distances(self) -> np.ndarray:
        return self.picks[..., 0] * self.image[1] + self.picks[..., 1]


class Window(Processor):
    """For each anchor and group, a beat of what `taps` picks, with `fill` outside the image.

    Takes a beat a cycle, with no bubble between images: the next image pushes out the last
    windows of this one, and once none has been on offer for `patience` cycles, blank pixels do.
    A window leaves one cycle after the pixel that is `taps.lead` past its anchor arrives.
    """

    def __init__(
        self, element: Shape, taps: Taps, fill: int, storage: Storage = "auto", patience: int = 1
    ) -> None:
        self._element, self._taps, self._fill, self._patience = element, taps, fill, patience
        self._storage: Storage = storage
        super().__init__(
            ArrayLayout(element, taps.lanes), ArrayLayout(element, taps.picks.shape[1])
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        taps = self._taps
        step, free, anchored = Signal(), Signal(), Signal(init=taps.lead == 0)
        m.d.comb += free.eq(~self.o.valid | self.o.ready)
        group = Counter(m, taps.groups, step, "group")
        column = Counter(m, taps.image[1], group.wraps & anchored, "column")
        row = Counter(m, taps.image[0], column.wraps, "row")

        if taps.lead == 0:
            m.d.comb += [self.i.ready.eq(free), step.eq(moves(self.i))]
        else:
            blank = Signal()  # the pixel under way is not the input's
            pixel = Counter(m, taps.image[0] * taps.image[1], moves(self.i) & group.last, "pixel")
            flushing = self._input_has_paused(m) & anchored & pixel.first & group.first
            m.d.comb += [
                self.i.ready.eq(free & ~blank),
                step.eq(free & (self.i.valid | blank | flushing)),
            ]
            with m.If(step):
                m.d.sync += blank.eq(~group.last & ~moves(self.i))
            with m.If(moves(self.i) & group.last & (pixel.value == taps.lead - 1)):
                m.d.sync += anchored.eq(1)
            with m.Elif(row.wraps):
                m.d.sync += anchored.eq(0)

        on_row = self._on_grid(m, row, column.wraps, axis=0)
        on_column = self._on_grid(m, column, group.wraps & anchored, axis=1)
        window = Signal.like(self.o.payload, reset_less=True)
        m.d.comb += self.o.payload.eq(window)
        picks = self._pick(m, step, group.value, (row.value, column.value))
        for lane, (inside, value) in zip(window, picks, strict=True):
            # In this order the fill is the register's own set or reset, and takes no LUT.
            with m.If(free & ~inside):
                m.d.sync += lane.eq(self._fill)
            with m.Elif(free):
                m.d.sync += lane.eq(value)
        with m.If(free):
            m.d.sync += self.o.valid.eq(step & anchored & on_row & on_column)
        return m

    def _input_has_paused(self, m: Module) -> Value:
        paused = Signal()
        waited = Signal(range(self._patience))
        with m.If(self.i.valid):
            m.d.sync += [waited.eq(0), paused.eq(0)]
        with m.Else():
            m.d.sync += [waited.eq(waited + 1), paused.eq(paused | (waited == self._patience - 1))]
        return paused

    def _on_grid(self, m: Module, position: Counter, step: Value, axis: int) -> Value:
        """Whether the position along one axis is an anchor's."""
        stride = self._taps.stride[axis]
        on_grid = self._within(position.value, 0, self._taps.last_anchor[axis] + 1, axis)
        if stride == 1:
            return on_grid
        phase = Signal(range(stride))
        with m.If(step):
            m.d.sync += phase.eq(Mux(position.last | (phase == stride - 1), 0, phase + 1))
        return on_grid & (phase == 0)

    def _within(self, position: Value, start: int, stop: int, axis: int) -> Value:
        size = self._taps.image[axis]
        if size - (min(stop, size) - max(start, 0)) <= 4:  # a few equalities beat a carry chain
            return ~Cat(position == n for n in (*range(start), *range(stop, size))).any()
        return (position >= max(start, 0)) & (position < min(stop, size))

    def _pick(
        self, m: Module, step: Value, group: Value, anchor: tuple[Value, Value]
    ) -> list[tuple[Value, Value]]:
        """For each output lane, whether its pick is inside the image, and what it picks."""
        taps, width = self._taps, self._element.width
        lines = DelayLines(m, step)
        past = {(0, lane): self.i.payload[lane] for lane in range(taps.lanes)}
        for start, stop, lanes in taps.segments:
            storage = self._storage if stop - start > SHALLOW else "distributed"
            delayed = lines.delay(Cat(past[start, lane] for lane in lanes), stop - start, storage)
            past |= {(stop, lane): delayed.word_select(n, width) for n, lane in enumerate(lanes)}

        inside: dict[tuple[int, int], Value] = {}
        for offset in np.unique(taps.picks[taps.reachable][:, :2], axis=0).tolist():
            inside[*offset] = Signal(name="inside")
            fits = [
                self._within(anchor[axis], -offset[axis], taps.image[axis] - offset[axis], axis)
                for axis in (0, 1)
            ]
            m.d.comb += inside[*offset].eq(fits[0] & fits[1])

        fill, lanes = Const(self._fill, width), []
        for lane in range(taps.picks.shape[1]):
            # A lane that takes different taps in different groups gets one mux input for each.
            _, groups, by_group = np.unique(
                taps.picks[:, lane], axis=0, return_index=True, return_inverse=True
            )
            values, insides = [], []
            for n in groups:
                down, right, source = taps.picks[n, lane].tolist()
                reaches = taps.reachable[n, lane]
                values.append(past[taps.delays[n, lane], source] if reaches else fill)
                insides.append(inside[down, right] if reaches else Const(0))
            order = by_group.ravel().tolist()
            tap = Signal(range(len(groups)), init=order[0], name="tap")
            if len(groups) > 1:
                with m.If(step):
                    m.d.sync += tap.eq(select(group, order[1:] + order[:1]))
            lanes.append((select(tap, insides), select(tap, values)))
        return lanes


class Pad(Processor):
    """Extends images of `image` = (rows, beats a row) to `padded`, with `fill`. Latency 0."""

    def __init__(
        self, layout: ArrayLayout, image: tuple[int, int], padded: tuple[int, int], fill: int
    ) -> None:
        self._image, self._padded = image, padded
        self._blank = layout.const([fill] * layout.length)
        super().__init__(layout, layout)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beat = Counter(m, self._padded[1], moves(self.o), "beat")
        row = Counter(m, self._padded[0], beat.wraps, "row")
        inside = (row.value < self._image[0]) & (beat.value < self._image[1])
        m.d.comb += [
            self.i.ready.eq(self.o.ready & inside),
            self.o.valid.eq(self.i.valid | ~inside),
            self.o.payload.eq(Mux(inside, self.i.payload, self._blank)),
        ]
        return m
