"""Checks an operator bundle's Verilog against NumPy."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..host.errors import CheckError, InputError
from ..host.manifest import load_manifest
from ..host.ops import OperatorDevice, open_device
from ..host.progress import counted
from .device import SimulatedBackend, under_stalls
from .operator_cases import Cases

OPERATORS = {"fill": ["fill"], "gather": ["gather", "gather_elements"], "copy": ["copy"]}
"""The operators that each built-in kernel serves."""


@dataclass(frozen=True)
class OperatorSimulation:
    """A check that passed. `unchecked` names the kernels for which there is no reference."""

    simulator: str
    seed: int
    operators: tuple[str, ...]
    unchecked: tuple[str, ...]
    cases: int
    cycles: int
    waves: Path | None

    def summary(self) -> str:
        lines = [
            f"The Verilog of {', '.join(self.operators)} equals NumPy in {self.cases} random "
            f"cases and {self.cycles:,} cycles ({self.simulator}, seed {self.seed}).",
            "They had stalls, bad indices and bus errors, and some ran on cocotbext-axi's models.",
        ]
        if self.unchecked:
            lines.append(f"Not checked, for want of a reference: {', '.join(self.unchecked)}.")
        return "\n".join(lines + ([f"Waves: {self.waves}"] if self.waves else []))


def check_operators(device: OperatorDevice, *, seed: int, cases: int, elements: int) -> list[str]:
    """Run so many random cases of each built-in operator in the bundle, and return their names."""
    kernels = device.device.manifest.kernels
    names = [name for kernel in kernels for name in OPERATORS.get(kernel.name, [])]
    source = Cases(device, seed, elements)
    for name in counted("Simulating", names * cases):
        getattr(source, name)()
    return names


def simulate_operators(
    bundle: str | PathLike[str], *, simulator: str = "verilator", seed: int = 0, waves: bool = False
) -> OperatorSimulation:
    """Run random cases at full speed, and then under cocotbext-axi's models with stalls.

    Any mismatch raises `CheckError`. `waves` writes `waves.vcd` into the bundle, of the run that
    failed or else of the stalled one.
    """
    path = Path(bundle)
    if seed < 0:
        raise InputError(f"The seed can't be negative, but is {seed}.")
    kernels = [kernel.name for kernel in load_manifest(path).kernels]
    unchecked = tuple(name for name in kernels if name not in OPERATORS)
    if len(unchecked) == len(kernels):
        raise CheckError(f"There is no reference for {', '.join(kernels)}, so nothing was checked.")
    slow = simulator == "icarus" or waves
    wave_file = path / "waves.vcd" if waves else None
    runs = (
        (4 if slow else 60, 300 if slow else 20_000, {}),
        (2 if slow else 10, 300, under_stalls(seed)),
    )
    names, total, cycles = [], 0, 0
    for n, (cases, elements, stalls) in enumerate(runs):
        backend = SimulatedBackend(path, simulator=simulator, waves=wave_file, **stalls)
        with open_device(path, backend) as device:
            names = check_operators(device, seed=2 * seed + n, cases=cases, elements=elements)
            total, cycles = total + cases * len(names), cycles + device.cycles
    return OperatorSimulation(simulator, seed, tuple(names), unchecked, total, cycles, wave_file)
