"""Pooling: sums and maxima across lanes and over time."""

from dataclasses import dataclass

from amaranth.hdl import Mux, Value
from amaranth.lib.data import ArrayLayout

from .datapath import Datapath, Term, levels, shape_of
from .engine import Cadence, Span, Step, Unit, accumulate, add_to


@dataclass(frozen=True)
class Pool(Unit):
    """The exact sum, or the maximum, of the `operands` runs of `lanes` values in each beat.

    With `rounds` > 1 it also pools that many records of `groups` beats into one. A beat may hold
    that much for each of several `pixels`. A beat a cycle.
    """

    span: Span
    lanes: int
    operands: int
    maximum: bool
    groups: int = 1
    rounds: int = 1
    pixels: int = 1

    @property
    def cadence(self) -> Cadence:
        return Cadence(ring=self.groups, rounds=self.rounds)

    @property
    def latency(self) -> int:
        return levels(self.operands) + (self.rounds > 1)

    @property
    def result(self) -> Span:
        count = 1 if self.maximum else self.operands * self.rounds
        return self.span[0] * count, self.span[1] * count

    @property
    def outputs(self) -> ArrayLayout:
        return ArrayLayout(shape_of(*self.result), self.pixels * self.lanes)

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        size = self.operands * self.lanes
        by_lane = [
            inputs[start + lane : start + size : self.lanes]
            for start in range(0, len(inputs), size)
            for lane in range(self.lanes)
        ]
        pooled = [self._largest(path, ts) if self.maximum else path.total(ts) for ts in by_lane]
        if self.rounds == 1:
            return pooled
        combine, start = (_larger, self.span[0]) if self.maximum else (add_to, 0)
        spans = [self.result] * len(pooled)
        return accumulate(path, pooled, spans, step, self.groups, combine, start)

    def _largest(self, path: Datapath, terms: list[Term]) -> Term:
        while len(terms) > 1:
            stage = terms[0].stage
            winners = [
                path.register(_larger(a.value, b), *self.span, stage, "larger")
                for a, b in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms = winners + [path.delay(odd, stage + 1) for odd in terms[len(terms) & ~1 :]]
        return terms[0]


def _larger(value: Value, term: Term) -> Value:
    return Mux(term.value > value, term.value, value)
