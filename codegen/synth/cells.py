"""Reads a mapped netlist: what its cells take of the device, and its deepest logic."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from ...host.errors import DeviceError
from ..circuit.parts import Resources

# LUTs that serve as memory or as shift registers count as LUTs.
_TAKES = {
    r"LUT\d|INV|SRL16E|SRLC32E|RAM(32|64)X1S": Resources(lut=1),
    r"CCU2C|RAM(32|64)X1D|RAM128X1S": Resources(lut=2),
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": Resources(lut=4),
    r"TRELLIS_DPR16X4": Resources(lut=6),
    r"RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW|RAM256X1D|RAM512X1S": Resources(lut=8),
    r"FD[RSCP]E|TRELLIS_FF": Resources(ff=1),
    r"DSP48E[12]|MULT18X18D": Resources(dsp=1),
    r"RAMB36E[12]|DP16KD": Resources(bram=1),
    r"RAMB18E[12]": Resources(bram=0.5),
    r"CARRY[48]|MUXF[789]|PFUMX|L6MUX21|EHXPLLL": Resources(),
}
# The pins through which a Xilinx cell's output depends on an input within the cycle.
_THROUGH = {
    r"LUT\d|INV|CARRY[48]|MUXF[789]": r".*",
    r"RAM\d.*": r"ADDR[A-H]|DPRA\d?|A\d?",
    r"SRL.*": r"A\d?",
}


@dataclass(frozen=True)
class Depth:
    """A path between registers, block RAMs and multipliers, and the cell at its end."""

    luts: int = 0
    carry_chains: int = 0
    end: str = ""

    @property
    def weight(self) -> int:
        return self.luts + 2 * self.carry_chains


def read_cells(netlist: Path, top: str) -> dict[str, Any]:
    return json.loads(netlist.read_bytes())["modules"][top]["cells"]


def takes(kind: str) -> Resources:
    for pattern, resources in _TAKES.items():
        if re.fullmatch(pattern, kind):
            return resources
    raise DeviceError(
        f"Yosys used a {kind} cell, whose size Shiftloom doesn't know. Please report it."
    )


def deepest_path(cells: dict[str, Any]) -> Depth:
    """The most LUT levels and carry chains in a row, in a Xilinx netlist."""
    through = {
        kind: re.compile(pins)
        for kind in {cell["type"] for cell in cells.values()}
        for pattern, pins in _THROUGH.items()
        if re.fullmatch(pattern, kind)
    }
    logic = {name: cell for name, cell in cells.items() if cell["type"] in through}
    drivers = {bit: name for name, cell in logic.items() for _, bit in _pins(cell, "output")}
    feeds = {
        name: [
            (pin, drivers[bit])
            for pin, bit in _pins(cell, "input")
            if bit in drivers and through[cell["type"]].fullmatch(pin)
        ]
        for name, cell in logic.items()
    }
    depths: dict[str, Depth] = {}
    order = TopologicalSorter({name: [driver for _, driver in fed] for name, fed in feeds.items()})
    for name in order.static_order():
        kind = logic[name]["type"]
        is_carry = kind.startswith("CARRY")
        level = not is_carry and not kind.startswith("MUXF")
        paths = [
            Depth(depths[d].luts + level, depths[d].carry_chains + (is_carry and pin != "CI"), name)
            for pin, d in feeds[name]
        ]
        depths[name] = max([Depth(level, is_carry, name), *paths], key=lambda path: path.weight)
    return max(depths.values(), key=lambda path: path.weight, default=Depth())


def _pins(cell: Any, direction: str) -> Iterator[tuple[str, int]]:
    for pin, bits in cell["connections"].items():
        if cell["port_directions"][pin] == direction:
            yield from ((pin, bit) for bit in bits)
