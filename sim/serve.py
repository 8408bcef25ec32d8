"""Offers the simulated device on a Unix socket, to C programs and to Pythons with only NumPy."""

import select
import socket
import socketserver
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..codegen.shell import REGISTER_BYTES
from ..host.backend import Allocation, DeviceMemoryError
from ..host.errors import DeviceError, InputError
from ..host.manifest import load_manifest
from ..host.wire import ADDRESS, ANSWER, REQUEST, Status, Verb
from .device import SimulatedBackend


class Server(socketserver.UnixStreamServer):
    """Serves one client at a time, each with a freshly reset device, from `serve_forever()`.

    Only the socket's owner can open it. Leaving the `with` block removes the socket and ends the
    simulator. `options` are those of `SimulatedBackend`.
    """

    def __init__(
        self, bundle: str | PathLike[str], path: str | PathLike[str], **options: Any
    ) -> None:
        self.path = Path(path).absolute()
        self.manifest = load_manifest(bundle)
        _remove_if_stale(self.path)
        self.backend = SimulatedBackend(Path(bundle), **options)
        self._bound = False
        try:
            super().__init__(str(path), _Client)
        except OSError as error:
            raise InputError(f"Can't listen on {path}: {error}. Name another path.") from None

    def server_bind(self) -> None:
        super().server_bind()
        self._bound = True
        self.path.chmod(0o600)  # before `listen`, so nobody can have connected

    def server_close(self) -> None:
        super().server_close()
        if self._bound:
            self.path.unlink(missing_ok=True)
        self.backend.close()


def _remove_if_stale(path: Path) -> None:
    """A server that was killed leaves its socket. Anything else at the path is not ours."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()
    if path.exists():
        raise InputError(f"{path} is in use, or is not a socket. Name another path.")


class _Client(socketserver.StreamRequestHandler):
    server: Any

    def handle(self) -> None:
        self._backend: SimulatedBackend = self.server.backend
        self._allocations: dict[int, Allocation] = {}
        # A client sends nothing while it waits, so anything readable is its hanging up.
        self._backend.cancelled = lambda: bool(select.select([self.connection], [], [], 0)[0])
        self._backend.reset()
        with suppress(OSError):
            while self._answer_one() != Status.INVALID:
                pass
        for allocation in self._allocations.values():
            self._backend.free(allocation)

    def _answer_one(self) -> Status:
        request = REQUEST.unpack(self._receive(REQUEST.size))
        try:
            status, result = Status.OK, memoryview(self._perform(*request))
        except (InputError, DeviceError, TimeoutError) as error:
            statuses = {
                InputError: Status.INVALID,
                DeviceMemoryError: Status.NO_MEMORY,
                TimeoutError: Status.TIMEOUT,
            }
            status, result = statuses.get(type(error), Status.FAILED), str(error).encode()
        self.connection.sendall(ANSWER.pack(status, len(result)))
        self.connection.sendall(result)
        return status

    def _perform(self, verb: int, kernel: int, address: int, size: int) -> Any:
        backend = self._backend
        match verb:
            case Verb.HELLO:
                return self.server.manifest.checksum.encode()
            case Verb.WRITE:
                name = self._registers(kernel, address, size)
                backend.write(name, address, np.frombuffer(self._receive(size), "<u4").tolist())
            case Verb.READ:
                words = backend.read(self._registers(kernel, address, size), address, size // 4)
                return np.array(words, "<u4").tobytes()
            case Verb.ALLOCATE if size:
                allocation = backend.allocate(size)
                self._allocations[allocation.address] = allocation
                return ADDRESS.pack(allocation.address)
            case Verb.FREE if address in self._allocations:
                backend.free(self._allocations.pop(address))
            case Verb.TO_DEVICE:
                allocation, start = self._bytes(address, size)
                allocation.host[start : start + size] = np.frombuffer(self._receive(size), np.uint8)
                backend.to_device(allocation, start, start + size)
            case Verb.FROM_DEVICE:
                allocation, start = self._bytes(address, size)
                backend.from_device(allocation, start, start + size)
                return allocation.host[start : start + size]
            case Verb.WAIT:
                if not backend.wait(self._name(kernel), size / 1000):
                    raise TimeoutError("The kernel did not finish in time.")
            case Verb.RESET:
                backend.reset()
            case _:
                raise InputError(f"Verb {verb} can't take address {address:#x} and size {size}.")
        return b""

    def _name(self, kernel: int) -> str:
        if kernel >= len(self.server.manifest.kernels):
            raise InputError(f"There is no kernel {kernel}.")
        return self.server.manifest.kernels[kernel].name

    def _registers(self, kernel: int, offset: int, size: int) -> str:
        if offset % 4 or size % 4 or not offset < offset + size <= REGISTER_BYTES:
            raise InputError(f"{size} bytes at {offset:#x} are not whole registers.")
        return self._name(kernel)

    def _bytes(self, address: int, size: int) -> tuple[Allocation, int]:
        for base, allocation in self._allocations.items():
            if base <= address and address + size <= base + allocation.host.size:
                return allocation, address - base
        raise InputError(f"{size} bytes at {address:#x} are not within one of your buffers.")

    def _receive(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError
        return data
