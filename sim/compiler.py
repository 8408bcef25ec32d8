"""Runs compilers side by side, and stops them all if one fails or the user interrupts."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from ..codegen.tools import Tool
from ..host.errors import DeviceError
from ..host.progress import waiting

_SECONDS_PER_BYTE = 1e-5  # of Verilog


def building(sources: Mapping[str, bytes]) -> AbstractContextManager[None]:
    """A progress bar for Verilator's build of these files."""
    seconds = 5 + _SECONDS_PER_BYTE * sum(map(len, sources.values()))
    return waiting("Building the simulator", seconds)


def run_compiler(commands: Sequence[Sequence[str | Path]], folder: Path, tool: Tool) -> None:
    """Run all the commands at once in `folder`, which also takes their temporary files."""
    with ExitStack() as stack:
        running = []
        for command in commands:
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=tool.environment() | {"TMPDIR": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            stack.callback(_stop, process)
            running.append((process, log))
        for (process, log), command in zip(running, commands, strict=True):
            if process.wait():
                log.seek(0)
                raise DeviceError(
                    f"{Path(command[0]).name} could not build the simulator. If the bundle's "
                    f"Verilog was edited, generate it again.\n{log.read(3000)}"
                )


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a compiler driver has children
        process.wait()
