"""The plan, as its users see it."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from tabulate import SEPARATING_LINE, tabulate

from ..circuit.parts import Resources
from ..graph import Graph
from .design import Design
from .device import Device, load_device
from .pipeline import Pipeline, identifiers
from .search import find_design


@dataclass(frozen=True)
class Row:
    """One layer. Resources are estimates, and include the buffers on its inputs."""

    name: str
    kind: str
    engine: str
    lanes: int  # products a cycle, or else elements a beat
    cycles: int  # an image
    use: float  # the share of the time for which its lanes do useful work
    memory_bits: int
    lut: int
    ff: int
    dsp: int
    bram: float


@dataclass(frozen=True)
class Probe:
    """A layer's output, on wires of the pipeline's module whose names start with `signal`."""

    layer: str
    signal: str
    pixels: int
    lanes: int  # of each pixel
    bits: int
    signed: bool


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
    def rows(self) -> tuple[Row, ...]:
        parts, cycles = self.design.layer_parts, defaultdict(int)
        for cell in self.design.netlist.cells:
            cycles[cell.layer] = max(cycles[cell.layer], cell.stage.cycles)
        rows = []
        for node in self.graph.nodes:
            chain, macs = self.design.circuits[node.name], node.layer.macs(node.output)
            lut, ff, dsp, bram = self.design.family.resources(parts[node.name])
            busy = macs / chain.lanes if chain.lanes else cycles[node.name]
            rows.append(
                Row(
                    name=node.name,
                    kind=type(node.layer).__name__,
                    engine=chain.engine,
                    lanes=chain.lanes or chain.stream.lanes,
                    cycles=cycles[node.name],
                    use=min(busy, cycles[node.name]) / self.cycles_per_image,
                    memory_bits=round(parts[node.name].bits),
                    lut=round(lut),
                    ff=round(ff),
                    dsp=round(dsp),
                    bram=float(bram),
                )
            )
        return tuple(rows)

    @cached_property
    def probes(self) -> tuple[Probe, ...]:
        names, probes = identifiers(self.design), []
        for node in self.graph.nodes:
            stream, edge = self.design.circuits[node.name].stream, node.output
            lanes = stream.lanes // stream.pixels
            probes.append(
                Probe(node.name, names[node.name], stream.pixels, lanes, edge.bits, edge.signed)
            )
        return tuple(probes)

    def build(self) -> Pipeline:
        return Pipeline(self.design)

    def table(self) -> str:
        lines: list = [
            [
                r.name,
                r.kind,
                r.engine,
                r.lanes,
                r.cycles,
                r.use,
                r.memory_bits,
                r.lut,
                r.dsp,
                r.bram,
            ]
            for r in self.rows
        ]
        lut, _, dsp, bram = self.resources
        bits = sum(row.memory_bits for row in self.rows)
        total = [
            "kernel, estimated",
            None,
            None,
            None,
            self.cycles_per_image,
            None,
            bits,
            round(lut),
            round(dsp),
            bram,
        ]
        headers = [
            "layer",
            "kind",
            "engine",
            "lanes",
            "cycles",
            "use",
            "memory bits",
            "LUT",
            "DSP",
            "BRAM",
        ]
        formats = ["", "", "", "", "", ".0%", "", "", "", "g"]
        return tabulate([*lines, SEPARATING_LINE, total], headers, floatfmt=formats, intfmt=",")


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
