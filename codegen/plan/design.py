"""The cheapest design that meets one rate."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...host.progress import counted
from ..circuit.chain import Chain, Target, without_junk
from ..circuit.parts import FAMILIES, Family, Parts, Resources
from ..circuit.stage import Buffer, Elastic, Stream
from ..graph import Graph, Node
from .buffers import buffer_choices, likely_capacity
from .device import Device
from .netlist import Cell, Netlist, wire
from .schedule import schedule
from .solver import choose

_DEFAULT_FAMILY = "xcup"
# Prices, in LUTs. LUTs decide whether a design routes, so idle hard blocks come cheap.
_FF_PRICE, _DSP_PRICE, _PRICE_OF_18_KB = 0.1, 25, 110
_LATENCY_PRICE = 5000  # of one image's time
# The share of LUTs and flip-flops kept back for the cost model's error.
_MARGIN = Resources(lut=0.02, ff=0.02)


class TooFastError(Exception):
    """No circuit of this layer meets the rate."""

    def __init__(self, layer: str) -> None:
        self.layer = layer


@dataclass(frozen=True)
class Design:
    circuits: dict[str, Chain]
    netlist: Netlist
    buffers: dict[Cell, Buffer]
    family: Family
    cycles: int
    latency: int

    @cached_property
    def layer_parts(self) -> dict[str, Parts]:
        parts: dict[str, Parts] = defaultdict(Parts)
        for cell in self.netlist.cells:
            buffer = self.buffers.get(cell)
            parts[cell.layer] += cell.stage.parts + (buffer.parts if buffer else Parts())
        return parts

    @property
    def resources(self) -> Resources:
        """Of the whole kernel."""
        return self.family.resources(sum(self.layer_parts.values(), Parts())) + self.family.shell

    @property
    def cautious_resources(self) -> Resources:
        """What a device must have for this design to fit, if the estimate is a little low."""
        return Resources(*np.divide(self.resources, np.subtract(1, _MARGIN)).tolist())


def input_stream(graph: Graph, target: Target) -> Stream:
    stream = graph.input.stream(target)
    return replace(stream, lanes=without_junk(stream))


def design(graph: Graph, cycles: int, device: Device | None, least_cycles: int) -> Design:
    """Images come no faster than `least_cycles`. The design may not fit: see its resources."""
    family = FAMILIES[device.family if device else _DEFAULT_FAMILY]
    target = Target(cycles, family, on_device=device is not None)
    rates = np.array(Resources(1, _FF_PRICE, _DSP_PRICE, _PRICE_OF_18_KB * family.block_halves))
    limits = np.array(device.limits) if device else np.full(len(rates), np.inf)
    budget = limits * np.subtract(1, _MARGIN) - np.array(family.shell)

    nodes = counted(f"Planning for {cycles:,} cycles", graph.nodes)
    options = [_options(graph, node, target) for node in nodes]
    needs = [np.array([_estimate(chain, target) for chain in chains]) for chains in options]
    prices = [
        need @ rates + _LATENCY_PRICE * np.array([_delay(chain) for chain in chains]) / cycles
        for need, chains in zip(needs, options, strict=True)
    ]
    source = input_stream(graph, target)
    entry = Chain(source).to(graph.input.stream(target).lanes)

    # Buffers between layers are known only once the circuits are: choose again, leaving room.
    reserve = np.zeros(len(limits))
    attempts = 3
    while True:
        picks = choose(prices, needs, budget - reserve)
        circuits = {node.name: o[n] for node, o, n in zip(graph.nodes, options, picks, strict=True)}
        netlist = wire(graph, entry, source, circuits)
        period = int(max(least_cycles, *(cell.stage.cycles for cell in netlist.cells)))
        timing = schedule(netlist, period)
        fixed = family.resources(sum((cell.stage.parts for cell in netlist.cells), Parts()))
        buffers = _buffers(timing.capacities, family, rates, budget - fixed)
        result = Design(circuits, netlist, buffers, family, period, timing.latency)
        used = np.subtract(result.resources, family.shell)
        planned = sum(need[n] for need, n in zip(needs, picks, strict=True))
        attempts -= 1
        if not attempts or (used <= budget).all() or (planned > budget - reserve).any():
            return result
        reserve = np.maximum(reserve, used - planned)


def _options(graph: Graph, node: Node, target: Target) -> list[Chain]:
    # The loss head takes one logit a beat.
    lanes = 1 if node is graph.nodes[-1] else node.output.stream(target).lanes
    chains = (
        c.to(lanes) for c in node.layer.circuits(graph.input_edges(node), node.output, target)
    )
    fast = [chain for chain in chains if chain.meets(target)]
    if not fast:
        raise TooFastError(node.name)
    return fast


def _estimate(chain: Chain, target: Target) -> Resources:
    family, parts = target.family, Parts()
    for stage in chain.every_stage:
        parts += stage.parts
        if isinstance(stage, Elastic):
            parts += buffer_choices(stage, likely_capacity(stage, target.cycles), family)[0].parts
    if chain.stages and not isinstance(chain.stages[-1], Elastic):
        parts += family.fifo(chain.stream.width, 4, "distributed")
    return family.resources(parts)


def _delay(chain: Chain) -> float:
    """About how long a pixel stays in the circuit."""
    stages = chain.every_stage
    slowest = max((stage.cycles for stage in stages if isinstance(stage, Elastic)), default=0)
    return sum(stage.latency for stage in stages) + slowest / chain.stream.records


def _buffers(
    capacities: dict[Cell, int], family: Family, rates: np.ndarray, budget: np.ndarray
) -> dict[Cell, Buffer]:
    options = {
        cell: buffer_choices(cell.stage, capacity, family)
        for cell, capacity in capacities.items()
        if isinstance(cell.stage, Elastic)
    }
    needs = [np.array([family.resources(b.parts) for b in choices]) for choices in options.values()]
    picks = choose([need @ rates for need in needs], needs, budget)
    return {cell: choices[n] for (cell, choices), n in zip(options.items(), picks, strict=True)}
