"""The integer graph. Its NumPy reference defines what the hardware must compute."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..host.errors import InputError
from .layers import Edge, Geometry, Layer, Reference, Requant
from .layers.base import exact_float, pixels, planes

# The reference works on as many images at once as keep a tensor in the processor's cache.
_CHUNK_ELEMENTS = 1 << 19


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    layer: Layer
    inputs: tuple[str, ...]  # names of earlier nodes, or of the graph's input
    output: Edge


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which they run. The last one gives the logits, in NHWC order."""

    input_name: str
    input: Edge
    nodes: tuple[Node, ...]

    def __post_init__(self) -> None:
        known = {self.input_name}
        for node in self.nodes:
            assert node.name not in known and known.issuperset(node.inputs), node.name
            known.add(node.name)
        unread = known.difference(*(node.inputs for node in self.nodes))
        assert unread == {self.nodes[-1].name}, unread

    @property
    def output(self) -> Edge:
        return self.nodes[-1].output

    @cached_property
    def edges(self) -> dict[str, Edge]:
        return {self.input_name: self.input} | {node.name: node.output for node in self.nodes}

    def input_edges(self, node: Node) -> tuple[Edge, ...]:
        return tuple(self.edges[name] for name in node.inputs)

    def run(self, codes: np.ndarray) -> np.ndarray:
        """Logit codes `[N, classes]` for input codes `[N, H, W, C]`."""
        largest = max(edge.pixels * edge.channels for edge in self.edges.values())
        step = max(1, _CHUNK_ELEMENTS // largest)
        logits = np.empty((len(codes), self.output.pixels * self.output.channels), np.int64)
        for start in range(0, len(codes), step):
            for name, batch in self._evaluate(codes[start : start + step]):
                if name == self.nodes[-1].name:
                    logits[start : start + step] = batch.reshape(len(batch), -1)
        return logits

    def trace(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        """Every node's output codes `[N, H, W, C]`, by name."""
        return {name: batch.astype(np.int64) for name, batch in self._evaluate(codes)}

    def save(self, path: Path) -> None:
        """Write an .npz file of the arrays, with the structure as JSON in its `graph` entry."""
        arrays: dict[str, Any] = {}
        structure = json.dumps(_encode(self, arrays)).encode()
        np.savez(path, graph=np.frombuffer(structure, np.uint8), **arrays)

    @staticmethod
    def load(path: Path) -> "Graph":
        # An operator's module may define its own layer. Those modules import this one.
        from .model.operators import discover

        discover()
        kinds = (Graph, Node, Edge, Geometry, Requant, *Layer.__subclasses__())
        try:
            with np.load(path, allow_pickle=False) as arrays:
                structure = json.loads(arrays["graph"].tobytes())
                return _decode(structure, arrays, {kind.__name__: kind for kind in kinds})
        except Exception as error:  # a damaged archive can fail in any of a dozen ways
            raise InputError(
                f"{path} is not a readable integer model ({error!r}). Generate the bundle again."
            ) from error

    @cached_property
    def _references(self) -> list[Reference]:
        return [node.layer.reference(self.input_edges(node), node.output) for node in self.nodes]

    def _evaluate(self, codes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        last_reader = {name: node for node in self.nodes for name in node.inputs}
        batch = planes(codes.reshape(-1, *self.input.shape))
        live = {self.input_name: pixels(batch.astype(exact_float(self.input.magnitude), order="C"))}
        for node, reference in zip(self.nodes, self._references, strict=True):
            live[node.name] = reference(*(live[name] for name in node.inputs))
            yield node.name, live[node.name]
            live = {
                name: value for name, value in live.items() if last_reader.get(name) is not node
            }


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if dataclasses.is_dataclass(value):
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {"kind": type(value).__name__, "fields": fields}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: Mapping[str, np.ndarray], kinds: Mapping[str, type]) -> Any:
    match value:
        case {"array": key}:
            return arrays[key]
        case {"kind": kind, "fields": fields}:
            return kinds[kind](**{name: _decode(v, arrays, kinds) for name, v in fields.items()})
        case list():
            return tuple(_decode(item, arrays, kinds) for item in value)
    return value
