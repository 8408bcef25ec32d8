"""A board that holds a bitstream from `shiftloom bitstream`, over its serial port."""

import logging
import struct
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..backend import Allocation, Backend, vendor_module
from ..errors import DeviceError, InputError
from ..heap import Heap
from ..link import BAUD, BOARD, MEMORY, REGISTERS, Link, identity
from ..manifest import load_manifest

log = logging.getLogger(__name__)

_WIDEST_BUS_WORD = 128
_READ_SECONDS, _WRITE_SECONDS = 0.02, 5.0


class SerialBackend(Backend):
    """Opening checks that the board holds one of the bundle's kernels, and resets it.

    `link.traffic` has the link's own figures, which are logged on closing.
    """

    def __init__(self, bundle: Path, *, port: str) -> None:
        serial = vendor_module("serial", "Install it with `pip install pyserial`.")
        kernels = {identity(bundle, k): k.name for k in load_manifest(bundle).kernels}
        with ExitStack() as stack:
            try:
                opened = serial.Serial(
                    port, BAUD, timeout=_READ_SECONDS, write_timeout=_WRITE_SECONDS, exclusive=True
                )
            except (OSError, ValueError) as error:
                raise InputError(f"Can't open {port}: {error}. Check --port.") from None
            self.link = Link(stack.enter_context(opened))
            found, size, self.clock_hz = struct.unpack("<QII", self.link.read(BOARD, 16))
            if found not in kernels:
                raise DeviceError(
                    f"The board on {port} holds another design than {bundle}. Weights are built "
                    "in: run `shiftloom bitstream` on this bundle, and load the result."
                )
            self._kernel = kernels[found]
            self._heap = Heap(MEMORY, size, alignment=_WIDEST_BUS_WORD)
            self.reset()
            self._opened = stack.pop_all()

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        self.link.write(self._registers(kernel) + offset, np.array(words, "<u4").tobytes())

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        data = self.link.read(self._registers(kernel) + offset, 4 * count)
        return np.frombuffer(data, "<u4").tolist()

    def allocate(self, size: int) -> Allocation:
        return self._heap.allocate(size)

    def free(self, allocation: Allocation) -> None:
        self._heap.free(allocation)

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        # The link moves whole words, so the rest of a word at either end is written back as found.
        before, after = start % 4, -stop % 4
        first, end = allocation.address + start - before, allocation.address + stop + after
        head = self.link.read(first, 4)[:before] if before else b""
        tail = self.link.read(end - 4, 4)[-after:] if after else b""
        self.link.write(first, head + allocation.host[start:stop].tobytes() + tail)

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        before, after = start % 4, -stop % 4
        data = self.link.read(allocation.address + start - before, before + stop - start + after)
        allocation.host[start:stop] = np.frombuffer(data, np.uint8, stop - start, before)

    def reset(self) -> None:
        self.link.write(BOARD, bytes(4))

    def close(self) -> None:
        self._opened.close()
        traffic = self.link.traffic
        log.info(
            f"Link: {traffic.bytes:,} bytes in {traffic.seconds:.3f} s "
            f"({traffic.bytes / traffic.seconds / 1e3:,.1f} kB/s), {traffic.retries} retries. "
            f"The board's clock is set to {self.clock_hz / 1e6:g} MHz."
        )

    def _registers(self, kernel: str) -> int:
        if kernel != self._kernel:
            raise DeviceError(
                f"The board holds the kernel {self._kernel}, not {kernel}. Build and load that "
                f"one's bitstream: shiftloom bitstream -n {kernel}"
            )
        return REGISTERS


open = SerialBackend
