"""The ULX3S design in Verilator, behind a pseudo-terminal that the `serial` backend can open."""

import os
import shutil
import subprocess
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from ..codegen.bitstream import SIMULATED_DIVISOR, simulation_top, top_module
from ..codegen.cache import cached
from ..codegen.tools import require_tool
from ..host.manifest import load_manifest
from .bench import BENCH
from .compiler import building, run_compiler

_MAIN = BENCH / "board.cpp"
_FLAGS = [
    *("--cc", "--exe", "--build", "-j", "0", "--prefix", "Vboard", "-o", "../board"),
    *("-O3", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style", "--output-groups", "4"),
    *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"),
]


@contextmanager
def simulated_board(
    bundle: str | PathLike[str], kernel: str | None = None, *, memory_kib: int = 64
) -> Iterator[str]:
    """The name of a serial port, at whose other end are the UART pins of the board's top module.

    The design is that of `bitstream`, but with the PLL bypassed and 4 cycles to a bit.
    """
    program = _build(Path(bundle), kernel, memory_kib)
    with ExitStack() as stack:
        board_end, host_end = os.openpty()
        stack.callback(os.close, board_end)
        stack.callback(os.close, host_end)
        tty.setraw(host_end)
        command = [program, str(board_end), str(SIMULATED_DIVISOR)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[board_end])
        stack.enter_context(process)
        stack.callback(process.kill)
        yield os.ttyname(host_end)


def _build(bundle: Path, name: str | None, memory_kib: int) -> Path:
    kernel, tool = load_manifest(bundle).kernel(name), require_tool("verilator")
    top = top_module(kernel)
    files = {f"{top}.v": simulation_top(bundle, kernel, memory_kib).encode()}
    files |= {Path(source).name: (bundle / source).read_bytes() for source in kernel.sources}
    files[_MAIN.name] = _MAIN.read_bytes()

    def build_in(folder: Path) -> None:
        for file, text in files.items():
            (folder / file).write_bytes(text)
        with building(files):
            run_compiler([[tool.path, *_FLAGS, "--top-module", top, *files]], folder, tool)
        shutil.rmtree(folder / "obj_dir")

    return cached("board", [tool.version, *_FLAGS, *files.values()], build_in) / "board"
