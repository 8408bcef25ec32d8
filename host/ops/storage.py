"""The memory behind tensors. Views share it, and it lasts as long as any of them."""

from typing import TYPE_CHECKING

import numpy as np

from ..device import Buffer
from ..errors import DeviceError

if TYPE_CHECKING:
    from .stream import Stream


class HostStorage:
    """A dense NumPy array."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, array.shape

    def read(self, start: int, stop: int) -> np.ndarray:
        """The bytes `[start:stop]`."""
        return self.array.reshape(-1).view(np.uint8)[start:stop]


class DeviceStorage:
    """Device memory. It is allocated when queued work first needs it.

    `writer` is the stream that last wrote to it, and so the one to wait for before a read.
    """

    def __init__(self, stream: "Stream", shape: tuple[int, ...], size: int) -> None:
        self.writer, self.shape, self.size = stream, shape, size
        self.queue = stream.queue
        self._buffer: Buffer | None = None
        self._released = False

    @property
    def buffer(self) -> Buffer:
        """Only for work that the queue is running."""
        if self._released:
            raise DeviceError("This tensor holds nothing: it was freed, or its operator failed.")
        if self._buffer is None:
            self._buffer = self.queue.device.allocate(self.size)
        return self._buffer

    def release(self) -> None:
        """Give the memory back. Only for work that the queue is running."""
        self._released = True
        if self._buffer is not None:
            self._buffer.free()

    def read(self, start: int, stop: int) -> np.ndarray:
        """Migrate the bytes `[start:stop]` to the host, once they are written."""
        self.writer.settle()
        with self.queue.exclusive():
            self.buffer.from_device(start, stop)
            return self.buffer.host[start:stop]

    def __del__(self) -> None:
        # The collector may run in any thread, and in the midst of a call to the backend.
        if self._buffer is not None:
            self.queue.garbage.append(self._buffer)
