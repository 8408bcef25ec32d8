"""Cards and SoCs under XRT. Tested against the simulated RTL through a stand-in, never on a board.

pyxrt loads the xclbin and owns the buffers. It has had no register access since XRT 2.15, and
the status and the scores are registers, so those go through the C API of the library under it.
"""

import ctypes
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from ..backend import CONTROL, IDLE, Allocation, Backend, DeviceMemoryError, vendor_module
from ..errors import DeviceError
from ..manifest import load_manifest

_HANDLE, _WORD = ctypes.c_void_p, ctypes.c_uint32
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "xrtDeviceOpen": (_HANDLE, ctypes.c_uint),
    "xrtDeviceClose": (ctypes.c_int, _HANDLE),
    "xrtPLKernelOpenExclusive": (_HANDLE, _HANDLE, ctypes.c_char_p, ctypes.c_char_p),
    "xrtKernelClose": (ctypes.c_int, _HANDLE),
    "xrtKernelArgGroupId": (ctypes.c_int, _HANDLE, ctypes.c_int),
    "xrtKernelReadRegister": (ctypes.c_int, _HANDLE, _WORD, ctypes.POINTER(_WORD)),
    "xrtKernelWriteRegister": (ctypes.c_int, _HANDLE, _WORD, _WORD),
}


class XrtBackend(Backend):
    """Loads `xclbin` on card `index`. Each kernel has one compute unit, and all share a bank."""

    def __init__(self, bundle: Path, *, xclbin: str | Path, index: int = 0) -> None:
        self._xrt = vendor_module("pyxrt", "Install XRT, and source its setup.sh.")
        kernels = load_manifest(bundle).kernels
        try:
            self._card = self._xrt.device(index)
            design = uuid.UUID(self._card.load_xclbin(str(xclbin)).to_string())
            self._library = _library()
        except (OSError, RuntimeError, ValueError) as error:
            raise DeviceError(f"XRT can't load {xclbin} on card {index}: {error}") from None
        self._handle = self._library.xrtDeviceOpen(index)
        self._kernels = {}
        self._buffers = {}
        self._stuck = False
        banks = set()
        for kernel in kernels:
            name = kernel.name.encode()
            handle = self._library.xrtPLKernelOpenExclusive(self._handle, design.bytes, name)
            if not handle:
                self.close()
                raise DeviceError(f"{xclbin} has no kernel {kernel.name}, or it is in use.")
            self._kernels[kernel.name] = handle
            first_pointer = [argument.pointer for argument in kernel.arguments].index(True)
            banks.add(self._library.xrtKernelArgGroupId(handle, first_pointer))
        self._bank = min(banks)
        # Above its low 16 bits, a group number says which loaded design it belongs to.
        if len({bank & 0xFFFF for bank in banks}) > 1 or self._bank < 0:
            self.close()
            raise DeviceError(f"Link {xclbin} with all of its kernels on one memory bank.")

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        for index, word in enumerate(words):
            self._call("xrtKernelWriteRegister", kernel, offset + 4 * index, word)

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        words = [_WORD() for _ in range(count)]
        for index, word in enumerate(words):
            self._call("xrtKernelReadRegister", kernel, offset + 4 * index, ctypes.pointer(word))
        return [word.value for word in words]

    def allocate(self, size: int) -> Allocation:
        try:
            buffer = self._xrt.bo(self._card, size, self._xrt.bo.normal, self._bank)
        except (MemoryError, RuntimeError) as error:
            raise DeviceMemoryError(f"XRT can't allocate {size:,} bytes: {error}") from None
        self._buffers[buffer.address()] = buffer
        # Not `buffer.map()`: that memory would vanish under any array that outlives the buffer.
        return Allocation(buffer.address(), np.zeros(size, np.uint8))

    def free(self, allocation: Allocation) -> None:
        if not self._stuck:  # a kernel that still runs may still write to it
            del self._buffers[allocation.address]

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        buffer = self._buffers[allocation.address]
        buffer.write(allocation.host[start:stop], start)
        buffer.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE, stop - start, start)

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        buffer = self._buffers[allocation.address]
        buffer.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE, stop - start, start)
        allocation.host[start:stop] = buffer.read(stop - start, start).view(np.uint8)

    def reset(self) -> None:
        """XRT can't reset one kernel, so this succeeds only if all are idle already."""
        for kernel in self._kernels:
            if not self.read(kernel, CONTROL, 1)[0] & IDLE:
                self._stuck = True
                raise DeviceError(
                    f"Kernel {kernel} has not finished, and XRT can't stop it. Run `xrt-smi reset`."
                )

    def close(self) -> None:
        while self._kernels:
            self._library.xrtKernelClose(self._kernels.popitem()[1])
        self._library.xrtDeviceClose(self._handle)

    def _call(self, function: str, kernel: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(self._kernels[kernel], *arguments):
            raise DeviceError(f"{function} failed on kernel {kernel} with status {status}.")


def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libxrt_coreutil.so.2")
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


open = XrtBackend
