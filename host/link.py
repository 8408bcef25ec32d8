"""The host's end of a board's UART bridge: checksummed requests, each retried until answered."""

import hashlib
import itertools
import struct
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import DeviceError, InputError
from .manifest import Kernel

BAUD = 2_000_000
MAX_WORDS = 256
MEMORY, REGISTERS, BOARD = 0 << 30, 1 << 30, 2 << 30

TRIES = 6

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 3.2  # seconds of silence before a retry
_END, _ESCAPE = b"\xc0", b"\xdb"
_WRITE = 1 << 15
_LONGEST_FRAME = 2 * 4 * (MAX_WORDS + 3)  # with every byte escaped


def identity(bundle: Path, kernel: Kernel) -> int:
    """64 bits that differ between any two builds, since the weights are in the Verilog."""
    digest = hashlib.sha256()
    for source in kernel.sources:
        try:
            digest.update((bundle / source).read_bytes().replace(b"\r\n", b"\n"))
        except OSError as error:
            raise InputError(
                f"{error.filename}: {error.strerror}. Copy the whole bundle."
            ) from None
    return int.from_bytes(digest.digest()[:8], "little")


def frame(payload: bytes) -> bytes:
    """`payload` and its CRC-32, escaped and delimited as in SLIP."""
    body = payload + struct.pack("<I", zlib.crc32(payload))
    return _END + body.replace(_ESCAPE, b"\xdb\xdd").replace(_END, b"\xdb\xdc") + _END


def unframe(escaped: bytes) -> bytes | None:
    """The payload of what lay between two delimiters, or None if it is damaged."""
    body = escaped.replace(b"\xdb\xdc", _END).replace(b"\xdb\xdd", _ESCAPE)
    return body[:-4] if body[-4:] == struct.pack("<I", zlib.crc32(body[:-4])) else None


@dataclass
class Traffic:
    """The payload that a link has moved, and the wall time that it took."""

    bytes: int = 0
    seconds: float = 0.0
    retries: int = 0


class Link:
    """Reads and writes whole words of the board's address space, over an open pyserial port."""

    def __init__(self, port: Any) -> None:
        self.traffic = Traffic()
        self._port = port
        self._sequence = itertools.count()
        self._patience = _FIRST_WAIT
        # An empty read ends the board's memory of an earlier host's last request.
        self._exchange(0, BOARD)

    def read(self, address: int, size: int) -> bytes:
        return b"".join(
            self._exchange(min(MAX_WORDS, (size - start) // 4), address + start)
            for start in range(0, size, 4 * MAX_WORDS)
        )

    def write(self, address: int, data: bytes) -> None:
        for start in range(0, len(data), 4 * MAX_WORDS):
            piece = data[start : start + 4 * MAX_WORDS]
            self._exchange(_WRITE | len(piece) // 4, address + start, piece)

    def _exchange(self, command: int, address: int, data: bytes = b"") -> bytes:
        header = struct.pack("<HH", command, next(self._sequence) & 0xFFFF)
        request = frame(header + struct.pack("<I", address) + data)
        began, heard = time.perf_counter(), bytearray()
        try:
            for tried in range(TRIES):
                patience = min(self._patience * 2**tried, _LONGEST_WAIT)
                self._port.write(request)
                if (reply := self._await(header, heard, patience)) is not None:
                    self.traffic.bytes += len(data) + len(reply)
                    self.traffic.seconds += time.perf_counter() - began
                    return reply
                self.traffic.retries += 1
        except OSError as error:
            raise DeviceError(f"The link on {self._port.port} broke: {error}") from None
        raise DeviceError(
            f"The board on {self._port.port} gave no intact reply in {TRIES} tries. "
            "Check the port and the cable, and that the bundle's bitstream is loaded."
        )

    def _await(self, header: bytes, heard: bytearray, patience: float) -> bytes | None:
        """The reply with this header, or None after `patience` seconds of silence or of noise."""
        since, received = time.monotonic(), 0
        while time.monotonic() - since < patience:
            chunk = self._port.read(self._port.in_waiting or 1)
            received += len(chunk)
            if chunk and received <= _LONGEST_FRAME:
                since = time.monotonic()
            *frames, heard[:] = (heard + chunk).split(_END)
            for payload in filter(None, map(unframe, map(bytes, frames))):
                if payload.startswith(header):
                    return payload[len(header) :]
                # A second reply to an earlier request: its retry was needless, so wait longer.
                self._patience = min(2 * self._patience, _LONGEST_WAIT)
        return None
