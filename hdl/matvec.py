"""The folded matrix-vector unit, with weights in a ROM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat
from amaranth.lib.data import ArrayLayout

from .datapath import (
    Datapath,
    Ports,
    Term,
    column_widths,
    levels,
    product_terms,
    rom_latency,
    shape_of,
    signed_bits,
)
from .engine import Cadence, Span, Step, Unit, accumulate, add_to
from .stream import Storage


def reach(weights: np.ndarray, span: Span) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest that each weight times a value in `span` can be; 0 is in reach."""
    at_low, at_high = weights * min(span[0], 0), weights * max(span[1], 0)
    return np.minimum(at_low, at_high), np.maximum(at_low, at_high)


@dataclass(frozen=True, eq=False)
class MatVec(Unit):
    """Exact sums of `weights[step, output lane, input lane] × input`, for inputs in `span`.

    Each input beat lasts `folds` steps, each of which works on other outputs. After `beats` input
    beats, the sums leave in `folds` beats. The weights may cover several such vectors in turn.
    A beat of several `pixels` has them side by side, and they share the ROM. A lane whose weights
    are all zero has no multiplier.

    If `packed`, one multiplier serves two outputs: their weights stand far enough apart in its
    wide port, and products are summed as they are for as long as the lower sum can't overflow.
    """

    weights: np.ndarray
    span: Span
    folds: int = 1
    beats: int = 1
    pixels: int = 1
    ports: Ports = (27, 18)
    packed: bool = False
    storage: Storage = "auto"

    def __post_init__(self) -> None:
        if len(self.weights) % (self.folds * self.beats):
            raise ValueError(f"{len(self.weights)} steps are not {self.beats} × {self.folds} × n")
        if self.packed and not can_pack(self.weights, self.span, self.ports):
            raise ValueError(f"Two products of inputs in {self.span} don't fit ports {self.ports}")

    @property
    def cadence(self) -> Cadence:
        return Cadence(interval=self.folds, ring=self.folds, rounds=self.beats)

    @property
    def latency(self) -> int:
        live = np.count_nonzero(self.live, axis=1).max()
        terms = int(live) * product_terms(self.input_bits, self.weight_bits, self.ports)
        return rom_latency(self.storage) - 1 + levels(terms) + self.packed + (self.beats > 1)

    @property
    def outputs(self) -> ArrayLayout:
        lows, highs = zip(*self.sums, strict=True)
        return ArrayLayout(shape_of(min(lows), max(highs)), self.pixels * len(lows))

    @cached_property
    def sums(self) -> list[Span]:
        """The range of each output lane."""
        by_vector = self.weights.reshape(-1, self.beats, self.folds, *self.weights.shape[1:])
        low, high = (ends.sum(axis=(1, 4)) for ends in reach(by_vector, self.span))
        return list(zip(low.min(axis=(0, 1)).tolist(), high.max(axis=(0, 1)).tolist(), strict=True))

    @cached_property
    def live(self) -> np.ndarray:
        """Which input lanes have a multiplier, for each output lane or packed pair of them."""
        used = np.count_nonzero(self.weights, axis=0) > 0
        return np.logical_or.reduceat(used, range(0, len(used), 1 + self.packed))

    @property
    def input_bits(self) -> int:
        return signed_bits(*self.span)

    @cached_property
    def weight_bits(self) -> int:
        return signed_bits(int(self.weights.min()), int(self.weights.max()))

    @property
    def rom_width(self) -> int:
        return int(column_widths(self._stored).sum())

    @property
    def _stored(self) -> np.ndarray:
        stored = self.weights.astype(np.int64)
        if self.packed:  # a negative lower weight borrows from the upper one
            stored[:, 1::2] -= stored[:, : stored.shape[1] & ~1 : 2] < 0
        return stored.reshape(len(stored), -1)

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        _, outputs, lanes = self.weights.shape
        stage = inputs[0].stage + rom_latency(self.storage) - 1
        flat = path.constants(self._stored, step.valid, stage, self.storage, "weights")
        rows = [flat[start : start + lanes] for start in range(0, len(flat), lanes)]

        sums = []
        for start in range(0, len(inputs), lanes):
            vector = inputs[start : start + lanes]
            for first, live in zip(range(0, outputs, 1 + self.packed), self.live, strict=True):
                used = np.flatnonzero(live).tolist()
                if self.packed and first + 1 < outputs:
                    sums += self._two_sums(path, vector, rows, first, used)
                else:
                    products = [path.multiply(vector[n], rows[first][n], self.ports) for n in used]
                    sums.append(path.total(term for terms in products for term in terms))
        if self.beats == 1:
            return sums
        return accumulate(path, sums, self.sums * self.pixels, step, self.folds, add_to)

    def _two_sums(
        self,
        path: Datapath,
        vector: list[Term],
        rows: list[list[Term]],
        first: int,
        used: list[int],
    ) -> list[Term]:
        assert self.ports is not None
        pair = self.weights[:, first : first + 2].astype(np.int64)
        low, high = reach(pair, self.span)

        def span(lanes: list[int], which: int) -> Span:
            ends = low[:, which, lanes].sum(axis=1).min(), high[:, which, lanes].sum(axis=1).max()
            return min(int(ends[0]), -1), int(ends[1])

        room = self.ports[0] - _upper_bits(self.weights)
        size = 1 << levels(len(used))
        while True:
            groups = [used[start : start + size] for start in range(0, len(used), size)]
            if all(shape_of(*span(group, 0)).width <= room for group in groups):
                break
            size //= 2

        lower_sums, upper_sums = [], []
        for group in groups:
            gap = max(shape_of(*span(group, 0)).width, self.weight_bits)
            products = []
            for lane in group:
                lower, upper = rows[first][lane], rows[first + 1][lane]
                both = pair[:, 0, lane] + (pair[:, 1, lane] << gap)
                bits = Cat(lower.extended(gap), upper.extended(self.ports[0] - gap))
                factor = Term.of(bits, int(both.min()), int(both.max()), lower.stage)
                products += path.multiply(factor, vector[lane], self.ports)
            total = path.total(products)
            bits = total.extended(gap + shape_of(*span(group, 1)).width)
            lower_sums.append(Term.of(bits, *span(group, 0), total.stage))
            repaid = bits[gap:] + bits[gap - 1]
            upper_sums.append(path.register(repaid, *span(group, 1), total.stage, "upper"))
        return [path.total(lower_sums), path.total(upper_sums)]


def _upper_bits(weights: np.ndarray) -> int:
    return signed_bits(int(weights.min()) - 1, int(weights.max()))


def can_pack(weights: np.ndarray, span: Span, ports: Ports) -> bool:
    """Whether a product fits below a second weight in the wide port."""
    low, high = reach(np.array([weights.min(), weights.max()], np.int64), span)
    product = signed_bits(int(low.min()), int(high.max()))
    return ports is not None and product + _upper_bits(weights) <= ports[0]
