"""cocotbext-axi's bus models on the kernels' ports: a check that we did not write."""

import logging
import random
from typing import Any

import cocotb
from cocotb.triggers import SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from ..storage import Access, Command, Operation, Outcome, Storage

_PATIENCE_NS = 100_000
_STALL_PERIOD = 16  # the mean cycles from one short stall to the next


class _Memory:
    """The target of an `AxiSlave`, which answers an exception with SLVERR."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    async def read(self, address: int, length: int) -> bytearray:
        self._check(address, Access.READ_FAILS)
        data = bytearray(length)
        self._storage.read_into(address, data)
        return data

    async def write(self, address: int, data: bytes) -> None:
        self._check(address, Access.WRITE_FAILS)
        self._storage.write(address, data)

    def _check(self, address: int, fails: Access) -> None:
        if self._storage.access(address) & (Access.MAPPED | fails) != Access.MAPPED:
            raise LookupError(address)


class BusModels:
    def __init__(self, top: Any, storage: Storage, kernels: int) -> None:
        logging.getLogger(f"cocotb.{top._name}").setLevel(logging.ERROR)
        timing = {"clock": top.clk, "reset": top.rst_n, "reset_active_level": False}
        self._controls = [
            AxiLiteMaster(AxiLiteBus.from_prefix(top, f"k{k}_control"), **timing)
            for k in range(kernels)
        ]
        self._memories = [
            AxiSlave(AxiBus.from_prefix(top, f"k{k}_gmem"), target=_Memory(storage), **timing)
            for k in range(kernels)
        ]

    def stall(self, share: float, longest: int, seed: int, period_ns: int) -> None:
        """Pause every channel for about `share` of its cycles, a few at a time.

        The memory's data channels also stop for up to `longest` cycles now and then, so that the
        kernel's buffers run full and empty.
        """

        async def pause(channel: Any, dice: random.Random, longest: int) -> None:
            until_long = dice.randint(0, longest)
            while True:
                running = 1 + int(dice.expovariate(1 / (_STALL_PERIOD * (1 - share))))
                paused = 1 + int(dice.expovariate(1 / (_STALL_PERIOD * share)))
                until_long -= running + paused
                if until_long < 0:
                    paused += dice.randint(0, longest)
                    until_long = dice.randint(longest, 4 * longest)
                for channel.pause, cycles in ((False, running), (True, paused)):
                    await Timer(cycles * period_ns, "ns")

        seeds = random.Random(seed)
        for model in (*self._controls, *self._memories) if share else ():
            write, read = model.write_if, model.read_if
            data = longest if model in self._memories else 0
            for channel, most in (
                (write.aw_channel, 0),
                (write.w_channel, data),
                (write.b_channel, 0),
                (read.ar_channel, 0),
                (read.r_channel, data),
            ):
                cocotb.start_soon(pause(channel, random.Random(seeds.getrandbits(64)), most))

    async def access(self, command: Command) -> tuple[Outcome, int]:
        control = self._controls[command.kernel]
        if command.operation == Operation.READ:
            transfer = control.read_dword(command.address)
        else:
            transfer = control.write_dword(command.address, command.value)
        try:
            return Outcome.COMPLETE, await with_timeout(transfer, _PATIENCE_NS, "ns") or 0
        except SimTimeoutError:
            return Outcome.UNANSWERED, 0
