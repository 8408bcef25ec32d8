"""The larger or the smaller of two streams' elements."""

from dataclasses import dataclass

from amaranth.hdl import Mux, Shape
from amaranth.lib.data import ArrayLayout

from .datapath import Datapath, Term
from .engine import Step, Unit


@dataclass(frozen=True)
class Compare(Unit):
    """`max(a, b)` or `min(a, b)`, for a beat of `lanes` a's, then as many b's. A beat a cycle."""

    lanes: int
    element: Shape
    larger: bool

    @property
    def latency(self) -> int:
        return 1

    @property
    def outputs(self) -> ArrayLayout:
        return ArrayLayout(self.element, self.lanes)

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        results = []
        for a, b in zip(inputs[: self.lanes], inputs[self.lanes :], strict=True):
            winner = Mux((a.value > b.value) == self.larger, a.value, b.value)
            results.append(path.register(winner, a.low, a.high, a.stage, "winner"))
        return results
