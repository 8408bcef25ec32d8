"""What an operator works with while it becomes integer layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import graph, layers
from ..layers import Edge, Layer, Requant
from ..model.network import Node
from . import fixed_point, formats
from .fixed_point import Term
from .formats import Format, Range
from .policy import Policy
from .statistics import Statistics

_INPUT_BITS = 12  # for the unquantized input of a quantized model
_FINEST_STEPS = 16  # of a result, to one step of its operands
_WIDE_LOGIT_BITS = 20  # with no calibration, logits must span the worst case


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the integer graph."""

    name: str
    format: Format
    samples: np.ndarray | None  # its codes for the calibration images

    @property
    def edge(self) -> Edge:
        return self.format.edge

    @property
    def term(self) -> Term:
        zero = self.edge.zero_point
        low, high = self.format.codes
        return Term(self.edge.scales, zero, min(low - zero, 0), max(high - zero, 0))


class Site:
    """One float node, its inputs as integers, and the layers emitted for it so far.

    With no calibration, a tensor that the model leaves unquantized gets a wide format that
    can't saturate.
    """

    def __init__(
        self, node: Node, inputs: Sequence[Value], policy: Policy, input_range: Range
    ) -> None:
        self.node, self.inputs, self.policy = node, tuple(inputs), policy
        self.emitted: list[graph.Node] = []
        self._input_range = input_range

    @property
    def statistics(self) -> Statistics | None:
        return self.policy.statistics.get(self.node.name)

    def choose(
        self,
        bounds: Range,
        unit: np.ndarray | None = None,
        *,
        finest: np.ndarray | float = 0.0,
        exact: bool = False,
        one_scale: bool = False,
    ) -> Format:
        """The node's output format, for a result that stays within `bounds`.

        Where the quantizer is free, scales are `unit` × a power of two and at least `finest`.
        """
        node, clip = self.node, self.node.finish.clip
        is_last = node is self.policy.network.nodes[-1]
        if node.finish.grid:
            chosen = formats.given(node.shape, node.finish.grid, clip)
        elif self.statistics:
            chosen = self.policy.choose(node, unit, finest, one_scale)
        else:
            bits = _WIDE_LOGIT_BITS if is_last else formats.MAX_BITS if node.inputs else _INPUT_BITS
            least = None if unit is None else float(unit.min())
            limits = clip(bounds[0]), clip(bounds[1])
            chosen = formats.covering(node.shape, limits, least, exact, bits).clipped(clip)
        return chosen.as_logits() if is_last and node.inputs else chosen

    def requantize(self, terms: Sequence[Term]) -> tuple[Requant, Format]:
        """The rounding that applies the node's `Finish` to a sum of terms, and its format."""
        finish = self.node.finish
        terms = [term.times(finish.scale.gain) for term in terms]
        bias = finish.scale.bias
        channels = self.node.shape[2]
        units = [
            np.abs(t.unit * np.ones(channels)).reshape(-1, channels).max(axis=0) for t in terms
        ]
        unit = np.where(units[0] > 0, units[0], units[0].max() or 1.0)
        parts = [part / unit.min() for part in (bias, *(term.unit for term in terms))]
        exact = all(np.allclose(part, np.rint(part), rtol=0, atol=1e-6) for part in parts)
        # A channel that the data never woke has no range, and would get a scale near zero.
        finest = np.min(units, axis=0) / _FINEST_STEPS
        output = self.choose(fixed_point.bounds(terms, bias), unit, finest=finest, exact=exact)
        if self.statistics and not finish.grid:
            # More fraction bits than these would only widen the adder.
            bias = np.rint(bias / output.edge.scales * 16) / 16 * output.edge.scales
        return self.rounding(terms, bias, output), output

    def rounding(self, terms: Sequence[Term], bias: np.ndarray, output: Format) -> Requant:
        return fixed_point.requant(terms, bias, output, self.node.finish.grid)

    def changes_nothing(self, rounding: Requant, output: Format) -> bool:
        """Whether the only input, as it stands, is already the result."""
        (source,) = self.inputs
        (low, high), before, after = source.format.codes, source.edge, output.edge
        is_last = self.node is self.policy.network.nodes[-1]
        return bool(
            (rounding.multipliers[0] == 1 << rounding.shift).all()
            and (rounding.offset == -rounding.zero_point << rounding.shift).all()
            and rounding.low <= low <= high <= rounding.high
            and before.zero_point == after.zero_point
            and np.allclose(before.scales, after.scales, rtol=1e-9, atol=0)
            and not is_last
        )

    def emit(
        self, layer: Layer, output: Format, inputs: Sequence[Value] = (), suffix: str = ""
    ) -> Value:
        """Add a layer that reads `inputs`, or else the node's own. Helpers take a `suffix`."""
        inputs = inputs or self.inputs
        name = self.node.name
        if suffix:
            name = f"{name}_{suffix}{len(self.emitted)}"
            while name in self.policy.network.by_name:
                name += "_"
        self.emitted.append(graph.Node(name, layer, tuple(x.name for x in inputs), output.edge))
        batches = [x.samples for x in inputs if x.samples is not None]
        if not batches:
            return Value(name, output, None)
        run = layer.reference(tuple(x.edge for x in inputs), output.edge)
        chunks = zip(*map(self.policy.network.chunks, batches), strict=True)
        results = [
            run(*(x.astype(np.float32) for x in chunk)).astype(output.dtype) for chunk in chunks
        ]
        return Value(name, output, np.concatenate(results))

    def move(
        self, layer: Layer, scales: np.ndarray, inputs: Sequence[Value] = (), suffix: str = ""
    ) -> Value:
        """As `emit`, for a layer whose output has its first input's integer type."""
        source, shape = (inputs or self.inputs)[0], self.node.shape
        edge = replace(source.edge, shape=shape, scales=np.resize(scales, shape[2]))
        return self.emit(layer, Format(edge, source.format.codes), inputs, suffix)

    def convert(self, value: Value, output: Format) -> Value:
        """The same numbers in another format."""
        ours, theirs = (
            (e.bits, e.signed, e.zero_point, *e.scales) for e in (value.edge, output.edge)
        )
        if ours == theirs:
            return value
        rounding = fixed_point.requant([value.term], np.zeros(()), output)
        return self.emit(layers.Affine(rounding), output, [value], suffix="convert")

    def inputs_on_one_scale(self) -> list[Value]:
        """The inputs in one wide format, in which all channels share a scale."""
        ends = np.hstack([fixed_point.bounds([x.term], np.zeros(())) for x in self.inputs])
        unit = min(float(x.edge.scales.min()) for x in self.inputs)
        extent, bits = (ends[0], ends[1]), formats.MAX_BITS
        return [
            self.convert(x, formats.covering(x.edge.shape, extent, unit, False, bits))
            for x in self.inputs
        ]

    def enter(self) -> Value:
        """The graph's input, still without samples."""
        ends = [self.node.finish.scale(end) for end in self._input_range]
        output = self.choose((np.minimum(*ends), np.maximum(*ends)))
        return Value(self.node.name, output, None)
