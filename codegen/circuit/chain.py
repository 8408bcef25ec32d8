"""Chains of stages, from which each layer puts its circuits together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from amaranth.hdl import Const, Shape

from ...hdl.datapath import Ports
from ...hdl.engine import Engine, Span, Unit
from ...hdl.repack import Join, Narrow, Repeat, Widen
from ...hdl.stream import Storage
from .parts import Family, Parts, counter
from .stage import Elastic, Stage, Stream


@dataclass(frozen=True)
class Target:
    """What a layer's circuits are for. Without a device, logic never stands in for a multiplier."""

    cycles: int
    family: Family
    on_device: bool

    @property
    def multipliers(self) -> list[Ports]:
        return [self.family.ports, None] if self.on_device else [self.family.ports]

    def storages(self, depth: int, in_luts: Storage) -> list[Storage]:
        """The kinds of memory that are worth weighing at this depth."""
        if depth <= 8:
            return [in_luts]
        return [in_luts, "block"] if depth <= 1024 else ["block"]


@dataclass(frozen=True, eq=False)
class Chain:
    """Stages in a row, and the stream that leaves them. The first may join several `feeders`."""

    stream: Stream
    stages: tuple[Stage, ...] = ()
    feeders: tuple["Chain", ...] = ()
    engine: str = ""  # how the arithmetic is done, for the plan's table
    lanes: int = 0  # products a cycle

    @property
    def every_stage(self) -> list[Stage]:
        return [stage for feeder in self.feeders for stage in feeder.stages] + list(self.stages)

    def meets(self, target: Target) -> bool:
        return all(stage.cycles <= target.cycles for stage in self.every_stage)

    def then(self, stage: Stage) -> "Chain":
        return Chain(stage.output, (*self.stages, stage), self.feeders, self.engine, self.lanes)

    def viewed_as(self, records: int, length: int) -> "Chain":
        """The same beats, read as other records."""
        stream = replace(self.stream, records=records, length=length)
        assert stream.beats == self.stream.beats
        return replace(self, stream=stream)

    def to(self, lanes: int) -> "Chain":
        """The same records, in beats of `lanes`."""
        now, length = self.stream.lanes, self.stream.length
        if now == lanes:
            return self
        if max(now, lanes) > length and min(now, lanes) < length and length % min(now, lanes):
            return self.to(length).to(lanes)  # junk lanes can't stand between records of a beat
        common = math.lcm(now, lanes)
        period = length if max(now, lanes) <= length else common
        return self._repack(min(common, period), period)._repack(lanes, period)

    def _repack(self, lanes: int, period: int) -> "Chain":
        before, after = self.stream, replace(self.stream, lanes=lanes)
        if before.lanes == lanes:
            return self
        narrow, wide = sorted((before, after), key=lambda stream: stream.lanes)
        slots, beats = -(-wide.lanes // narrow.lanes), -(-period // narrow.lanes)

        def wide_beat_of_each() -> np.ndarray:
            record, beat = np.divmod(np.arange(narrow.beats), beats)
            return record * -(-beats // slots) + beat // slots

        def last_of_each() -> np.ndarray:
            return np.cumsum(np.bincount(wide_beat_of_each())) - 1

        parts = Parts(ff=wide.width, control=3) + counter(slots)
        parts += counter(beats if beats % slots else 1)
        if before is narrow:
            role, kind, sources = "widen", Widen, last_of_each
            parts += Parts(control=slots)
        else:
            role, kind, sources = "narrow", Narrow, wide_beat_of_each
            parts += Parts(mux=wide.width - narrow.width)
        build = partial(kind, before.element, before.lanes, lanes, period)
        return self.then(Stage(role, build, after, before.beats, sources, 1, parts))

    def rewired(self, picks: Sequence[int | Const]) -> "Chain":
        """Records of the elements that `picks` names, or of the constants among them."""
        whole = self.to(self.stream.pixels * self.stream.length)
        stream = whole.stream
        lanes = [
            pick if isinstance(pick, Const) else start + pick
            for start in range(0, stream.lanes, stream.length)
            for pick in picks
        ]
        output = replace(stream, length=len(picks), lanes=len(lanes))
        return whole.then(*join([whole], lanes, output).stages)

    def repeat(self, times: int, abreast: int = 1) -> "Chain":
        """Each beat, which must hold whole records, `times` times, `abreast` copies to a beat."""
        before = self.stream
        after = replace(
            before, records=before.records * times * abreast, lanes=before.lanes * abreast
        )
        build = partial(Repeat, before.layout, times, abreast)
        parts = Parts(ff=before.width) + counter(times)
        sources = partial(np.repeat, np.arange(before.beats), times)
        return self.then(Stage("repeat", build, after, before.beats, sources, 1, parts))

    def through(
        self,
        units: Sequence[Unit],
        parts: Parts,
        spans: Sequence[Span],
        records: int,
        length: int,
        role: str,
    ) -> "Chain":
        """An engine of `units`, which gives `records` records of `length` elements."""
        before, layout, cadence = self.stream, units[-1].outputs, units[0].cadence
        after = Stream(layout.elem_shape, records, length, layout.length)

        def emitting_steps() -> np.ndarray:
            steps = np.arange(before.beats * cadence.interval)
            return steps[steps // cadence.ring % cadence.rounds == cadence.rounds - 1]

        parts += Parts(ff=before.width, control=8) + counter(cadence.ring) + counter(cadence.rounds)
        build, latency = partial(Engine, before.element, spans, units), Engine.latency(units)
        return self.then(
            Elastic(
                role, build, after, before.beats, emitting_steps, latency, parts, cadence=cadence
            )
        )


def join(chains: Sequence[Chain], picks: Sequence[int | Const], output: Stream) -> Chain:
    """Beats of the lanes that `picks` names, from one beat of each chain."""
    build = partial(Join, [chain.stream.layout for chain in chains], output.element, picks)
    beats = chains[0].stream.beats
    stage = Stage("join", build, output, beats, partial(np.arange, beats), 0, Parts(control=2))
    return Chain(output, (stage,), tuple(chains))


def stream_of(element: Shape, shape: tuple[int, int, int], cycles: int) -> Stream:
    """The narrowest stream that carries an image of `shape` in `cycles`, or a row a beat."""
    height, width, channels = shape
    if cycles >= height * width:
        return Stream(
            element, height * width, channels, -(-channels // (cycles // (height * width)))
        )
    pixels = next((n for n in divisors(width) if height * width // n <= cycles), width)
    return Stream(element, height * width, channels, pixels * channels)


def lane_choices(stream: Stream, width: int) -> list[int]:
    """From the stream's own lanes up, those that waste least, then more pixels a beat."""
    length = stream.length
    folded = {-(-length // groups) for groups in range(1, stream.groups + 1)}
    wider = [n * length for n in divisors(width) if n > stream.pixels][:2]
    return sorted(n for n in {*folded, stream.lanes, *wider} if n >= stream.lanes)


def without_junk(stream: Stream) -> int:
    """The fewest lanes, from the stream's own up, that leave none of a beat unused."""
    return next((n for n in divisors(stream.length) if n >= stream.lanes), stream.lanes)


def few(choices: list[int]) -> list[int]:
    """The narrowest choices, which are cheapest, and the widest, for when those are too slow."""
    return sorted({*choices[:2], *choices[-3:]})


def divisors(number: int) -> list[int]:
    low = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*low, *(number // n for n in low)})
