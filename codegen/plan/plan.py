"""The plan, as its users see it."""

import os
from collections import defaultdict
from dataclasses import astuple, dataclass
from functools import cached_property

from ...host.manifest import LayerPlan, Probe
from ..circuit.parts import Resources
from ..graph import Graph, Node
from ..text import table
from .design import Design
from .device import Device, load_device
from .pipeline import Pipeline, identifiers
from .search import find_design

_COLUMNS = {"layer": "", "kind": "", "engine": "", "lanes": ",d", "cycles": ",d", "use": ".0%"}
_COLUMNS |= {"memory bits": ",d", "LUT": ",.0f", "FF": ",.0f", "DSP": ",.0f", "BRAM": "g"}


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    design: Design
    device: Device | None

    @property
    def cycles_per_image(self) -> int:
        return self.design.cycles

    @property
    def latency_cycles(self) -> int:
        """Of the bare pipeline, for a lone image."""
        return self.design.latency

    @property
    def resources(self) -> Resources:
        """An estimate for the whole kernel."""
        return self.design.resources

    @cached_property
    def rows(self) -> tuple[LayerPlan, ...]:
        cycles: dict[str, int] = defaultdict(int)
        for cell in self.design.netlist.cells:
            cycles[cell.layer] = max(cycles[cell.layer], int(cell.stage.cycles))
        return tuple(self._row(node, cycles[node.name]) for node in self.graph.nodes)

    @cached_property
    def probes(self) -> tuple[Probe, ...]:
        names, probes = identifiers(self.design), []
        for node in self.graph.nodes:
            stream, element = self.design.circuits[node.name].stream, node.output.element
            beat = int(stream.pixels), int(stream.lanes // stream.pixels)
            probes.append(Probe(node.name, names[node.name], *beat, element.width, element.signed))
        return tuple(probes)

    def build(self) -> Pipeline:
        return Pipeline(self.design)

    def table(self) -> str:
        bits, rate = sum(row.memory_bits for row in self.rows), self.cycles_per_image
        total = "kernel, estimated", None, None, None, rate, None, bits, *self.resources
        return table(_COLUMNS, map(astuple, self.rows), [total])

    def _row(self, node: Node, cycles: int) -> LayerPlan:
        chain, parts = self.design.circuits[node.name], self.design.layer_parts[node.name]
        lut, ff, dsp, bram = self.design.family.resources(parts)
        busy = node.layer.macs(node.output) / chain.lanes if chain.lanes else cycles
        return LayerPlan(
            name=node.name,
            kind=type(node.layer).__name__,
            engine=chain.engine,
            lanes=int(chain.lanes or chain.stream.lanes),
            cycles=cycles,
            use=float(min(busy, cycles) / self.cycles_per_image),
            memory_bits=round(parts.bits),
            lut=round(lut),
            ff=round(ff),
            dsp=round(dsp),
            bram=float(bram),
        )


def plan(
    graph: Graph,
    *,
    cycles_per_image: int | None = None,
    device: str | os.PathLike[str] | Device | None = None,
    bus_width: int = 128,
) -> Plan:
    """Plan the hardware of `graph`.

    With a rate, it is the cheapest design that meets it. With a device alone, it is the fastest
    that fits. With neither, it is one that builds in about a minute.
    """
    loaded = None if device is None else load_device(device)
    return Plan(graph, find_design(graph, cycles_per_image, loaded, bus_width), loaded)
