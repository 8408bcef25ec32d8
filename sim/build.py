"""Builds the bench around a bundle's Verilog, once for each content and simulator."""

from pathlib import Path

from cocotb_tools.config import lib_entry

from ..codegen.cache import cached
from ..codegen.render import render
from ..codegen.shell import bus_ports
from ..codegen.tools import require_tool
from ..host.errors import InputError
from ..host.manifest import Manifest
from . import storage
from .bench import BENCH
from .compiler import run_compiler
from .process import TOP, Program
from .verilator import build_with_verilator

SIMULATORS = ("verilator", "icarus")


def build(bundle: Path, manifest: Manifest, simulator: str, waves: bool = False) -> Program:
    if simulator not in SIMULATORS:
        raise InputError(f"There is no simulator {simulator!r}. Choose verilator or icarus.")
    # Waves reach down to the streams between layers. Deeper, they would take gigabytes.
    scopes = [k.classifier.probe_scope if k.classifier else "core" for k in manifest.kernels]
    wave_depth = 3 + max(scope.count(".") for scope in scopes) if waves else 0
    sources = _bench_sources(manifest, wave_depth) | _kernel_sources(bundle, manifest)
    if simulator == "verilator":
        return build_with_verilator(sources, wave_depth)
    return _build_with_icarus(sources)


def _kernel_sources(bundle: Path, manifest: Manifest) -> dict[str, bytes]:
    names = [source for kernel in manifest.kernels for source in kernel.sources]
    try:
        return {name.replace("/", "-"): (bundle / name).read_bytes() for name in names}
    except OSError as error:
        raise InputError(
            f"{error.filename}: {error.strerror}. Generate the bundle again."
        ) from None


def _bench_sources(manifest: Manifest, wave_depth: int) -> dict[str, bytes]:
    top = render(
        BENCH / "top.v.j2",
        kernels=manifest.kernels,
        buses=bus_ports(manifest.bus_width),
        word_bytes=manifest.bus_width // 8,
        storage=storage,
        waves=wave_depth,
    )
    parts = ("sequencer.v", "memory.v", "storage.vh")
    return {"top.v": top.encode()} | {name: (BENCH / name).read_bytes() for name in parts}


def _build_with_icarus(sources: dict[str, bytes]) -> Program:
    tool = require_tool("iverilog")

    def compile_in(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_bytes(text)
        modules = [name for name in sources if name.endswith(".v")]
        run_compiler([[tool.path, "-g2012", "-s", TOP, "-o", "bench", *modules]], folder, tool)
        for name in sources:
            (folder / name).unlink()

    # The result names the tool's own libraries, so its place is part of the key.
    folder = cached("icarus", [str(tool.path), tool.version, *sources.values()], compile_in)
    command = ("vvp", "-n", "-m", lib_entry("vpi", "icarus"), str(folder / "bench"))
    return Program(command, tool.environment())
