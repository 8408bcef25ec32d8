"""An allocator for backends that manage the device's memory themselves."""

from bisect import bisect

import numpy as np

from .backend import Allocation, DeviceMemoryError


class Heap:
    """First fit over `size` bytes from `base`, leaving at least `gap` bytes after each block."""

    def __init__(self, base: int, size: int, *, alignment: int = 4096, gap: int = 0) -> None:
        self._size, self._alignment, self._gap = size, alignment, gap
        self._holes = [(base, base + size)]

    def allocate(self, size: int) -> Allocation:
        span = self._span(size)
        for index, (start, end) in enumerate(self._holes):
            if start + span <= end:
                self._holes[index : index + 1] = [(start + span, end)] if start + span < end else []
                return Allocation(start, np.zeros(size, np.uint8))
        raise DeviceMemoryError(
            f"The device has no room for {size:,} more bytes; it has {self._size:,} in all. "
            "Free other buffers, or work in smaller pieces."
        )

    def free(self, allocation: Allocation) -> None:
        start, end = allocation.address, allocation.address + self._span(allocation.host.size)
        index = bisect(self._holes, (start, end))
        if index < len(self._holes) and self._holes[index][0] == end:
            end = self._holes.pop(index)[1]
        if index > 0 and self._holes[index - 1][1] == start:
            index -= 1
            start = self._holes.pop(index)[0]
        self._holes.insert(index, (start, end))

    def _span(self, size: int) -> int:
        return -(-(size + self._gap) // self._alignment) * self._alignment
