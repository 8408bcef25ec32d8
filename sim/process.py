"""A simulator in a process of its own, and requests to the cocotb test that runs in it."""

import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from os import pathsep
from pathlib import Path
from typing import Any

from cocotb_tools.config import pygpi_entry_point
from find_libpython import find_libpython

from ..host.errors import DeviceError
from .storage import CHANNEL, Storage

TOP = "shiftloom_bench"

_EXIT_SECONDS = 5


@dataclass(frozen=True)
class Program:
    """How to run a simulator that has been built."""

    command: tuple[str, ...]
    environment: dict[str, str]


class Simulator:
    """The process ends with `close`, or by itself when this one does. It works in `folder`."""

    def __init__(self, program: Program, storage: Storage, kernels: int, record: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="shiftloom-"))
        self._channel, theirs = Pipe()
        self._answering = True
        plusargs = [f"+storage=/dev/fd/{storage.descriptor}", *(["+record"] if record else [])]
        with theirs, (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*program.command, *plusargs],
                cwd=self.folder,
                env=program.environment | _cocotb_settings() | {CHANNEL: str(theirs.fileno())},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(theirs.fileno(), storage.descriptor),
                process_group=0,  # Ctrl-C is for us to handle
            )
        self.close = weakref.finalize(self, _discard, self.process, self._channel, self.folder)
        self._channel.send((storage, kernels))

    @property
    def usable(self) -> bool:
        return self._answering and self.process.poll() is None

    def request(self, method: str, *arguments: Any, timeout: float) -> Any:
        """Call a method of `bench.server.Bench`."""
        if self._answering:
            # After an interruption, the next answer on the channel would be to the wrong request.
            self._answering = False
            with suppress(EOFError, OSError):
                self._channel.send((method, arguments))
                if not self._channel.poll(timeout):
                    self.kill()
                    raise DeviceError(f"The simulator gave no answer in {timeout:g} s. Run again.")
                answer = self._channel.recv()
                self._answering = True
                return answer
        self.kill()
        log = (self.folder / "log").read_text(errors="replace")[-2000:].strip()
        raise DeviceError(
            f"The simulator ended unexpectedly (status {self.process.returncode}). Run again."
            + (f" Its last words:\n{log}" if log else "")
        )

    def finish(self) -> None:
        """End the simulation in good order, which completes its files."""
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def _discard(process: subprocess.Popen[bytes], channel: Connection, folder: Path) -> None:
    process.kill()
    process.wait()
    channel.close()
    shutil.rmtree(folder, ignore_errors=True)


def _cocotb_settings() -> dict[str, str]:
    library = find_libpython()
    if library is None:
        raise DeviceError(
            "cocotb needs Python as a shared library, and this Python has none. Install it "
            "(on Debian, libpython3-dev), or use a Python built with --enable-shared."
        )
    return {
        "GPI_USERS": f"{library};{pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": TOP,
        "COCOTB_TEST_MODULES": f"{__package__}.bench.server",
        "COCOTB_LOG_LEVEL": "WARNING",
        "GPI_LOG_LEVEL": "ERROR",
        "COCOTB_ANSI_OUTPUT": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "",  # or it would import pytest
        "COCOTB_RESOLVE_X": "zeros",  # the bus models convert even the bytes that have no strobe
    }
