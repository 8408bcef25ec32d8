"""`synth`: what a bundle's Verilog takes of a device, layer by layer."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...host.errors import CheckError, InputError
from ...host.manifest import Kernel, load_manifest
from ..circuit.parts import Resources
from ..plan import Device, load_device
from ..text import printable, table
from .cells import Depth, deepest_path, read_cells, takes
from .nextpnr import route
from .yosys import synthesize

_DEFAULT_DEVICE = "kv260"


@dataclass(frozen=True)
class Synthesis:
    device: Device
    parts: dict[str, Resources]  # each layer, and each kernel's shell
    deepest: Depth | None  # on Xilinx parts, which no open tool routes
    fmax_mhz: float | None  # if routed
    critical_path: tuple[str, ...]  # the parts that it runs through

    @property
    def total(self) -> Resources:
        return sum(self.parts.values(), Resources())

    @property
    def fits(self) -> bool:
        return not self.device.shortages(self.total)

    def check(self) -> None:
        if short := self.device.shortages(self.total):
            raise CheckError(
                f"The design doesn't fit {self.device.name}: it takes {' and '.join(short)}. "
                "Generate it with --device, or with more --cycles-per-image."
            )

    def summary(self) -> str:
        device = self.device
        columns = {"": "", "LUT": ",.0f", "FF": ",.0f", "DSP": ",.0f", "BRAM": "g"}
        rows = [(name, *resources) for name, resources in self.parts.items()]
        offered = device.name, device.lut, device.ff, device.dsp, device.bram
        lines = [table(columns, rows, [("total, synthesized", *self.total), offered]), ""]
        lines.append(f"It {'fits' if self.fits else 'does not fit'} {device.name}.")
        if self.deepest:
            lines.append(
                f"The deepest logic has {self.deepest.luts} LUT levels and "
                f"{self.deepest.carry_chains} carry chains, and ends in "
                f"{printable(self.deepest.end)}. The design is not routed, so any clock is assumed."
            )
        if self.fmax_mhz:
            path = " → ".join(map(printable, self.critical_path))
            lines.append(f"Routed at {self.fmax_mhz:.1f} MHz. The critical path is in {path}.")
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        return self.total._asdict() | {
            "device": self.device.name,
            "fits": self.fits,
            "fmax_mhz": self.fmax_mhz,
            "critical_path": self.critical_path,
            "lut_levels": self.deepest and self.deepest.luts,
            "carry_chains": self.deepest and self.deepest.carry_chains,
            "layers": [{"name": name} | used._asdict() for name, used in self.parts.items()],
        }


def synth(
    bundle: str | os.PathLike[str],
    device: str | os.PathLike[str] | Device | None = None,
    *,
    clock_mhz: float = 110,
    place_and_route: bool = True,
) -> Synthesis:
    """Synthesize every kernel of a bundle, for its own device by default, or else a KV260.

    A design that fits an ECP5 is also placed and routed, aiming at `clock_mhz`.
    """
    folder = Path(bundle)
    kernels = load_manifest(folder).kernels
    planned = next((k.classifier.device for k in kernels if k.classifier), None)
    try:
        target = load_device(device or planned or _DEFAULT_DEVICE)
    except InputError as error:
        raise InputError(f"{error} Give it with --device.") if device is None else error from None

    parts, paths, netlists = {}, [], []
    for kernel in kernels:
        netlist = synthesize(
            [folder / s for s in kernel.sources], kernel.name, target.family, layer_modules(kernel)
        )
        cells, part_of = read_cells(netlist, kernel.name), _part_finder(kernel)
        parts |= _count(cells, kernel, part_of)
        netlists.append((netlist, part_of))
        if target.family != "ecp5":
            deepest = deepest_path(cells)
            paths.append(replace(deepest, end=part_of(deepest.end)))
    result = Synthesis(target, parts, max(paths, key=lambda p: p.weight, default=None), None, ())
    if not (place_and_route and target.family == "ecp5" and result.fits):
        return result
    routes = [(route(netlist, target, clock_mhz), part_of) for netlist, part_of in netlists]
    slowest, part_of = min(routes, key=lambda pair: pair[0].fmax_mhz)
    path = tuple(dict.fromkeys(map(part_of, slowest.critical_path)))
    return replace(result, fmax_mhz=slowest.fmax_mhz, critical_path=path)


def layer_modules(kernel: Kernel) -> list[str]:
    """The Verilog module of each of a kernel's layers."""
    probes = kernel.classifier.probes if kernel.classifier else ()
    return [f"{kernel.name}_pipeline__{probe.signal}" for probe in probes]


def _part_finder(kernel: Kernel) -> Callable[[str], str]:
    layers = {p.signal: p.layer for p in kernel.classifier.probes} if kernel.classifier else {}
    rest = f"({kernel.name}: shell)" if layers else kernel.name

    def part_of(cell: str) -> str:
        instance = re.search(r"\.(l\d+_?\w*)\.", cell)
        return layers.get(instance[1], rest) if instance else rest

    return part_of


def _count(
    cells: dict[str, Any], kernel: Kernel, part_of: Callable[[str], str]
) -> dict[str, Resources]:
    layers = [probe.layer for probe in kernel.classifier.probes] if kernel.classifier else []
    used = defaultdict(Resources, dict.fromkeys(layers, Resources()))
    for (part, kind), count in Counter((part_of(n), c["type"]) for n, c in cells.items()).items():
        used[part] += takes(kind) * count
    return used
