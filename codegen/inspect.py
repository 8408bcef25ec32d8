"""What a model holds, and what stops it from being built."""

from dataclasses import dataclass

from ..host.scaling import Shape
from .compile import Model, read_model
from .importers.problems import Problem, UnsupportedModel
from .model.network import Input, Node
from .model.steps import Clip
from .text import table


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    shape: Shape  # of its output
    macs: int  # for one image
    weights: int
    bits: int | None  # of its output, if the model has quantized that


@dataclass(frozen=True)
class Inspection:
    """The layers as they will be built; if there are problems, as far as they could be read."""

    layers: tuple[LayerSummary, ...]
    tail: tuple[str, ...]  # what the driver finishes
    problems: tuple[Problem, ...]

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def weights(self) -> int:
        return sum(layer.weights for layer in self.layers)

    def table(self) -> str:
        columns = {"layer": "", "kind": "", "output (HxWxC)": ""}
        columns |= {"bits": "d", "MACs": ",d", "weights": ",d"}
        rows = [
            (x.name, x.kind, "x".join(map(str, x.shape)), x.bits, x.macs, x.weights)
            for x in self.layers
        ]
        text = table(columns, rows, [("total", None, None, None, self.macs, self.weights)])
        return text + (f"\nThe driver finishes: {', '.join(self.tail)}." if self.tail else "")


def inspect(model: Model) -> Inspection:
    """List a model's layers, and every node or attribute that is not supported."""
    try:
        network = read_model(model)
    except UnsupportedModel as error:
        return Inspection(_summaries(error.nodes), (), error.problems)
    return Inspection(_summaries(network.nodes), tuple(s.function for s in network.tail), ())


def _summaries(nodes: tuple[Node, ...]) -> tuple[LayerSummary, ...]:
    summaries = []
    for node in nodes:
        operator, clip, grid = node.operator, node.finish.clip, node.finish.grid
        kind = "unsupported" if operator == Input() and summaries else operator.kind
        kind += "" if clip == Clip() else " + ReLU" if clip == Clip(0.0) else " + clip"
        weights, bits = operator.weight_count, grid and (grid.high - grid.low).bit_length()
        macs = weights * node.shape[0] * node.shape[1]
        summaries.append(LayerSummary(node.name, kind, node.shape, macs, weights, bits))
    return tuple(summaries)
