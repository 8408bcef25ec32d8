"""Units that work element by element, at a beat a cycle."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Shape, signed
from amaranth.lib.data import ArrayLayout

from .counter import Counter
from .datapath import Datapath, Ports, Term, levels, product_terms, rom_latency
from .engine import Step, Unit
from .stream import Storage


@dataclass(frozen=True)
class Product(Unit):
    """`(a - zero_points[0]) × (b - zero_points[1])`, for a beat of `lanes` a's, then as many b's.

    Either difference has at most `bits` bits, as a signed number.
    """

    lanes: int
    bits: int
    zero_points: tuple[int, int]
    ports: Ports = (27, 18)

    @property
    def latency(self) -> int:
        return 1 + levels(product_terms(self.bits, self.bits, self.ports))

    @property
    def outputs(self) -> ArrayLayout:
        return ArrayLayout(signed(2 * self.bits), self.lanes)

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        centred = [
            path.register(x.value - zero, x.low - zero, x.high - zero, x.stage, "centred")
            for n, x in enumerate(inputs)
            for zero in [self.zero_points[n // self.lanes]]
        ]
        pairs = zip(centred[: self.lanes], centred[self.lanes :], strict=True)
        return [path.total(path.multiply(a, b, self.ports)) for a, b in pairs]


@dataclass(frozen=True, eq=False)
class Table(Unit):
    """Any function: `entries[beat, lane, code - the lowest code]`, where the beats repeat."""

    entries: np.ndarray
    element: Shape
    storage: Storage = "auto"

    @property
    def latency(self) -> int:
        return rom_latency(self.storage)

    @property
    def outputs(self) -> ArrayLayout:
        return ArrayLayout(self.element, self.entries.shape[1])

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        stage = inputs[0].stage
        beat = Counter(path.m, len(self.entries), path.strobe(step.valid, stage), "beat")
        results = []
        for lane, code in enumerate(inputs):
            words = self.entries[:, lane].ravel().tolist()
            address = Cat(code.from_lowest, beat.value)
            word = path.read(words, self.element, address, self.storage, f"table{lane}")
            results.append(Term.of(word, min(words), max(words), stage + self.latency))
        return results
