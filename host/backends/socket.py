"""A client of `shiftloom serve`, for running a bundle's driver where only NumPy is installed."""

import math
import select
import socket
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..backend import Allocation, Backend, DeviceMemoryError
from ..errors import DeviceError, InputError
from ..manifest import load_manifest
from ..wire import ADDRESS, ANSWER, REQUEST, Status, Verb

_ANSWER_SECONDS = 30.0


class SocketBackend(Backend):
    timeout = 3600.0  # it is a simulator, with a watchdog of its own

    def __init__(self, bundle: Path, *, path: str | Path) -> None:
        manifest = load_manifest(bundle)
        self._kernels = {kernel.name: n for n, kernel in enumerate(manifest.kernels)}
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_ANSWER_SECONDS)
        self._answers = self._socket.makefile("rb")
        try:
            self._socket.connect(str(path))
        except OSError as error:
            self.close()
            raise InputError(
                f"Can't connect to {path}: {error}. Start `shiftloom serve`."
            ) from None
        if self._ask(Verb.HELLO) != manifest.checksum.encode():
            self.close()
            raise InputError(f"{path} serves another bundle than {bundle}. Serve this one.")

    def write(self, kernel: str, offset: int, words: list[int]) -> None:
        data = np.array(words, "<u4").tobytes()
        self._ask(Verb.WRITE, self._kernels[kernel], offset, len(data), data)

    def read(self, kernel: str, offset: int, count: int) -> list[int]:
        data = self._ask(Verb.READ, self._kernels[kernel], offset, 4 * count)
        return np.frombuffer(data, "<u4").tolist()

    def allocate(self, size: int) -> Allocation:
        (address,) = ADDRESS.unpack(self._ask(Verb.ALLOCATE, size=size))
        return Allocation(address, np.zeros(size, np.uint8))

    def free(self, allocation: Allocation) -> None:
        if not self._answers.closed:  # or else the server has freed it
            self._ask(Verb.FREE, address=allocation.address)

    def to_device(self, allocation: Allocation, start: int, stop: int) -> None:
        data = allocation.host[start:stop]
        self._ask(Verb.TO_DEVICE, 0, allocation.address + start, stop - start, data)

    def from_device(self, allocation: Allocation, start: int, stop: int) -> None:
        data = self._ask(Verb.FROM_DEVICE, 0, allocation.address + start, stop - start)
        allocation.host[start:stop] = np.frombuffer(data, np.uint8)

    def wait(self, kernel: str, timeout: float) -> bool:
        try:
            self._ask(Verb.WAIT, self._kernels[kernel], size=math.ceil(1000 * min(timeout, 1e9)))
        except TimeoutError:
            return False
        return True

    def reset(self) -> None:
        if not self._answers.closed:
            self._ask(Verb.RESET)

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def _ask(
        self, verb: Verb, kernel: int = 0, address: int = 0, size: int = 0, data: Any = None
    ) -> bytes:
        try:
            self._socket.sendall(REQUEST.pack(verb, kernel, address, size))
            if data is not None:
                self._socket.sendall(data)
            if verb == Verb.WAIT:
                self._await_answer(time.monotonic() + size / 1000)
            status, length = ANSWER.unpack(self._receive(ANSWER.size))
            answer = self._receive(length)
        except BaseException as error:
            self.close()  # the next answer would be to the wrong request
            if isinstance(error, OSError):
                raise DeviceError(
                    f"The server is gone or serves another client ({error}). Start it again."
                ) from None
            raise
        if status == Status.OK:
            return answer
        kinds = {Status.NO_MEMORY: DeviceMemoryError, Status.TIMEOUT: TimeoutError}
        raise kinds.get(status, DeviceError)(answer.decode(errors="replace"))

    def _await_answer(self, deadline: float) -> None:
        while time.monotonic() < deadline and not select.select([self._socket], [], [], 0.2)[0]:
            if self.cancelled():
                raise ConnectionError("the wait was cancelled")

    def _receive(self, size: int) -> bytes:
        data = self._answers.read(size)
        if len(data) < size:
            raise ConnectionError("it hung up")
        return data


open = SocketBackend
