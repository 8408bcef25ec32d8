"""Runs Yosys."""

import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...host.errors import DeviceError
from ...host.progress import counted, waiting
from ..cache import cached
from ..tools import require_tool

# Yosys's own last step for Xilinx prices a LUT6 above a LUT5, as if those always paired up, and
# spends a LUT on any three registers in a row. Here every LUT counts as one.
_XILINX_LUTS = (
    "opt_expr -mux_undef -noclkinv; abc -lut 6; clean; xilinx_srl -fixed -minlen 8; "
    "techmap -map +/xilinx/lut_map.v -map +/xilinx/cells_map.v -D LUT_WIDTH=6; "
    "xilinx_dffopt; opt_lut_ins -tech xilinx; blackbox =A:whitebox"
)
_MODULE = re.compile(r".*?^module (\w+).*?^endmodule\n", re.MULTILINE | re.DOTALL)
_BATCHES = 4
_SECONDS_PER_BYTE = 5e-5  # of Verilog; only for the progress bar
_TIDY = "attrmap -remove src -remove hdlname -remove module_not_derived; opt_clean -purge"


def synthesize(sources: Sequence[Path], top: str, family: str, apart: Sequence[str] = ()) -> Path:
    """A flat JSON netlist of `top`, in the cache.

    The modules in `apart` are synthesized by themselves, on all cores, and joined after. Their
    cells' names hold the name of their instance.
    """
    modules = {
        m[1]: m[0] for source in sources for m in _MODULE.finditer(source.read_text("utf-8"))
    }

    def within(names: Sequence[str], *, inside: bool) -> str:
        prefixes = tuple(f"{name}__" for name in names)
        return "".join(t for n, t in modules.items() if f"{n}__".startswith(prefixes) == inside)

    def together(batch: Sequence[str]) -> str:
        holder = "".join(f"(* keep, keep_hierarchy *) {name} kept_{name} ();" for name in batch)
        verilog = f"{within(batch, inside=True)}module _batch; {holder} endmodule"
        script = (
            f"read_verilog in.v; {_script(family, '_batch')}; {_TIDY}; select {' '.join(batch)}"
        )
        return _run(f"{script}; write_rtlil -selected out", {"in.v": verilog}).read_text("utf-8")

    # Each run of Yosys takes seconds to start, so a run gets several modules.
    batches = [apart[n::_BATCHES] for n in range(min(_BATCHES, len(apart)))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        netlists = counted("Synthesizing the layers", pool.map(together, batches), len(batches))
        parts = {f"part{n}.il": netlist for n, netlist in enumerate(netlists)}
    files = {"in.v": within(apart, inside=False), "stubs.v": "".join(modules[n] for n in apart)}
    steps = ["read_verilog in.v", "read_verilog -lib stubs.v", _script(family, top)]
    steps += [f"read_rtlil -overwrite {name}" for name in parts]
    steps += [f"hierarchy -top {top}", "flatten -noscopeinfo", _TIDY, "hierarchy -purge_lib"]
    with waiting("Synthesizing", 10 + _SECONDS_PER_BYTE * len(files["in.v"])):
        return _run("; ".join([*steps, "write_json out"]), files | parts)


def _script(family: str, top: str) -> str:
    if family == "ecp5":
        return f"synth_lattice -family ecp5 -top {top}"
    options = "-flatten -noiopad -noclkbuf -run :map_luts"
    return f"synth_xilinx -family {family} -top {top} {options}; {_XILINX_LUTS}"


def _run(script: str, files: dict[str, str]) -> Path:
    yosys = require_tool("yosys")

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
        command = [yosys.path, "-q", "-p", script]
        done = subprocess.run(
            command, cwd=folder, env=yosys.environment(), capture_output=True, text=True
        )
        if done.returncode:
            raise DeviceError(f"Yosys failed:\n{done.stderr[-2000:]}")
        for name in files:
            (folder / name).unlink()

    return cached("yosys", [yosys.version, script, *files.values()], build) / "out"
