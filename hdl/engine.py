"""The engine: arithmetic units in a pipeline that never stalls, between two streams."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout

from .counter import Counter
from .datapath import Datapath, Term, shape_of
from .delay import DelayLines
from .stream import Fifo, Processor, Register, Storage, moves

Span = tuple[int, int]  # lowest and highest value


@dataclass(frozen=True)
class Cadence:
    """A unit works in steps of a cycle. An input beat lasts `interval` steps. Steps visit a
    `ring` of accumulators `rounds` times, and each step of the last round gives an output beat.
    """

    interval: int = 1
    ring: int = 1
    rounds: int = 1


@dataclass(frozen=True)
class Step:
    """One step's control, all of stage 0."""

    valid: Term
    phase: Term  # which of an input beat's steps this is
    restart: Term  # the next step belongs to a first round


class Unit(ABC):
    """The parameters of some arithmetic, from which its timing and its circuit both follow."""

    @property
    def cadence(self) -> Cadence:
        return Cadence()

    @property
    @abstractmethod
    def latency(self) -> int:
        """Stages from the inputs to the latest output."""

    @property
    @abstractmethod
    def outputs(self) -> ArrayLayout: ...

    @abstractmethod
    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        """The outputs, from inputs that all have one stage, 1 or later."""


def accumulate(
    path: Datapath,
    terms: Sequence[Term],
    spans: Sequence[Span],
    step: Step,
    ring: int,
    combine: Callable[[Value, Term], Value],
    start: int = 0,
) -> list[Term]:
    """Fold each term into its ring of accumulators, which begin at `start`. Takes one stage.

    A result is right in the last round, when it must lie in its span; till then it may wrap.
    """
    m, stage = path.m, max(term.stage for term in terms)
    valid, restart = path.strobe(step.valid, stage), path.delay(step.restart, stage).value
    shapes = [shape_of(min(low, start), max(high, start)) for low, high in spans]
    earlier = [Signal(shape, init=start, name="earlier") for shape in shapes]
    combined = [combine(e, path.delay(t, stage)) for e, t in zip(earlier, terms, strict=True)]
    totals = [Signal(shape, name="total", reset_less=True) for shape in shapes]
    if ring == 1:
        m.d.sync += [total.eq(value) for total, value in zip(totals, combined, strict=True)]
        returning = combined
    else:
        with m.If(valid):
            m.d.sync += [total.eq(value) for total, value in zip(totals, combined, strict=True)]
        line = DelayLines(m, valid).delay(Cat(totals), ring - 2, ring_storage(ring))
        returning = []
        for total in totals:
            returning.append(line[: len(total)])
            line = line[len(total) :]
    with m.If(valid):
        m.d.sync += [e.eq(Mux(restart, start, r)) for e, r in zip(earlier, returning, strict=True)]
    return [Term.of(total, *span, stage + 1) for total, span in zip(totals, spans, strict=True)]


def ring_storage(ring: int) -> Storage:
    return "block" if ring > 256 else "distributed"


def add_to(earlier: Value, term: Term) -> Value:
    magnitude = replace(term, negative=False).whole
    return earlier - magnitude if term.negative else earlier + magnitude


def fits_registers(cadence: Cadence, capacity: int) -> bool:
    """Whether results come seldom enough to wait in plain registers, which need no LUT."""
    return capacity == 1 or (capacity == 2 and cadence.ring == 1 and cadence.rounds > 1)


class Engine(Processor):
    """Runs `units` one after another, on input lanes whose values lie in `spans`.

    The first unit sets the cadence. A step that gives a result starts only when a place is kept
    for it in the outlet, which has `capacity` places. So `o.ready` never reaches the arithmetic,
    and `i.ready` comes from registers. A result is on offer `latency(units)` cycles after its step
    starts, or sooner; its place is free again one cycle after it is taken.
    """

    def __init__(
        self,
        element: Shape,
        spans: Sequence[Span],
        units: Sequence[Unit],
        capacity: int = 32,
        storage: Storage = "auto",
    ) -> None:
        self._spans, self._units, self._capacity = spans, units, capacity
        self._storage: Storage = storage
        super().__init__(ArrayLayout(element, len(spans)), units[-1].outputs)

    @staticmethod
    def latency(units: Sequence[Unit]) -> int:
        return 1 + sum(unit.latency for unit in units) + 2

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cadence = self._units[0].cadence
        go, emit, has_room = Signal(), Signal(), Signal(init=1)
        phase = Counter(m, cadence.interval, go, "phase")
        slot = phase if cadence.ring == cadence.interval else Counter(m, cadence.ring, go, "slot")
        round_ = Counter(m, cadence.rounds, slot.wraps, "round")
        may_go = has_room | ~round_.last
        m.d.comb += [
            self.i.ready.eq(may_go & phase.first),
            go.eq(may_go & (self.i.valid | ~phase.first)),
            emit.eq(go & round_.last),
        ]
        kept = Signal(range(self._capacity))  # wraps when full, which `has_room` tells apart
        with m.If(emit != moves(self.o)):
            m.d.sync += [
                kept.eq(kept + Mux(emit, 1, -1)),
                has_room.eq(~emit | (kept != self._capacity - 1)),
            ]

        beat = Signal.like(self.i.payload, reset_less=True)
        with m.If(phase.first):
            m.d.sync += beat.eq(self.i.payload)
        terms = [Term.of(lane, *span, 1) for lane, span in zip(beat, self._spans, strict=True)]
        step = Step(
            valid=Term(go, 0, 1, 0),
            phase=Term.of(phase.value, 0, cadence.interval - 1, 0),
            restart=Term(Mux(slot.last, round_.last, round_.first), 0, 1, 0),
        )
        path, stage, emitted = Datapath(m), 1, Term(emit, 0, 1, 0)
        for unit in self._units:
            stage += unit.latency
            terms = [path.delay(term, stage) for term in unit.compute(path, terms, step)]
            step = replace(step, valid=emitted)

        layout = self._units[-1].outputs
        if fits_registers(cadence, self._capacity):
            outlet = [Register(layout) for _ in range(self._capacity)]
        else:
            outlet = [Fifo(layout, self._capacity, self._storage)]
        for n, buffer in enumerate(outlet):
            m.submodules[f"outlet{n}"] = buffer
        for before, after in pairwise(outlet):
            wiring.connect(m, before.o, after.i)
        wiring.connect(m, outlet[-1].o, wiring.flipped(self.o))
        m.d.comb += outlet[0].i.valid.eq(path.strobe(emitted, stage))
        m.d.comb += [lane.eq(t.whole) for lane, t in zip(outlet[0].i.payload, terms, strict=True)]
        return m
