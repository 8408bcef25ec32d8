"""The ways to fold a convolution onto multipliers or adder graphs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...hdl.adders import AdderGraph
from ...hdl.engine import ring_storage
from ...hdl.matvec import MatVec, can_pack
from ..circuit.chain import Chain, Target, divisors, few, lane_choices
from ..circuit.parts import Family, Parts, adders, counter
from ..circuit.slide import JUNK, window_order
from .base import Edge
from .geometry import Geometry
from .requant import Requant, product_parts

_FOLDINGS_KEPT = 6
# Past these sizes, logic loses to multipliers and only slows the planner or the generator down.
_MOST_MULTIPLIERS_IN_LOGIC = 160
_MOST_WEIGHTS_IN_A_GRAPH = 5000


@dataclass(frozen=True)
class Folding:
    window_lanes: int  # channels a beat, going into the window
    inputs: int  # elements a beat, going into the unit
    beats: int
    outputs: int  # a step
    folds: int


@dataclass(frozen=True, eq=False)
class ConvCircuits:
    weights: np.ndarray
    geometry: Geometry
    groups: int
    requant: Requant
    source: Edge
    output: Edge
    target: Target
    start: Chain  # carries the source
    _known_vectors: dict[int, list[tuple[Chain, np.ndarray]]] = field(default_factory=dict)

    def all(self) -> Iterator[Chain]:
        if self.groups > 1 and not self._whole_image:
            yield from self._grouped()
            return
        # A dense layer's time adds to the latency in full, so it is worth trying faster too.
        budgets = [self._budget >> n for n in ((0, 2, 4) if self._whole_image else (0,))]
        for folding in dict.fromkeys(f for budget in budgets for f in self._foldings(budget)):
            yield from self._folded(folding)
        if self.target.on_device and self.weights.size <= _MOST_WEIGHTS_IN_A_GRAPH:
            yield from self._adder_graphs()

    @property
    def _whole_image(self) -> bool:
        return self.geometry.covers(*self.source.shape[:2])

    @cached_property
    def _pixels(self) -> int:
        return self.output.stream(self.target).pixels

    @cached_property
    def _cycles(self) -> int:
        """For each output pixel, or each beat of several."""
        return max(1, self.target.cycles * self._pixels // self.output.pixels)

    @property
    def _budget(self) -> int:
        """Steps to fold over. A beat of several pixels holds them whole, so it can't be folded."""
        return self._cycles if self._pixels == 1 else 1

    @cached_property
    def _matrix(self) -> np.ndarray:
        """[output, tap × channels + channel], with zeros between groups."""
        outputs, _, _, fan_in = self.weights.shape
        dense = np.zeros((outputs, len(self.geometry.taps), self.groups, fan_in), np.int64)
        group = np.arange(outputs) // (outputs // self.groups)
        dense[np.arange(outputs), :, group] = self.weights.reshape(outputs, -1, fan_in)
        return dense.reshape(outputs, -1)

    @cached_property
    def _lane_choices(self) -> list[int]:
        return lane_choices(self.source.stream(self.target), self.source.shape[1])

    def _vectors(self, lanes: int) -> list[tuple[Chain, np.ndarray]]:
        """Chains of the vectors to multiply, each with the matrix column of every element."""
        if lanes not in self._known_vectors:
            found = self._find_vectors(lanes)
            self._known_vectors[lanes] = [pair for pair in found if pair[0].meets(self.target)]
        return self._known_vectors[lanes]

    def _find_vectors(self, lanes: int) -> Iterator[tuple[Chain, np.ndarray]]:
        chain = self.start.to(lanes)
        if self._whole_image:
            columns = np.arange(self._matrix.shape[1]).reshape(-1, self.source.channels)
            order = chain.stream.tile(columns, JUNK).ravel()
            yield chain.viewed_as(1, len(order)), order
            return
        order = window_order(chain.stream, len(self.geometry.taps))
        for windows in self.geometry.windows(
            chain, self.source, self.source.zero_point, self.target
        ):
            yield windows, order

    def _foldings(self, budget: int) -> list[Folding]:
        """The few that take at most `budget` cycles a pixel with the fewest products a cycle."""
        stream, channels, found = self.source.stream(self.target), self.output.channels, []
        taps, columns = len(self.geometry.taps), self.geometry.kernel[1]
        for lanes in self._lane_choices:
            arriving, narrow = replace(stream, lanes=lanes), min(lanes, stream.length)
            if self._whole_image:
                length, splits = arriving.beats * lanes, [lanes]
            else:
                length = len(window_order(arriving, taps))
                splits = [narrow * n for n in (taps, columns, 1)]
            for inputs in splits:
                beats = -(-length // inputs)
                if beats <= budget:
                    least = -(-channels // (budget // beats))
                    for outputs in (least, min(channels, least + least % 2)):  # pairs can be packed
                        found.append(
                            Folding(lanes, inputs, beats, outputs, -(-channels // outputs))
                        )

        kept: dict[tuple[int, int], Folding] = {}
        for folding in sorted(found, key=lambda f: (f.inputs + 1) * f.outputs):
            if len(kept) < _FOLDINGS_KEPT and self._vectors(folding.window_lanes):
                kept.setdefault((folding.inputs, folding.outputs), folding)
        return list(kept.values())

    def _folded(self, folding: Folding) -> Iterator[Chain]:
        shape = folding.folds, folding.outputs, folding.beats, folding.inputs
        for chain, order in self._vectors(folding.window_lanes):
            table = self._table(order, shape[0] * shape[1], shape[2] * shape[3])
            steps = table.reshape(shape).transpose(2, 0, 1, 3).reshape(-1, shape[1], shape[3])
            chain = chain.to(folding.inputs * self._pixels)
            yield from self._multipliers(chain, steps, folding.folds, folding.beats)

    def _table(self, order: np.ndarray, rows: int, columns: int) -> np.ndarray:
        """The matrix with its columns in `order`, filled up with zeros."""
        table = np.zeros((rows, columns), np.int64)
        table[: len(self._matrix), : len(order)] = np.where(
            order == JUNK, 0, self._matrix[:, order]
        )
        return table

    def _grouped(self) -> Iterator[Chain]:
        """Each beat holds whole groups, so its outputs depend on that beat alone."""
        outputs, _, _, fan_in = self.weights.shape
        least = self.source.stream(self.target).lanes
        whole = sorted({-(-self.groups // beats) * fan_in for beats in range(1, self.groups + 1)})
        choices = [n for n in whole if n >= least][:3] + few(self._lane_choices)
        for lanes in dict.fromkeys(choices):
            narrow = min(lanes, self.source.channels)
            abreast = narrow // fan_in * (outputs // self.groups)
            for chain, order in self._vectors(lanes):
                inputs = narrow * len(self.geometry.taps)
                beats = -(-len(order) // inputs)
                if beats > self._budget or narrow % fan_in:
                    continue
                table = self._table(order, beats * abreast, beats * inputs)
                blocks = np.einsum("bobi->boi", table.reshape(beats, abreast, beats, inputs))
                # Folding across groups would mix their inputs, and fill the zeros between them.
                may_fold = narrow == fan_in
                folds = max(
                    n for n in divisors(abreast if may_fold else 1) if n * beats <= self._budget
                )
                steps = blocks.reshape(beats * folds, -1, inputs)
                yield from self._multipliers(chain.to(inputs * self._pixels), steps, folds, 1)

    def _multipliers(
        self, chain: Chain, steps: np.ndarray, folds: int, beats: int
    ) -> Iterator[Chain]:
        span, lanes = self.source.span, int(steps.any(axis=0).sum()) * self._pixels
        for ports in self.target.multipliers:
            if ports is None and lanes > _MOST_MULTIPLIERS_IN_LOGIC:
                continue
            packed = self.groups < self.source.channels or self.groups == 1
            packed = packed and steps.shape[1] > 1 and can_pack(steps, span, ports)
            engine = "packed multipliers" if packed else "multipliers" if ports else "logic"
            for storage in self.target.storages(len(steps), "logic"):
                unit = MatVec(steps, span, folds, beats, self._pixels, ports, packed, storage)
                named = replace(chain, engine=engine, lanes=lanes)
                parts = _matvec_parts(unit, self.target.family)
                yield from self._requantized(self.requant, named, unit, parts)

    def _adder_graphs(self) -> Iterator[Chain]:
        bits, stream = self.source.bits, self.source.stream(self.target)
        steps = -(-bits // -(-bits // min(bits, self._cycles)))
        requant = self.requant.plus(self.source.low * self._matrix.sum(axis=1))
        for lanes in dict.fromkeys((stream.lanes, max(stream.lanes, stream.length))):
            for chain, order in self._vectors(lanes):
                matrix = self._table(order, len(self._matrix), len(order))
                unit = AdderGraph(matrix, self.source.element, steps, self._pixels)
                engine = "adder graph" if steps == 1 else f"{unit.digit_bits}-bit serial graph"
                products = -(-np.count_nonzero(matrix) * self._pixels // steps)
                named = replace(
                    chain.to(len(order) * self._pixels), engine=engine, lanes=int(products)
                )
                yield from self._requantized(requant, named, unit, _graph_parts(unit))

    def _requantized(
        self, requant: Requant, chain: Chain, unit: MatVec | AdderGraph, parts: Parts
    ) -> Iterator[Chain]:
        spans = [self.source.span] * chain.stream.lanes
        result = min(low for low, _ in unit.sums), max(high for _, high in unit.sums)
        return requant.after(chain, unit, parts, spans, result, self.output, self.target, "matvec")


def _matvec_parts(unit: MatVec, family: Family) -> Parts:
    steps, outputs, _ = unit.weights.shape
    multipliers, sum_bits = int(unit.live.sum()), unit.outputs.elem_shape.width
    product_bits = unit.input_bits + unit.weight_bits - 1
    if unit.packed:
        lanes = Parts(dsp=1, ff=2 * product_bits) * multipliers
        lanes += adders(2 * product_bits + 2) * (multipliers - len(unit.live))
        lanes += Parts(ff=sum_bits) * outputs
    else:
        lanes = product_parts(unit.input_bits, unit.weight_bits, unit.ports) * multipliers
        lanes += adders(-product_bits * outputs)  # n products take n - 1 adders
    if unit.beats > 1:
        lanes += adders(sum_bits * outputs)
        lanes += family.delay_line(
            sum_bits * outputs, max(unit.folds - 2, 0), ring_storage(unit.folds)
        )
        lanes += Parts(ff=sum_bits * outputs)
    return lanes * unit.pixels + family.rom(unit.rom_width, steps, unit.storage) + counter(steps)


def _graph_parts(unit: AdderGraph) -> Parts:
    outputs, inputs = unit.weights.shape
    terms, digit = int(unit.terms.sum()), unit.digit_bits
    sum_bits = unit.outputs.elem_shape.width
    # Sharing grows with the matrix; these figures follow the graphs of trained weights.
    shared = terms * min(1, 0.98 * (outputs * inputs) ** -0.082)
    bits = shared * (0.87 * digit + 2.68)
    parts = Parts(graph=bits, ff=1.4 * bits)
    if unit.steps > 1:
        parts += adders(sum_bits * outputs) + Parts(ff=sum_bits * outputs + inputs * digit)
        parts += Parts(mux=inputs * (unit.element.width - digit))
    return parts * unit.pixels
