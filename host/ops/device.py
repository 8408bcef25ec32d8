"""An operator bundle, opened on a backend."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from ..backend import Backend
from ..device import Device
from ..errors import InputError
from ..manifest import load_manifest
from .queue import Job, Queue
from .stream import Stream


class OperatorDevice(Stream):
    """A stream on which each call does its work before it returns, and raises its own error.

    `stream()` gives one that defers the work. Closing the device frees every tensor.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(Queue(device))
        self.device = device

    @property
    def allocated_bytes(self) -> int:
        """The device memory that live tensors hold."""
        with self.queue.exclusive():
            return sum(buffer.size for buffer in self.device.buffers)

    def stream(self) -> Stream:
        return Stream(self.queue)

    def synchronize(self) -> None:
        """Wait for every stream, and raise the oldest error that has not been raised yet."""
        with self.queue.exclusive():
            if errors := self.queue.errors:
                raise errors.pop(next(iter(errors)))

    def settle(self) -> None:
        """Its own work is always finished, so a stream that takes its tensors needn't wait."""

    def close(self) -> None:
        """Drop the unfinished work, and free everything."""
        self.queue.cancel()
        with self.queue.exclusive():
            self.queue.errors.clear()
            self.device.close()

    def _keep(self, content: Any) -> Any:
        return content

    def _submit(self, work: Callable[[], None], undo: Callable[[], None]) -> None:
        self.queue.run_now(Job(self, work, undo))

    def __exit__(self, *exception: Any) -> None:
        try:
            super().__exit__(*exception)
        finally:
            self.close()


def open_device(
    bundle: str | PathLike[str], backend: str | Backend = "verilator", **options: Any
) -> OperatorDevice:
    """Open an operator bundle. `options` go to `Device`, and from there to the backend."""
    if all(kernel.classifier for kernel in load_manifest(bundle).kernels):
        raise InputError(
            f"{bundle} holds a classifier, not operators. Use `shiftloom run`, or make a bundle "
            "with `shiftloom generate --ops fill,gather,copy`."
        )
    return OperatorDevice(Device(bundle, backend, **options))
