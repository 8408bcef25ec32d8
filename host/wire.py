"""The protocol of `shiftloom serve`: a backend's primitives as little-endian messages.

A request is a `REQUEST` header, then `size` bytes if it is a write or a migration to the device.
Its answer is an `ANSWER` header, then the result or an error message.
"""

import enum
import struct

REQUEST = struct.Struct("<IIQQ")  # verb, kernel index, address, size
ANSWER = struct.Struct("<IQ")  # status, size
ADDRESS = struct.Struct("<Q")


class Verb(enum.IntEnum):
    HELLO = 0  # gives the manifest's checksum
    WRITE = 1
    READ = 2
    ALLOCATE = 3  # gives an `ADDRESS`
    FREE = 4
    TO_DEVICE = 5
    FROM_DEVICE = 6
    WAIT = 7  # `size` is the time-out, in milliseconds
    RESET = 8


class Status(enum.IntEnum):
    OK = 0
    INVALID = 1  # the server then hangs up, since it can't tell where the next request starts
    NO_MEMORY = 2
    TIMEOUT = 3
    FAILED = 4
