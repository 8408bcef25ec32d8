"""The largest model that is read. Each limit is far above what fits on an FPGA's own memory."""

import math
from collections.abc import Sequence

from ...host.errors import InputError

MAX_FILE_BYTES = 1 << 28  # of the model's file, and of each external weight file
MAX_NODES = 20_000
MAX_RANK = 8
MAX_TENSOR = 1 << 24  # elements of one constant, or of one image's activation
MAX_ELEMENTS = 1 << 27  # of all tensors together
MAX_WINDOW = 1 << 16  # positions in a kernel
MAX_WINDOWED = 1 << 28  # elements in all of a layer's windows, for one image
MAX_MACS = 1 << 33  # in one layer, for one image


class LimitError(InputError):
    """Reading stops at once, where other faults are collected."""


def check(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(f"{what} is {size:,}, over the limit of {limit:,}. Use a smaller model.")


def check_shape(name: str, shape: Sequence[int]) -> int:
    """The number of elements."""
    check(f"The rank of {name!r}", len(shape), MAX_RANK)
    check(f"The size of {name!r}", math.prod(max(int(dim), 1) for dim in shape), MAX_TENSOR)
    return math.prod(shape)
