"""The chosen circuits, wired into one list of stages."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from amaranth.lib.data import ArrayLayout

from ...hdl.stream import Fifo, Fork, Processor, Skid, Storage
from ..circuit.chain import Chain
from ..circuit.parts import Parts
from ..circuit.stage import Elastic, Stage, Stream
from ..graph import Graph


@dataclass(eq=False)
class Cell:
    """A stage in its place. The first cell of a netlist stands for the pipeline's input."""

    stage: Stage
    layer: str
    inputs: list["Cell"]
    readers: list["Cell"] = field(default_factory=list)


@dataclass(frozen=True)
class Netlist:
    cells: list[Cell]  # every cell after its inputs
    outputs: dict[str, Cell]  # where each layer's result appears

    def add(self, stage: Stage, layer: str, inputs: list[Cell]) -> Cell:
        cell = Cell(stage, layer, inputs)
        self.cells.append(cell)
        for source in inputs:
            source.readers.append(cell)
        return cell

    def buffer_input(self, reader: Cell, port: int) -> Cell:
        """Put a buffer in front of one input of `reader`."""
        source = reader.inputs[port]
        cell = Cell(buffer_stage(source.stage.output), reader.layer, [source], [reader])
        source.readers[source.readers.index(reader)] = reader.inputs[port] = cell
        self.cells.insert(self.cells.index(reader), cell)
        return cell


def wire(graph: Graph, entry: Chain, source: Stream, circuits: Mapping[str, Chain]) -> Netlist:
    """`entry` leads from the pipeline's input, `source`, to the graph's input edge."""
    netlist, forks = Netlist([], {}), {}
    readers = Counter(name for node in graph.nodes for name in node.inputs)
    engines = {  # the layers that feed an engine directly
        node.inputs[0]
        for node in graph.nodes
        if any(isinstance(stage, Elastic) for stage in circuits[node.name].stages[:1])
    }

    def extend(layer: str, ends: list[Cell], stages: tuple[Stage, ...]) -> list[Cell]:
        for stage in stages:
            ends = [netlist.add(stage, layer, ends)]
        return ends

    def finish(layer: str, cell: Cell) -> None:
        # Ready is registered between layers, so no stall runs through more than one.
        registered = isinstance(cell.stage, Elastic) or (readers[layer] == 1 and layer in engines)
        if cell.inputs and not registered:
            cell = netlist.add(buffer_stage(cell.stage.output), layer, [cell])
        netlist.outputs[layer] = forks[layer] = cell
        if readers[layer] > 1:
            stream = cell.stage.output
            build, parts = partial(Fork, stream.layout, readers[layer]), Parts(control=5)
            forks[layer] = netlist.add(_passing("fork", build, stream, parts), layer, [cell])

    start = _passing("input", Processor, source, Parts())
    finish(graph.input_name, *extend(graph.input_name, [], (start, *entry.stages)))
    for node in graph.nodes:
        chain, ends = circuits[node.name], [forks[name] for name in node.inputs]
        if chain.feeders:
            pairs = zip(ends, chain.feeders, strict=True)
            ends = [extend(node.name, [end], feeder.stages)[0] for end, feeder in pairs]
        stages = chain.stages or (buffer_stage(chain.stream),)
        finish(node.name, *extend(node.name, ends, stages))
    return netlist


def buffer_stage(stream: Stream) -> Elastic:
    build, steps = partial(_buffer, stream.layout), partial(np.arange, stream.beats)
    return Elastic("buffer", build, stream, stream.beats, steps, 2, Parts())


def _buffer(layout: ArrayLayout, capacity: int, storage: Storage) -> Processor:
    return Skid(layout) if storage == "logic" else Fifo(layout, capacity, storage)


def _passing(role: str, build: Callable, stream: Stream, parts: Parts) -> Stage:
    return Stage(role, build, stream, stream.beats, partial(np.arange, stream.beats), 0, parts)
