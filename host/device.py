"""An open device: its buffers, and the kernels of the bundle's generated driver."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .backend import Allocation, Backend, open_backend
from .errors import DeviceError, InputError
from .loader import load_driver
from .manifest import load_manifest


class Buffer:
    """Bytes on the device and a copy on the host. Only a migration carries one to the other."""

    def __init__(self, device: "Device", size: int) -> None:
        self.size = size
        self._device = device
        self._allocation: Allocation | None = device.backend.allocate(max(size, 1))

    @property
    def address(self) -> int:
        """Where kernels find the first byte."""
        return self._live.address

    @property
    def host(self) -> np.ndarray:
        """The host's copy, as uint8. It is valid until the buffer is freed."""
        return self._live.host[: self.size]

    def view(self, dtype: DTypeLike, shape: int | tuple[int, ...] = -1) -> np.ndarray:
        """The host's copy as an array of another type."""
        return self.host.view(dtype).reshape(shape)

    def like(self, array: np.ndarray) -> np.ndarray:
        """The host's copy with the type and shape of `array`."""
        return self.view(array.dtype, array.shape)

    def to_device(self, start: int = 0, stop: int | None = None) -> None:
        """Migrate the host's bytes `[start:stop]` to the device."""
        if span := range(self.size)[start:stop]:
            self._device.backend.to_device(self._live, span.start, span.stop)

    def from_device(self, start: int = 0, stop: int | None = None) -> None:
        """Migrate the device's bytes `[start:stop]` to the host."""
        if span := range(self.size)[start:stop]:
            self._device.backend.from_device(self._live, span.start, span.stop)

    def free(self) -> None:
        """Release both copies. A second call does nothing."""
        allocation, self._allocation = self._allocation, None
        if allocation is not None:
            self._device.buffers.discard(self)
            self._device.backend.free(allocation)

    @property
    def _live(self) -> Allocation:
        if self._allocation is None:
            raise DeviceError("This buffer was freed, or its device was closed.")
        return self._allocation

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()


class Device:
    """A bundle's kernels on one backend. Use it from one thread at a time.

    `backend` is a name, opened with `options`, or an open `Backend`. Closing the device closes
    it and frees every buffer. `timeout` limits each launch, in seconds of wall time.
    """

    def __init__(
        self,
        bundle: str | PathLike[str],
        backend: str | Backend = "verilator",
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise InputError(f"The time-out must be a positive number of seconds, not {timeout}.")
        self.path = Path(bundle)
        self.manifest = load_manifest(self.path)
        self._kernels = load_driver(self.path, self.manifest)
        self._backend: Backend | None = (
            open_backend(backend, self.path, **options) if isinstance(backend, str) else backend
        )
        self.timeout = timeout or self.backend.timeout
        self.buffers: set[Buffer] = set()

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            raise DeviceError("This device is closed. Open it again.")
        return self._backend

    def kernel(self, name: str | None = None) -> Any:
        """The generated driver of a kernel. The name is optional if the bundle has only one."""
        return self._kernels[self.manifest.kernel(name).name](self)

    def allocate(self, size: int) -> Buffer:
        buffer = Buffer(self, size)
        self.buffers.add(buffer)
        return buffer

    def reset(self) -> None:
        """Stop every kernel. Buffers stay allocated."""
        self.backend.reset()

    def close(self) -> None:
        if self._backend is None:
            return
        try:
            for buffer in list(self.buffers):
                buffer.free()
        finally:
            backend, self._backend = self._backend, None
            backend.close()

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
