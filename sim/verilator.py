"""Verilog to a cocotb simulator with Verilator, tuned for the time to the first result."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import cocotb
from cocotb_tools.config import libs_dir, share_dir

from .. import __version__
from ..codegen.cache import cached
from ..codegen.tools import Tool, require_tool
from .bench import BENCH
from .compiler import building, run_compiler
from .process import TOP, Program

_COCOTB_MAIN = share_dir / "lib" / "verilator" / "verilator.cpp"

_VERILATOR_FLAGS = [
    *("--cc", "--vpi", "--no-timing", "-O3", "--prefix", "Vbench", "--top-module", TOP),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--quiet", "--no-decoration"),
    *("--x-assign", "fast", "--x-initial", "fast", "--timescale", "1ns/1ns"),
    *("--output-split", "4000", "--output-split-cfuncs", "500", "--output-groups", "0"),
    "-fno-dfg",  # on Amaranth's netlists that pass takes a quarter of the time and gains nothing
]
# All of the code runs once a cycle and overflows the caches, so the smallest is the fastest.
_HOT_FLAGS = ["-Os", "-include", "signs.h"]
_COLD_FLAGS = ["-O0"]
_UNIT_BYTES = 400_000  # less C++ than this isn't worth another parse of the headers
_MOST_UNITS = 4  # a compiler takes some 400 MB


@dataclass(frozen=True)
class _Compiler:
    """The C++ compiler that this Verilator was configured with."""

    tool: Tool
    program: str
    include: Path
    waves: bool

    @staticmethod
    def of(tool: Tool, waves: bool) -> "_Compiler":
        query = [tool.path, "--getenv", "VERILATOR_ROOT"]
        root = subprocess.check_output(query, env=tool.environment(), text=True).strip()
        include = Path(root, "include")
        (program,) = re.findall(r"^CXX = (\S+)", (include / "verilated.mk").read_text(), re.M)
        return _Compiler(tool, program, include, waves)

    def command(self, folder: Path, unit: str, files: list[Path], flags: list[str]) -> list[str]:
        """Compile `files` as one, to `unit`.o: most of a small file's time goes on headers."""
        (folder / f"{unit}.cpp").write_text("".join(f'#include "{file.name}"\n' for file in files))
        return [
            *(self.program, "-c", f"{unit}.cpp", "-std=gnu++17", "-w", "-pipe", *flags),
            *("-fcf-protection=none", "-fno-stack-protector"),
            *(f"-I{path}" for path in (".", BENCH, _COCOTB_MAIN.parent, self.include)),
            f"-I{self.include / 'vltstd'}",
            *(f"-DVM_TRACE={self.waves:d}", "-DVM_VPI=1"),
        ]


def build_with_verilator(sources: dict[str, bytes], wave_depth: int) -> Program:
    tool = require_tool("verilator")
    flags = _VERILATOR_FLAGS + (["--trace", "--trace-depth", str(wave_depth)] if wave_depth else [])
    recipe_key = [
        *(str(tool.path), tool.version, cocotb.__version__, __version__, str(bool(wave_depth))),
        *(*_HOT_FLAGS, *_COLD_FLAGS),
        *((BENCH / name).read_bytes() for name in ("Vtop.h", "model.cpp", "signs.h")),
    ]

    def build_in(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        for name, text in sources.items():
            (work / name).write_bytes(text)
        compiler = _Compiler.of(tool, bool(wave_depth))
        verilate = [tool.path, *flags, "-Mdir", ".", *(n for n in sources if n.endswith(".v"))]
        with building(sources):
            runtime = _verilate_beside_runtime(compiler, verilate, work, recipe_key)
            objects = _compile_model(compiler, work)
            link = [compiler.program, "-o", folder / "bench", *objects, runtime, f"-L{libs_dir}"]
            run_compiler([[*link, "-lcocotbvpi_verilator", "-pthread", "-s"]], work, tool)
        shutil.rmtree(work)

    folder = cached("verilator", [*recipe_key, *flags, *sources.values()], build_in)
    tracing = ("--trace", "--trace-file", "waves.vcd") if wave_depth else ()
    # cocotb's libraries are found at run time, so that environments can share a build.
    search = os.pathsep.join(filter(None, [str(libs_dir), os.environ.get("LD_LIBRARY_PATH")]))
    extra = {"LD_LIBRARY_PATH": search, "COCOTB_TRUST_INERTIAL_WRITES": "1"}
    return Program((str(folder / "bench"), *tracing), tool.environment() | extra)


def _verilate_beside_runtime(
    compiler: _Compiler, verilate: list[str | Path], work: Path, key: list[str | bytes]
) -> Path:
    """Verilate the design, and return the object code that all designs share.

    Verilator uses one core, so the first build compiles that code on another meanwhile.
    """
    pending = [verilate]

    def build_in(folder: Path) -> None:
        parts = ["", "_vpi", "_dpi", "_threads", *(["_vcd_c"] if compiler.waves else [])]
        files = [compiler.include / f"verilated{part}.cpp" for part in parts]
        files.append(_COCOTB_MAIN)
        command = compiler.command(work, "runtime", files, _COLD_FLAGS)
        run_compiler([pending.pop(), command], work, compiler.tool)
        shutil.move(work / "runtime.o", folder)

    runtime = cached("verilator-runtime", key, build_in) / "runtime.o"
    run_compiler(pending, work, compiler.tool)
    return runtime


def _compile_model(compiler: _Compiler, work: Path) -> list[str]:
    """Optimize the code that runs every cycle, in even shares for the cores."""
    files = sorted(work.glob("Vbench*.cpp"), key=lambda file: -file.stat().st_size)
    cold = [file for file in files if re.search(r"Slow|Syms|Trace|Dpi|ConstPool", file.name)]
    hot = [file for file in files if file not in cold]
    total = sum(file.stat().st_size for file in hot)
    shares = [[] for _ in range(min(os.cpu_count() or 1, _MOST_UNITS, 1 + total // _UNIT_BYTES))]
    for file in hot:
        min(shares, key=lambda share: sum(file.stat().st_size for file in share)).append(file)
    shares[-1].append(BENCH / "model.cpp")
    units = {f"hot{index}": (share, _HOT_FLAGS) for index, share in enumerate(shares)}
    units["cold"] = cold, _COLD_FLAGS
    commands = [compiler.command(work, name, *unit) for name, unit in units.items()]
    run_compiler(commands, work, compiler.tool)
    return [f"{name}.o" for name in units]
