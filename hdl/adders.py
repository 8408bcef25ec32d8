"""Constant matrices as graphs of shared adders, with no multiplier and no ROM."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Const, Shape
from amaranth.lib.data import ArrayLayout

from .datapath import Datapath, Term, levels, shape_of, signed_digits
from .engine import Cadence, Span, Step, Unit, accumulate, add_to
from .matvec import reach
from .stream import select

# Shared sums join terms at most this many places apart; more would widen the adders after them.
_FARTHEST = 1


def digit_counts(weights: np.ndarray) -> np.ndarray:
    """`len(signed_digits(weight))` for every weight."""
    magnitude = np.abs(weights.astype(np.int64))
    return np.bitwise_count(magnitude ^ 3 * magnitude).astype(np.int64)


@dataclass(frozen=True, eq=False)
class AdderGraph(Unit):
    """Exact sums of `weights[output, input] × (input - the lowest value of its element)`.

    A beat holds the whole vector of each of `pixels` pixels. It lasts `steps` steps, each of which
    feeds the graph one digit of every input, the highest first; fewer bits make narrower adders.
    """

    weights: np.ndarray
    element: Shape
    steps: int = 1
    pixels: int = 1

    @property
    def digit_bits(self) -> int:
        return -(-self.element.width // self.steps)

    @property
    def cadence(self) -> Cadence:
        return Cadence(interval=self.steps, rounds=self.steps)

    @cached_property
    def terms(self) -> np.ndarray:
        """How many shifted inputs each output sums."""
        return digit_counts(self.weights).sum(axis=1)

    @property
    def latency(self) -> int:
        return levels(int(self.terms.max())) + 2 * (self.steps > 1)

    @cached_property
    def sums(self) -> list[Span]:
        low, high = reach(self.weights.astype(np.int64), (0, (1 << self.element.width) - 1))
        return list(zip(low.sum(axis=1).tolist(), high.sum(axis=1).tolist(), strict=True))

    @property
    def outputs(self) -> ArrayLayout:
        lows, highs = zip(*self.sums, strict=True)
        return ArrayLayout(shape_of(min(lows), max(highs)), self.pixels * len(lows))

    def compute(self, path: Datapath, inputs: list[Term], step: Step) -> list[Term]:
        digits = [self._digit(path, term, step) for term in inputs]
        lanes, sums = self.weights.shape[1], []
        for start in range(0, len(digits), lanes):
            nodes = digits[start : start + lanes]
            adders, rows = self._shared
            for a, b, shift, negative in adders:
                nodes.append(path.add(nodes[a], nodes[b].scaled(shift, negative)))
            sums += [path.total(nodes[n].scaled(s, neg) for n, s, neg in row) for row in rows]
        if self.steps == 1:
            return sums
        return accumulate(
            path,
            sums,
            self.sums * self.pixels,
            step,
            ring=1,
            combine=lambda earlier, term: add_to(earlier.shift_left(self.digit_bits), term),
        )

    def _digit(self, path: Datapath, term: Term, step: Step) -> Term:
        width = self.digit_bits
        if self.steps == 1:
            return Term.of(term.from_lowest, 0, (1 << width) - 1, term.stage)
        bits = Cat(term.from_lowest, Const(0, self.steps * width - self.element.width))
        choices = [bits.word_select(n, width) for n in reversed(range(self.steps))]
        digit = select(path.delay(step.phase, term.stage).value, choices)
        return path.register(digit, 0, (1 << width) - 1, term.stage, "digit")

    @cached_property
    def _shared(self) -> tuple[list["Adder"], list[list["Use"]]]:
        return share_adders(self.weights)


Use = tuple[int, int, bool]  # a node, shifted and perhaps negated
Adder = tuple[int, int, int, bool]  # a node, plus a use of another


def share_adders(weights: np.ndarray) -> tuple[list[Adder], list[list[Use]]]:
    """Find the sums that several outputs need. Returns them, and what each output still sums.

    Nodes are the inputs, then the adders. Only nodes of one depth are joined, so no output's tree
    gets deeper than it would be without sharing.
    """
    fresh = [
        [(node, *digit) for node, weight in enumerate(row) for digit in signed_digits(weight)]
        for row in weights.tolist()
    ]
    adders: list[Adder] = []
    left: list[list[Use]] = [[] for _ in fresh]
    while any(fresh):
        uses = [(output, *use) for output, row in enumerate(fresh) for use in row]
        fresh = [[] for _ in fresh]
        free = [True] * len(uses)
        for pairs in _common_pairs(np.array(uses, np.int64), free):
            _, a, a_shift, a_negative = uses[pairs[0][0]]
            _, b, b_shift, b_negative = uses[pairs[0][1]]
            for first, _ in pairs:
                output, _, shift, negative = uses[first]
                fresh[output].append((weights.shape[1] + len(adders), shift, negative))
            adders.append((a, b, b_shift - a_shift, a_negative != b_negative))
        for (output, node, shift, negative), unpaired in zip(uses, free, strict=True):
            if unpaired:
                left[output].append((node, shift, negative))
    return adders, left


def _common_pairs(uses: np.ndarray, free: list[bool]) -> list[list[list[int]]]:
    """Greedily pair off uses, the commonest kind of pair first, and mark them in `free`."""
    output, node, shift, negative = uses.T
    found = []
    for members in np.split(np.arange(len(uses)), np.flatnonzero(np.diff(output)) + 1):
        apart = shift[members] - shift[members, None]
        ordered = (apart > 0) | ((apart == 0) & (node[members] > node[members, None]))
        found.append(members[np.argwhere(ordered & (apart <= _FARTHEST))])
    pairs = np.concatenate(found)
    a, b = pairs.T
    nodes = int(node.max()) + 1
    kind = ((shift[b] - shift[a]) * nodes + node[a]) * nodes + node[b]
    kind = 2 * kind + (negative[a] ^ negative[b])
    order = np.argsort(kind, kind="stable")
    _, starts, counts = np.unique(kind[order], return_index=True, return_counts=True)
    common = counts > 1
    queue = [
        (-n, at, n) for at, n in zip(starts[common].tolist(), counts[common].tolist(), strict=True)
    ]
    heapq.heapify(queue)

    listed, chosen = pairs[order].tolist(), []
    while queue:
        claimed, at, size = heapq.heappop(queue)
        taken: set[int] = set()
        available = []
        for pair in listed[at : at + size]:
            if free[pair[0]] and free[pair[1]] and taken.isdisjoint(pair):
                available.append(pair)
                taken.update(pair)
        # Counts only fall, so a kind whose count still holds is the commonest one.
        if len(available) == -claimed:
            chosen.append(available)
            for use in taken:
                free[use] = False
        elif len(available) > 1:
            heapq.heappush(queue, (-len(available), at, size))
    return chosen
