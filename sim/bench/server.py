"""The cocotb test. It runs inside the simulator and answers `sim.process.Simulator`."""

import os
from multiprocessing.connection import Connection
from typing import Any

import cocotb
from cocotb.clock import Clock

from ..storage import CHANNEL, Command, Operation, Outcome, Storage

PERIOD_NS = 10
VIOLATIONS = (
    None,
    "a burst is not INCR at the full bus width",
    "a burst crosses a 4 KiB boundary",
    "WLAST does not mark the last beat of its burst",
    "write data is unknown (X)",
)


class Bench:
    """Its public methods are the requests that the host can make."""

    def __init__(self, top: Any, storage: Storage, kernels: int) -> None:
        self._top, self._storage, self._kernels = top, storage, kernels
        self._models: Any = None
        self._go = False

    async def set(self, values: dict[str, int]) -> None:
        for name, value in values.items():
            self._top[name].value = value

    async def get(self, names: list[str]) -> list[int]:
        return [int(self._top[name].value) for name in names]

    async def use_bus_models(self, stall: float, longest_stall: int, seed: int) -> None:
        from .models import BusModels  # slow to import

        self._top.external.value = 1
        self._models = BusModels(self._top, self._storage, self._kernels)
        self._models.stall(stall, longest_stall, seed, PERIOD_NS)

    async def execute(self, commands: list[Command]) -> tuple[Outcome, list[int], str | None]:
        """How the list ended, each command's value, and any bus rule that a kernel broke."""
        outcome, values = await (self._one_by_one if self._models else self._sequence)(commands)
        rule = int(self._top[f"k{commands[-1].kernel}_violation"].value)
        return outcome, values, VIOLATIONS[rule]

    async def _sequence(self, commands: list[Command]) -> tuple[Outcome, list[int]]:
        self._storage.put_commands(commands)
        self._go = self._top.go.value = not self._go
        while self._top.finished.value != self._go:
            await self._top.finished.value_change
        return Outcome(int(self._top.outcome.value)), self._storage.command_values(len(commands))

    async def _one_by_one(self, commands: list[Command]) -> tuple[Outcome, list[int]]:
        values = []
        for command in commands:
            if command.operation in (Operation.READ, Operation.WRITE):
                outcome, value = await self._models.access(command)
            else:
                outcome, (value,) = await self._sequence([command])
            if outcome != Outcome.COMPLETE:
                return outcome, values
            values.append(value)
        return Outcome.COMPLETE, values


@cocotb.test()
async def serve(top: Any) -> None:
    """Simulated time passes only during a request. The test ends when the host hangs up."""
    host = Connection(int(os.environ[CHANNEL]))
    Clock(top.clk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await top.clk.rising_edge
    try:
        bench = Bench(top, *host.recv())
        while True:
            method, arguments = host.recv()
            host.send(await getattr(bench, method)(*arguments))
    except (EOFError, ConnectionError):
        pass
