"""Runs Yosys."""

import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...host.errors import DeviceError
from ...host.progress import progress
from ..cache import cached
from ..tools import require_tool

# Wide LUTs save a little delay at the price of many more LUTs.
_COMMANDS = {
    "xcup": "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -nowidelut",
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad -noclkbuf -nowidelut",
    "ecp5": "synth_lattice -family ecp5",
}
_MODULE = re.compile(r".*?^module (\w+).*?^endmodule\n", re.MULTILINE | re.DOTALL)
_TIDY = "attrmap -remove src -remove hdlname -remove module_not_derived; opt_clean -purge"


def synthesize(sources: Sequence[Path], top: str, family: str, apart: Sequence[str] = ()) -> Path:
    """A flat JSON netlist of `top`, in the cache.

    The modules in `apart` are synthesized by themselves, side by side, which is much faster than
    all at once. Their cells' names hold the name of their instance.
    """
    modules = {
        m[1]: m[0] for source in sources for m in _MODULE.finditer(source.read_text("utf-8"))
    }
    command = _COMMANDS[family]

    def part(name: str) -> Path:
        verilog = "".join(text for n, text in modules.items() if f"{n}__".startswith(f"{name}__"))
        script = f"read_verilog in.v; {command} -top {name}; {_TIDY}; select {name}"
        return _run(f"{script}; write_rtlil -selected out", {"in.v": verilog})

    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress("Synthesizing", len(apart) + 1, "modules") as bar,
    ):
        jobs = [pool.submit(part, name) for name in apart]
        try:
            parts = {}
            for job in jobs:
                parts[f"part{len(parts)}.il"] = job.result().read_text("utf-8")
                bar.update(1)
        finally:
            pool.shutdown(cancel_futures=True)
        prefixes = tuple(f"{name}__" for name in apart)
        files = {
            "in.v": "".join(t for n, t in modules.items() if not f"{n}__".startswith(prefixes)),
            "stubs.v": "".join(modules[name] for name in apart),
        }
        link = "".join(f"read_rtlil -overwrite {name}; " for name in parts)
        script = (
            f"read_verilog in.v; read_verilog -lib stubs.v; {command} -top {top}; {link}"
            f"hierarchy -top {top}; flatten -noscopeinfo; {_TIDY}; "
            "hierarchy -purge_lib; write_json out"
        )
        return _run(script, files | parts)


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
