"""The simulated device: a backend whose kernels are the bundle's Verilog under cocotb."""

import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..host.backend import CONTROL, GIE, IER, ISR, Activity, Allocation, Backend, is_done
from ..host.errors import DeviceError, InputError
from ..host.heap import Heap
from ..host.manifest import load_manifest
from .build import build
from .process import Simulator
from .storage import (
    BASE,
    CAPACITY,
    MAX_COMMANDS,
    SIZE,
    Access,
    Command,
    Operation,
    Outcome,
    Storage,
)

_STALL_SHARE = 0.3
_POISON = 0xA5
_RESET_CYCLES = 16
_SLICE_SECONDS = 0.2  # how often a wait looks at the time, and so how soon an orphan ends
_SILENCE_SECONDS = 120  # a request is one slice; this allows for a very busy machine
_FOREVER = 2**32 - 1


class SimulatedBackend(Backend):
    """All kernels of a bundle on one memory, each through its own port.

    The memory has `latency` cycles, pauses each channel in a seeded share `stall` of cycles, and
    answers an access outside the live buffers with a bus error. With `bus_models`, cocotbext-axi
    takes its place and drives the registers too. `record` keeps every beat of every probe, and
    `waves` names a VCD file to write.
    """

    timeout = 3600.0  # a hang is the watchdog's to find, and Icarus can be this slow
    independent = True

    def __init__(
        self,
        bundle: Path,
        *,
        simulator: str = "verilator",
        latency: int = 64,
        stall: float = 0.0,
        seed: int = 0,
        memory: int = CAPACITY,
        bus_models: bool = False,
        record: bool = False,
        waves: str | Path | None = None,
    ) -> None:
        if not (2 <= latency <= 4096 and 0 <= stall <= 0.95 and 0 < memory <= CAPACITY):
            raise InputError(
                f"The latency ({latency}) must be 2 to 4096 cycles, the stall share ({stall}) "
                f"0 to 0.95, and the memory ({memory}) at most {CAPACITY} bytes."
            )
        self._manifest = load_manifest(bundle)
        self._kernels = {kernel.name: n for n, kernel in enumerate(self._manifest.kernels)}
        self._program = build(bundle, self._manifest, simulator, waves is not None)
        self._latency, self._stall, self._seed = latency, stall, seed
        self._bus_models, self._record, self._waves = bus_models, record, waves
        classifiers = [kernel.classifier for kernel in self._manifest.kernels if kernel.classifier]
        self._longest_pause = max((c.cycles_per_image for c in classifiers), default=256)
        self._patience = 10_000 + 4 * (self._longest_pause + latency)

        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        os.ftruncate(self._file.fileno(), SIZE)
        self._storage = Storage(self._file.fileno(), self._manifest.bus_width // 8)
        self._heap = Heap(BASE, memory, gap=1)
        self._live: set[Allocation] = set()
        self._posted: list[Command] = []
        self._written: dict[tuple[str, int], int | None] = {}
        self._started: set[str] = set()
        self._slice = 512
        self._start()

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        """Writes are posted: they go with the next read or wait. Unchanged arguments don't go."""
        for address, word in zip(range(offset, offset + 4 * len(words), 4), words, strict=True):
            if address == CONTROL:
                self._started.add(kernel)
            if address <= ISR or self._written.get((kernel, address)) != word:
                # A running kernel ignores the write, so then the register's value is unknown.
                self._written[kernel, address] = None if kernel in self._started else word
                self._posted.append(Command(Operation.WRITE, self._kernels[kernel], address, word))
        if len(self._posted) > MAX_COMMANDS // 2:
            self._execute([])

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        index = self._kernels[kernel]
        reads = [Command(Operation.READ, index, offset + 4 * n) for n in range(count)]
        return self._execute(reads)[1]

    def allocate(self, size: int) -> Allocation:
        allocation = self._heap.allocate(size)
        self._live.add(allocation)
        self._storage.write(allocation.address, np.full(size, _POISON, np.uint8))
        self._storage.set_access(allocation.address, size, Access.MAPPED)
        return allocation

    def free(self, allocation: Allocation) -> None:
        self._live.remove(allocation)
        self._storage.set_access(allocation.address, allocation.host.size, Access.NONE)
        self._heap.free(allocation)

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        self._storage.write(allocation.address + start, allocation.host[start:stop])

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        self._storage.read_into(allocation.address + start, allocation.host[start:stop])

    def wait(self, kernel: str, timeout: float) -> bool:
        index, deadline = self._kernels[kernel], time.monotonic() + timeout
        acknowledge = [
            Command(Operation.READ, index, CONTROL),
            Command(Operation.WRITE, index, ISR, 1),
        ]
        while True:
            began = time.monotonic()
            wait = Command(Operation.WAIT, index, self._patience, self._slice)
            outcome, values = self._execute([wait, *acknowledge], deadline=deadline)
            if outcome == Outcome.COMPLETE and is_done(kernel, values[1]):
                self._started.discard(kernel)
                return True
            if outcome == Outcome.STALLED:
                if is_done(kernel, self.read(kernel, CONTROL, 1)[0]):  # with its interrupt masked
                    return True
                raise DeviceError(
                    f"Kernel {kernel} hangs: nothing has moved for {self._patience:,} cycles. "
                    f"{self._stalled_stream(kernel)} If its Verilog was edited, generate it again."
                )
            self.waited_cycles += self._slice
            now = time.monotonic()
            if now > deadline or self.cancelled():
                return False
            # Seeded stalls must not depend on the host's speed, so with them the slice is fixed.
            if outcome == Outcome.RUNNING and not self._stall:
                self._slice = 1 + int(self._slice * min(_SLICE_SECONDS / (now - began), 8))

    def reset(self) -> None:
        """A simulator that has died is replaced. Device memory outlives it."""
        self._posted.clear()
        if self.simulator.usable:
            self._reset_kernels()
        else:
            self.simulator.close()
            self._start()

    def close(self) -> None:
        try:
            if self._waves:
                self.simulator.finish()
                for written in self.simulator.folder.glob("waves.vcd"):
                    shutil.move(written, self._waves)
        finally:
            self.simulator.close()
            self._file.close()

    def advance(self, kernel: str, cycles: int) -> None:
        """Let time pass for a kernel. Otherwise it passes only in a wait or a register access."""
        self._execute([Command(Operation.IDLE, self._kernels[kernel], 0, cycles)])

    def fail(self, address: int, size: int, *, reads: bool = True, writes: bool = True) -> None:
        """Answer SLVERR for the bus words that hold these bytes, until `heal` or their `free`."""
        access = Access.MAPPED | Access.READ_FAILS * reads | Access.WRITE_FAILS * writes
        for allocation in self._live:
            start = max(address, allocation.address)
            stop = min(address + size, allocation.address + allocation.host.size)
            if start < stop:
                self._storage.set_access(start, stop - start, Access(access))

    def heal(self) -> None:
        self.fail(BASE, CAPACITY, reads=False, writes=False)

    def activity(self, kernel: str) -> tuple[Activity, ...]:
        classifier, k = self._manifest.kernel(kernel).classifier, f"k{self._kernels[kernel]}"
        rows = []
        for n, probe in enumerate(classifier.probes if classifier else ()):
            names = [f"{k}_cycles", f"{k}_starved{n}", f"{k}_blocked{n}"]
            cycles, starved, blocked = self._request("get", names)
            rows.append(Activity(probe.layer, cycles - starved - blocked, starved, blocked))
        return tuple(rows)

    def record_file(self, kernel: str, probe: int) -> Path:
        """A probe's beats so far, one a line, in hexadecimal."""
        return self.simulator.folder / f"k{self._kernels[kernel]}_probe{probe}.hex"

    def _start(self) -> None:
        self.simulator = Simulator(self._program, self._storage, len(self._kernels), self._record)
        stall, seed = round(self._stall * 256), self._seed % 2**32
        self._request("set", {"latency": self._latency, "stall": stall, "seed": seed})
        self._reset_kernels()
        if self._bus_models:
            self._request("use_bus_models", self._stall, self._longest_pause, self._seed)

    def _reset_kernels(self) -> None:
        self._written.clear()
        self._started.clear()
        self._execute([Command(Operation.RESET, 0, 0, _RESET_CYCLES)])
        for kernel in self._kernels:
            self.write(kernel, GIE, [1])
            self.write(kernel, IER, [1])

    def _request(self, method: str, *arguments: Any, timeout: float = _SILENCE_SECONDS) -> Any:
        return self.simulator.request(method, *arguments, timeout=timeout)

    def _execute(
        self, commands: list[Command], deadline: float = float("inf")
    ) -> tuple[Outcome, list[int]]:
        """Run the posted writes and then `commands`, whose values are returned."""
        posted, self._posted = self._posted, []
        timeout = min(_SILENCE_SECONDS, max(deadline - time.monotonic(), 0) + 10 * _SLICE_SECONDS)
        outcome, values, violation = self._request("execute", posted + commands, timeout=timeout)
        if violation:
            raise DeviceError(f"A kernel broke the rules of AXI4: {violation}.")
        if outcome == Outcome.UNANSWERED:
            raise DeviceError("A kernel does not answer on its control port. Reset the device.")
        return outcome, values[len(posted) :]

    def _stalled_stream(self, kernel: str) -> str:
        index, before = self._kernels[kernel], self.activity(kernel)
        self._execute([Command(Operation.WAIT, index, _FOREVER, 1)])
        layers = list(zip(before, self.activity(kernel), strict=True))
        blocked = [now.layer for then, now in layers if now.blocked > then.blocked]
        fed = [now.layer for then, now in layers if now.starved == then.starved]
        if blocked:  # everything upstream is blocked too, so the cause is after the last
            return f"The stream out of layer {blocked[-1]!r} is stalled: nothing takes its beat."
        if fed:
            return f"The stream out of layer {fed[0]!r} is stalled: it gives no beat."
        waiting = self._request("get", [f"k{index}_gmem_{c}valid" for c in ("ar", "aw", "w")])
        offered = [c.upper() for c, valid in zip(("ar", "aw", "w"), waiting, strict=True) if valid]
        if offered:
            return f"The {offered[0]} channel of m_axi_gmem is stalled."
        return "It asks for nothing on m_axi_gmem, and does not finish."


def under_stalls(seed: int) -> dict[str, Any]:
    """The options of a `SimulatedBackend` for the second run of a check."""
    return {"bus_models": True, "stall": _STALL_SHARE, "seed": seed}


open_verilator = partial(SimulatedBackend, simulator="verilator")
open_icarus = partial(SimulatedBackend, simulator="icarus")
