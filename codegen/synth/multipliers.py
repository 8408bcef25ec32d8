"""Moves product registers into the ECP5's multipliers, which Yosys leaves undone.

Multipliers stand in two rows, often far from their layer. With the register outside, one cycle
would have to cover the way there, the product and the way back.
"""

from collections import defaultdict
from typing import Any


def absorb_product_registers(module: dict[str, Any]) -> None:
    """Rewrite a module of a Yosys JSON netlist in place."""
    cells = module["cells"]
    readers: dict[int, list[str | None]] = defaultdict(list)
    for port in module["ports"].values():
        for bit in port["bits"]:
            readers[bit].append(None)
    for name, cell in cells.items():
        for pin, bits in cell["connections"].items():
            if cell["port_directions"][pin] == "input":
                for bit in bits:
                    readers[bit].append(name)

    for multiplier in [cell for cell in cells.values() if cell["type"] == "MULT18X18D"]:
        pins = multiplier["connections"]
        used = {
            pin: readers[bits[0]]
            for pin, bits in pins.items()
            if multiplier["port_directions"][pin] == "output" and bits and readers[bits[0]]
        }
        clocks = {
            _clock(cells[names[0]]) if _is_one_cell(names) else None for names in used.values()
        }
        if len(clocks) != 1 or None in clocks:
            continue
        for pin, (name,) in used.items():
            pins[pin] = cells.pop(name)["connections"]["Q"]
        controls = {"CLK0": [clocks.pop()], "CE0": ["1"], "RST0": ["0"]}
        pins |= controls
        multiplier["port_directions"] |= dict.fromkeys(controls, "input")
        multiplier["parameters"]["REG_OUTPUT_CLK"] = "CLK0"


def _is_one_cell(readers: list[str | None]) -> bool:
    return len(readers) == 1 and readers[0] is not None


def _clock(cell: dict[str, Any]) -> int | None:
    """The clock of a flip-flop that starts at 0 and has no enable and no reset."""
    pins, options = cell["connections"], cell["parameters"]
    if cell["type"] != "TRELLIS_FF" or "CE" in pins or pins["LSR"] != ["0"]:
        return None
    return pins["CLK"][0] if (options["CLKMUX"], options["REGSET"]) == ("CLK", "RESET") else None
