"""Zynq boards under PYNQ. Tested against the simulated RTL through a stand-in, never on a board."""

from pathlib import Path

import numpy as np

from ..backend import Allocation, Backend, DeviceMemoryError, vendor_module
from ..errors import DeviceError, InputError
from ..manifest import load_manifest


class PynqBackend(Backend):
    """Loads `bitstream`, whose .hwh file lies beside it, and finds each kernel by its IP's name."""

    def __init__(self, bundle: Path, *, bitstream: str | Path) -> None:
        self._pynq = vendor_module("pynq", "Run this on a board with a PYNQ image.")
        try:
            self._overlay = self._pynq.Overlay(str(bitstream))
        except (OSError, RuntimeError, ValueError) as error:
            raise DeviceError(f"PYNQ can't load {bitstream}: {error}") from None
        self._registers = {}
        for kernel in load_manifest(bundle).kernels:
            # An IP's type is vendor:library:name:version.
            blocks = self._overlay.ip_dict.values()
            found = [ip for ip in blocks if str(ip.get("type")).split(":")[2:3] == [kernel.name]]
            if len(found) != 1:
                raise InputError(
                    f"{bitstream} has {len(found)} instances of the IP {kernel.name}. "
                    "Build a design with one."
                )
            address, size = found[0]["phys_addr"], found[0]["addr_range"]
            self._registers[kernel.name] = self._pynq.MMIO(address, size)
        self._buffers = {}

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        for index, word in enumerate(words):
            self._registers[kernel].write(offset + 4 * index, word)

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        return [int(self._registers[kernel].read(offset + 4 * index)) for index in range(count)]

    def allocate(self, size: int) -> Allocation:
        try:
            buffer = self._pynq.allocate(shape=(size,), dtype=np.uint8)
        except (MemoryError, RuntimeError) as error:
            raise DeviceMemoryError(
                f"PYNQ can't allocate {size:,} contiguous bytes ({error}). Enlarge the CMA region."
            ) from None
        self._buffers[buffer.device_address] = buffer
        return Allocation(buffer.device_address, buffer.view(np.ndarray))

    def free(self, allocation: Allocation) -> None:
        self._buffers.pop(allocation.address).freebuffer()

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        self._buffers[allocation.address][start:stop].flush()

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        self._buffers[allocation.address][start:stop].invalidate()

    def reset(self) -> None:
        """The kernel contract has no reset register, so this programs the logic again."""
        self._overlay.download()

    def close(self) -> None:
        self._registers.clear()


open = PynqBackend
