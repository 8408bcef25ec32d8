"""The planned pipeline as one Amaranth component."""

import re
from collections import Counter
from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring

from ...hdl.stream import Processor
from .design import Design
from .netlist import Cell


def identifiers(design: Design) -> dict[str, str]:
    """A name for each layer that is safe in Verilog, and tells it from every other."""
    words = ("_".join(re.findall("[A-Za-z0-9]+", name))[-40:] for name in design.netlist.outputs)
    pairs = enumerate(zip(design.netlist.outputs, words, strict=True))
    return {name: f"l{index}_{word.lstrip('_')}".rstrip("_") for index, (name, word) in pairs}


class Pipeline(Processor):
    """Images in, as consecutive NHWC elements; their logits out, one a beat.

    Each layer is a module. For each, this module has probes that nothing reads, so synthesis
    drops them: `<layer>_valid`, `_ready` and `_data` of its output, and `<layer>_starved`.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        cells = design.netlist.cells
        super().__init__(cells[0].stage.output.layout, cells[-1].stage.output.layout)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        netlist, names = self._design.netlist, identifiers(self._design)
        source, *cells = netlist.cells
        layers = {layer: Module() for layer in dict.fromkeys(cell.layer for cell in cells)}
        for layer, module in layers.items():
            m.submodules[names[layer]] = module

        outputs: dict[Cell, list[Any]] = {source: [wiring.flipped(self.i)]}
        inlets: dict[str, list[Any]] = {layer: [] for layer in layers}
        ends, roles = {}, Counter()
        for cell in cells:
            stage, buffer = cell.stage, self._design.buffers.get(cell)
            block = stage.build(buffer.capacity, buffer.storage) if buffer else stage.build()
            nth = roles[cell.layer, stage.role] = roles[cell.layer, stage.role] + 1
            layers[cell.layer].submodules[f"{stage.role}{nth if nth > 1 else ''}"] = block
            for port, feeder in zip(_listed(block.i), cell.inputs, strict=True):
                wiring.connect(m, outputs[feeder].pop(), port)
                if feeder.layer != cell.layer:
                    inlets[cell.layer].append(port)
            outputs[cell], ends[cell] = _listed(block.o), block.o
        wiring.connect(m, ends[cells[-1]], wiring.flipped(self.o))

        for layer in self._design.circuits:
            port = ends[netlist.outputs[layer]]
            starved = Cat(inlet.ready & ~inlet.valid for inlet in inlets[layer]).any()
            probes = {
                "valid": port.valid,
                "ready": port.ready,
                "data": Value.cast(port.payload),
                "starved": starved,
            }
            for suffix, value in probes.items():
                m.d.comb += Signal(len(value), name=f"{names[layer]}_{suffix}").eq(value)
        return m


def _listed(ports: Any) -> list[Any]:
    return list(ports) if isinstance(ports, list) else [ports]
