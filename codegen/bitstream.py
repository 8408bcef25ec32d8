"""`bitstream`: from a bundle to a file that a board loads, with open tools only."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from ..hdl.board.system import SystemConfig
from ..hdl.board.ulx3s import CLOCKS_HZ, OSCILLATOR_HZ, PINS, Ulx3s
from ..host.errors import CheckError, InputError
from ..host.link import BAUD, identity
from ..host.manifest import Kernel, load_manifest
from .circuit.parts import Resources
from .plan import load_device
from .synth.cells import read_cells, takes
from .synth.flow import layer_modules
from .synth.nextpnr import route, run_ecp5_tool
from .synth.yosys import synthesize
from .verilog import to_verilog

BOARD = "ulx3s-85f"
MEMORY_SIZES_KIB = (4, 8, 16, 32, 64, 128, 256)
SIMULATED_DIVISOR = 4

_DEFAULT_CLOCK_MHZ = 50
_SPEED_GRADE = 6


@dataclass(frozen=True)
class Bitstream:
    """`used` is synthesized and `fmax_mhz` routed. Both cover the whole board design."""

    path: Path
    used: Resources
    clock_mhz: float
    fmax_mhz: float

    def summary(self) -> str:
        lut, ff, dsp, bram = self.used
        return (
            f"Synthesized: {lut:,.0f} LUTs, {ff:,.0f} flip-flops, {dsp:,.0f} multipliers, "
            f"{bram:,.0f} block RAMs.\n"
            f"Routed at {self.fmax_mhz:.1f} MHz, which meets its clock of {self.clock_mhz:g} MHz.\n"
            f"Wrote {self.path}"
        )


def bitstream(
    bundle: str | PathLike[str],
    board: str = BOARD,
    *,
    kernel: str | None = None,
    output: str | PathLike[str] | None = None,
    clock_mhz: float = _DEFAULT_CLOCK_MHZ,
    memory_kib: int = 64,
) -> Bitstream:
    """Wrap a kernel with a PLL, buffer memory and a UART bridge, and build the board's .bit.

    It goes to `output`, or into the bundle. A design that doesn't fit, or misses `clock_mhz`,
    raises `CheckError` and writes nothing.
    """
    if board != BOARD:
        raise InputError(f"There is no board {board!r}. The only one so far is {BOARD}.")
    folder = Path(bundle)
    chosen = load_manifest(folder).kernel(kernel)
    config = board_config(folder, chosen, clock_mhz, memory_kib)
    device = replace(load_device("ecp5-85f"), name=board, speed=_SPEED_GRADE)
    path, top = Path(output or folder / f"{chosen.name}-{board}.bit"), top_module(chosen)

    with tempfile.TemporaryDirectory(prefix="shiftloom-") as scratch:
        work = Path(scratch)
        (work / "top.v").write_text(to_verilog(Ulx3s(config), top), "utf-8")
        sources = [work / "top.v", *(folder / source for source in chosen.sources)]
        netlist = synthesize(sources, top, device.family, layer_modules(chosen))
        used = sum((takes(cell["type"]) for cell in read_cells(netlist, top).values()), Resources())
        if short := device.shortages(used):
            raise CheckError(
                f"The design doesn't fit {board}: it takes {' and '.join(short)}. Generate it "
                "with more --cycles-per-image, or give less --memory-kib."
            )
        routed = route(netlist, device, clock_mhz, _constraints())
        if routed.fmax_mhz < clock_mhz:
            raise CheckError(
                f"The design was routed at {routed.fmax_mhz:.1f} MHz, short of {clock_mhz:g}, so "
                "no bitstream was written. Give a lower --clock-mhz."
            )
        assert routed.configuration
        shutil.copy(routed.configuration, work / "design.config")
        run_ecp5_tool("ecppack", ["--compress", "design.config", "design.bit"], work)
        shutil.copyfile(work / "design.bit", path)
    return Bitstream(path, used, clock_mhz, routed.fmax_mhz)


def board_config(bundle: Path, kernel: Kernel, clock_mhz: float, memory_kib: int) -> SystemConfig:
    """What surrounds `kernel` on the board."""
    clocks = {hz / 1e6: hz for hz in CLOCKS_HZ}
    if clock_mhz not in clocks:
        choices = ", ".join(f"{mhz:g}" for mhz in clocks)
        raise InputError(f"The PLL can't make {clock_mhz:g} MHz. Choose one of {choices}.")
    if memory_kib not in MEMORY_SIZES_KIB:
        raise InputError(f"The memory can't be {memory_kib} KiB. Choose one of {MEMORY_SIZES_KIB}.")
    return SystemConfig(
        module=kernel.name,
        identity=identity(bundle, kernel),
        bus_width=load_manifest(bundle).bus_width,
        memory_bytes=memory_kib << 10,
        clock_hz=clocks[clock_mhz],
        baud_divisor=round(clocks[clock_mhz] / BAUD),
    )


def simulation_top(bundle: Path, kernel: Kernel, memory_kib: int) -> str:
    """The board's top module with the PLL bypassed, and `SIMULATED_DIVISOR` cycles to a bit."""
    config = board_config(bundle, kernel, _DEFAULT_CLOCK_MHZ, memory_kib)
    top = Ulx3s(replace(config, baud_divisor=SIMULATED_DIVISOR), pll=False)
    return to_verilog(top, top_module(kernel))


def top_module(kernel: Kernel) -> str:
    return f"{kernel.name}_ulx3s"


def _constraints() -> str:
    lines = [f'FREQUENCY PORT "clk_25mhz" {OSCILLATOR_HZ / 1e6:g} MHZ;']
    for port, site in PINS.items():
        lines += [f'LOCATE COMP "{port}" SITE "{site}";', f'IOBUF PORT "{port}" IO_TYPE=LVCMOS33;']
    return "\n".join(lines) + "\n"
