"""Stand-ins for `pynq`, `pyxrt` and XRT's C library that forward to the simulated RTL.

They have only the calls, and the argument orders, of the real ones. Host and device memory are
apart, so bytes cross only in a flush, an invalidation or a sync.
"""

import ctypes
import sys
import uuid
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_uint32, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest

from shiftloom.host.backend import CONTROL
from shiftloom.host.manifest import load_manifest
from shiftloom.sim.device import SimulatedBackend

OPTIONS = {"pynq": {"bitstream": "design.bit"}, "xrt": {"xclbin": "design.xclbin"}}

_CYCLES_A_POLL = 5000
_BANK = 3
_DESIGN = uuid.UUID("00112233-4455-0077-8899-aabbccddeeff")


@contextmanager
def board(name, bundle):
    """While this lasts, the backend `name` finds a board that holds the bundle's kernel."""
    kernel, hardware = load_manifest(bundle).kernel(), SimulatedBackend(bundle)

    def read(offset):
        if offset == CONTROL:  # a board runs on between two polls
            hardware.advance(kernel.name, _CYCLES_A_POLL)
        return hardware.read(kernel.name, offset, 1)[0]

    def write(offset, word):
        assert type(word) is int
        hardware.write(kernel.name, offset, [word])

    modules = {"pynq": _pynq(hardware, kernel, read, write), "pyxrt": _pyxrt(hardware)}
    library = _xrt_library(kernel, read, write)
    load = ctypes.CDLL
    with pytest.MonkeyPatch.context() as patch:
        for module, stand_in in modules.items():
            patch.setitem(sys.modules, module, stand_in)
        patch.setattr(
            ctypes,
            "CDLL",
            lambda name, **kw: library if "xrt_coreutil" in name else load(name, **kw),
        )
        try:
            yield SimpleNamespace(hardware=hardware, options=OPTIONS[name])
        finally:
            hardware.close()


def _pynq(hardware, kernel, read, write):
    base = 0xA000_0000

    class Overlay:
        def __init__(self, bitfile_name):
            assert type(bitfile_name) is str
            self.download = hardware.reset
            self.ip_dict = {
                "zynq_ultra_ps_e_0": {"type": "xilinx.com:ip:zynq_ultra_ps_e:3.5"},
                f"{kernel.name}_0": {
                    "type": f"shiftloom:kernel:{kernel.name}:1.0",
                    "phys_addr": base,
                    "addr_range": 0x1000,
                },
            }

    def mmio(base_addr, length=4):
        assert (base_addr, length) == (base, 0x1000)
        return SimpleNamespace(read=read, write=write)

    class PynqBuffer(np.ndarray):
        def __array_finalize__(self, parent):
            self.allocation = getattr(parent, "allocation", None)

        @property
        def span(self):
            start = self.ctypes.data - self.allocation.host.ctypes.data
            return self.allocation, start, start + self.nbytes

        @property
        def device_address(self):
            return self.allocation.address + self.span[1]

        def flush(self):
            hardware.to_device(*self.span)

        def invalidate(self):
            hardware.from_device(*self.span)

        def freebuffer(self):
            hardware.free(self.allocation)

    def allocate(shape, dtype):
        allocation = hardware.allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        buffer = allocation.host.view(dtype).reshape(shape).view(PynqBuffer)
        buffer.allocation = allocation
        return buffer

    return SimpleNamespace(Overlay=Overlay, MMIO=mmio, allocate=allocate)


def _pyxrt(hardware):
    class Bo:
        normal = object()

        def __init__(self, device, size, flags, group):
            assert (flags, group) == (self.normal, _BANK)
            self._allocation = hardware.allocate(size)

        def __del__(self):
            hardware.free(self._allocation)

        def address(self):
            return self._allocation.address

        def write(self, data, seek):
            self._allocation.host[seek : seek + data.nbytes] = data

        def read(self, size, skip):
            return self._allocation.host[skip : skip + size].astype(np.int8)

        def sync(self, direction, size, offset):
            direction(self._allocation, offset, offset + size)

    def load_xclbin(path):
        assert type(path) is str
        return SimpleNamespace(to_string=lambda: str(_DESIGN))

    return SimpleNamespace(
        device=lambda index: SimpleNamespace(load_xclbin=load_xclbin),
        bo=Bo,
        xclBOSyncDirection=SimpleNamespace(
            XCL_BO_SYNC_BO_TO_DEVICE=hardware.to_device,
            XCL_BO_SYNC_BO_FROM_DEVICE=hardware.from_device,
        ),
    )


def _xrt_library(kernel, read, write):
    """Real C function pointers, with handles that don't survive being cut to 32 bits."""
    card, unit = 0x7000_0000_1000, 0x7000_0000_2000

    def open_kernel(device, design, name):
        asked = device, ctypes.string_at(design, 16), name.decode()
        return unit if asked == (card, _DESIGN.bytes, kernel.name) else None

    def read_register(handle, offset, word):
        word[0] = read(offset)
        return handle != unit

    def write_register(handle, offset, word):
        write(offset, word)
        return handle != unit

    return SimpleNamespace(
        xrtDeviceOpen=CFUNCTYPE(c_void_p, c_uint)(lambda index: card),
        xrtDeviceClose=CFUNCTYPE(c_int, c_void_p)(lambda handle: 0),
        xrtPLKernelOpenExclusive=CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_char_p)(open_kernel),
        xrtKernelClose=CFUNCTYPE(c_int, c_void_p)(lambda handle: 0),
        xrtKernelArgGroupId=CFUNCTYPE(c_int, c_void_p, c_int)(
            lambda handle, number: _BANK if kernel.arguments[number].pointer else -1
        ),
        xrtKernelReadRegister=CFUNCTYPE(c_int, c_void_p, c_uint32, POINTER(c_uint32))(
            read_register
        ),
        xrtKernelWriteRegister=CFUNCTYPE(c_int, c_void_p, c_uint32, c_uint32)(write_register),
    )
