"""The float graph. Every tensor is `[N, H, W, C]`, whatever the model's own layout."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...host.scaling import ModelInput, Shape, TailStep
from .steps import Finish

if TYPE_CHECKING:
    from ..quantize.site import Site, Value

_CHUNK_ELEMENTS = 1 << 17  # a tensor of this size stays in the processor's cache


class Scaling(Enum):
    """Where an operator's output scales come from."""

    OWN = auto()  # it rounds its result, so it can absorb a `Finish`
    TIED = auto()  # the same, and cheapest if all its scales differ by powers of two
    KEPT = auto()  # it moves codes, and they keep their scales


class Operator(ABC):
    """A float operation: a frozen dataclass."""

    scaling: ClassVar[Scaling] = Scaling.OWN

    @abstractmethod
    def run(self, *batches: np.ndarray) -> np.ndarray:
        """What the operator means."""

    @abstractmethod
    def lower(self, site: "Site") -> "Value":
        """Emit the integer layers that compute it."""

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def weight_count(self) -> int:
        """Weights, each of which is used once for every output pixel."""
        return 0

    @property
    def has_float_weights(self) -> bool:
        return False

    @property
    def wants_one_scale(self) -> bool:
        """Whether its input's channels should share a scale."""
        return False

    def keep(self, channels: np.ndarray) -> "Operator | None":
        """The same on some channels only. None if it mixes channels, or changes a zero."""
        return None


@dataclass(frozen=True)
class Input(Operator):
    """The model's input. The driver applies its `Finish`."""

    def run(self, *batches: np.ndarray) -> np.ndarray:
        return batches[0]

    def lower(self, site: "Site") -> "Value":
        return site.enter()


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    operator: Operator
    inputs: tuple[str, ...]
    shape: Shape
    finish: Finish = field(default_factory=Finish)


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes in running order, from the `Input` to the logits; then the driver's tail."""

    input: ModelInput
    nodes: tuple[Node, ...]
    tail: tuple[TailStep, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    @property
    def largest_tensor(self) -> int:
        return max(int(np.prod(node.shape)) for node in self.nodes)

    def needing_calibration(self) -> Node | None:
        """The first node whose range the model's own grids don't bound closely enough.

        Without data, ranges are worst cases, and each unquantized product loosens them.
        """
        if not any(node.finish.grid for node in self.nodes):
            return self.nodes[0]
        products: dict[str, int] = {}
        for node in self.nodes:
            count = max((products[name] for name in node.inputs), default=0)
            count += bool(node.operator.weight_count)
            products[node.name] = 0 if node.finish.grid else count
            if products[node.name] > 1 + (node is self.nodes[-1]):
                return node
        return None

    def ending_at(self, output: str, nodes: Iterable[Node] | None = None) -> "Network":
        """This network, or one of other `nodes`, without all that `output` doesn't need."""
        needed, kept = {output}, []
        for node in reversed(list(self.nodes if nodes is None else nodes)):
            if node.name in needed:
                needed.update(node.inputs)
                kept.append(node)
        return replace(self, nodes=tuple(reversed(kept)))

    def chunks(self, images: np.ndarray) -> list[np.ndarray]:
        step = max(1, _CHUNK_ELEMENTS // self.largest_tensor)
        return [images[start : start + step] for start in range(0, len(images), step)]

    def trace(self, batch: np.ndarray) -> Iterator[tuple[Node, np.ndarray, np.ndarray]]:
        """Each node, with its result before and after clipping and rounding."""
        live: dict[str, np.ndarray] = {}
        for node in self.nodes:
            operands = [live[name] for name in node.inputs] or [batch]
            with np.errstate(all="ignore"):
                scaled = node.finish.scale(node.operator.run(*operands))
                live[node.name] = node.finish.limit(scaled)
            yield node, scaled, live[node.name]
            for name in set(node.inputs):
                if self.readers[name][-1] is node:
                    del live[name]

    def run(self, images: np.ndarray) -> np.ndarray:
        """The model's output `[N, classes]` for float images `[N, H, W, C]`."""
        output = np.concatenate(
            [
                result.reshape(len(chunk), -1)
                for chunk in self.chunks(images)
                for node, _, result in self.trace(chunk)
                if node is self.nodes[-1]
            ]
        )
        for step in self.tail:
            output = step(output)
        return output
