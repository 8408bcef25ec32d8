"""Cuts a strided copy into equal tiles, and gives the Copy kernel's registers for them.

A tile spans two axes: the output's innermost, along which its segments run, and one other. The
remaining axes are plain loops.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

_SIDE_WORDS = 8  # the shortest row worth reading when a tile is transposed


@dataclass(frozen=True)
class Axis:
    """Strides are in bytes: `stride` in the source. A tile takes `extent` of its elements."""

    size: int
    stride: int
    output_stride: int = 0
    extent: int = 1

    @property
    def tiles(self) -> int:
        return -(-self.size // self.extent)

    @property
    def reach(self) -> int:
        """Bytes from a tile's first element to its last; negative if the axis runs backwards."""
        return (self.extent - 1) * self.stride

    def cut(self, most: int) -> "Axis":
        """Into tiles of at most `most`, as equal as can be, and of whole beats if they are long."""
        unit = 16 if most >= 32 else 1
        if self.size > most:
            tiles = -(-self.size // (most - most % unit))
            return replace(self, extent=unit * -(-self.size // (tiles * unit)))
        return replace(self, extent=self.size)


def merged(axes: list[Axis]) -> list[Axis]:
    """Without axes of size 1, and with neighbours that are one run made into one axis."""
    result: list[Axis] = []
    for axis in axes:
        if axis.size > 1 and result and result[-1].stride == axis.size * axis.stride:
            result[-1] = Axis(result[-1].size * axis.size, axis.stride)
        elif axis.size > 1:
            result.append(axis)
    return result


def tile_copy(
    axes: list[Axis], size: int, output_size: int, word: int, room: int
) -> dict[str, Any]:
    """`size` and `output_size` are an element's bytes; a tile has `room` words of `word` bytes."""
    axes = [Axis(1, 0)] * (2 - len(axes)) + axes
    *loops, along = (
        replace(axis, output_stride=output_size * math.prod(a.size for a in axes[n + 1 :]))
        for n, axis in enumerate(axes)
    )
    # The other axis is the source's closest-packed, if that is closer than the output's.
    nearest = min(reversed(loops), key=lambda axis: abs(axis.stride) or word)
    transposes = nearest.size > 1 and abs(nearest.stride) < abs(along.stride)
    across = nearest if transposes else loops[-1]
    loops.remove(across)

    fine, coarse = (across, along) if transposes else (along, across)
    if abs(fine.stride) <= word:  # then every word of a row holds an element
        row_words = max(_SIDE_WORDS, room // coarse.size) if transposes else room
        fine = fine.cut(_elements(row_words * word, size, fine))
    elif not transposes:
        fine, coarse, transposes = coarse, fine, True
    row_bytes = abs(fine.reach) + size
    one_row = abs(coarse.stride) - row_bytes < word
    if one_row:
        coarse = coarse.cut(_elements(room * word, row_bytes, coarse))
        rows, row_bytes = 1, row_bytes + abs(coarse.reach)
    else:
        coarse = coarse.cut(room // -(-row_bytes // word))
        rows = coarse.extent
    row_words = -(-row_bytes // word)
    coarse_step = coarse.stride if one_row else row_words * word

    across, along = (fine, coarse) if transposes else (coarse, fine)
    return {
        "rows": rows,
        "row_bytes": row_bytes,
        "row_stride": coarse.stride,
        "tile_words": rows * row_words,
        "segments": across.extent,
        "segment_length": along.extent,
        "segment_stride": across.output_stride,
        "joined": across.output_stride == along.extent * output_size,
        "origin": -min(fine.reach, 0) - (min(coarse.reach, 0) if one_row else 0),
        "segment_step": fine.stride if transposes else coarse_step,
        "element_step": coarse_step if transposes else fine.stride,
    } | _loop_registers([along, across, *reversed(loops)])


def _elements(room: int, first: int, axis: Axis) -> int:
    """How many steps along `axis` fit in `room` bytes, if the first takes `first` bytes."""
    return (room - first) // max(abs(axis.stride), 1) + 1


def _loop_registers(loops: list[Axis]) -> dict[str, list[int]]:
    registers = {"repeats": [axis.tiles - 1 for axis in loops]}
    for side, strides in (
        ("source", [axis.stride for axis in loops]),
        ("output", [axis.output_stride for axis in loops]),
    ):
        jumps, overlaps, travelled = [], [], 0
        for axis, stride in zip(loops, strides, strict=True):
            jumps.append(_wrapped(axis.extent * stride - travelled) if axis.tiles > 1 else 0)
            overlaps.append((axis.tiles * axis.extent - axis.size) * stride)
            travelled += (axis.tiles - 1) * axis.extent * stride
        registers |= {f"{side}_jumps": jumps, f"{side}_overlaps": overlaps[:2]}
    return registers


def _wrapped(offset: int) -> int:
    """As the kernel's 32-bit adders see it."""
    return (offset + 2**31) % 2**32 - 2**31
