"""The cost model: what a circuit is made of, and what that takes of an FPGA family."""

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...hdl.delay import SHORTEST_MEMORY
from ...hdl.stream import Storage

# The (depth, width) shapes of an 18 kb block RAM with one write port and one read port.
_BLOCK_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Parts(NamedTuple):
    """A bill of parts. Those up to `control` become LUTs, each kind at its family's price."""

    adder: float = 0  # bits of adders
    graph: float = 0  # bits of adders in a shared graph, which are estimated
    mux: float = 0  # bits of two-way muxes
    rom: float = 0  # LUTs that hold constants
    ram: float = 0  # LUTs used as memory
    control: float = 0  # bits of counters, and their like
    ff: float = 0
    dsp: float = 0
    bram: float = 0
    bits: float = 0  # of memory, of any kind

    def __add__(self, other: Any) -> "Parts":
        return Parts(*map(operator.add, self, other))

    def __mul__(self, count: Any) -> "Parts":
        return Parts(*(amount * count for amount in self))


class Resources(NamedTuple):
    lut: float = 0
    ff: float = 0
    dsp: float = 0
    bram: float = 0  # in the family's own blocks

    def __add__(self, other: Any) -> "Resources":
        return Resources(*map(operator.add, self, other))

    def __mul__(self, count: Any) -> "Resources":
        return Resources(*(amount * count for amount in self))


@dataclass(frozen=True)
class Family:
    ports: tuple[int, int]  # of its multiplier
    lut_inputs: int
    deep_rom: int  # what a ROM of several LUTs a bit takes, in times its bare contents
    lut_rams: tuple[tuple[int, float], ...]  # (depth, LUTs a bit of width), shallowest first
    block_halves: int  # 18 kb halves in one block RAM
    prices: Parts  # LUTs a part, fitted to synthesis by the benchmark's `cost_fit` case
    shell: Resources  # the kernel around the pipeline, on a 128-bit bus

    def resources(self, parts: Parts) -> Resources:
        return Resources(
            sum(map(operator.mul, parts, self.prices)), parts.ff, parts.dsp, parts.bram
        )

    def ram(self, width: int, depth: int, storage: Storage) -> Parts:
        """A memory with a registered read port."""
        if storage == "block":
            return self._block(width, depth, grain=9)
        size, luts = next((r for r in self.lut_rams if r[0] >= depth), self.lut_rams[-1])
        banks = math.ceil(depth / size)
        return Parts(
            ram=width * banks * luts, mux=width * (banks - 1), ff=width, bits=width * depth
        )

    def rom(self, width: int, depth: int, storage: Storage) -> Parts:
        if depth == 1 or width == 0:
            return Parts()
        if storage == "block":
            return self._block(width, depth, grain=1) + Parts(ff=width)
        distinct = min(width, 2 ** min(depth, 32) - 2)  # equal columns share their LUT
        luts = math.ceil(depth / 2**self.lut_inputs)
        luts *= self.deep_rom if luts > 1 else 1
        return Parts(rom=distinct * luts, ff=distinct, bits=width * depth)

    def delay_line(self, width: int, steps: int, storage: Storage) -> Parts:
        stored = steps - (storage == "block")
        if stored < SHORTEST_MEMORY:
            return Parts(ff=width * steps)
        return (
            self.ram(width, stored, storage) + Parts(ff=width * (steps - stored)) + counter(stored)
        )

    def fifo(self, width: int, depth: int, storage: Storage) -> Parts:
        return self.ram(width, depth, storage) + counter(depth) * 3

    def _block(self, width: int, depth: int, grain: int) -> Parts:
        def blocks(shape: tuple[int, int]) -> int:
            # Banks stand side by side in a block, as finely as its write enables allow.
            step = min(grain, shape[1])
            return math.ceil(
                math.ceil(width / step) * step * math.ceil(depth / shape[0]) / shape[1]
            )

        best = min(reversed(_BLOCK_SHAPES), key=blocks)
        banks = math.ceil(depth / best[0])
        return Parts(
            mux=width * (banks - 1), bram=blocks(best) / self.block_halves, bits=width * depth
        )


def counter(period: int) -> Parts:
    bits = (period - 1).bit_length()
    return Parts(control=bits + 2, ff=bits + 2) if bits else Parts()


def adders(bits: float) -> Parts:
    """So many bits of adders, each with its register."""
    return Parts(adder=bits, ff=bits)


FAMILIES = {
    "xcup": Family(
        ports=(27, 18),
        lut_inputs=6,
        deep_rom=2,
        lut_rams=((32, 8 / 14), (64, 8 / 7)),
        block_halves=2,
        prices=Parts(adder=1.05, graph=0.98, mux=0.55, rom=1.04, ram=1.05, control=0.81),
        shell=Resources(lut=2700, ff=2800),
    ),
    "xc7": Family(
        ports=(25, 18),
        lut_inputs=6,
        deep_rom=2,
        lut_rams=((32, 4 / 6), (64, 4 / 3)),
        block_halves=2,
        prices=Parts(adder=0.83, graph=1.01, mux=0.78, rom=0.83, ram=0.92, control=0.68),
        shell=Resources(lut=2700, ff=2800),
    ),
    "ecp5": Family(
        ports=(18, 18),
        lut_inputs=4,
        deep_rom=1,
        lut_rams=((16, 6 / 4),),
        block_halves=1,
        prices=Parts(adder=1.26, graph=1.05, mux=1.01, rom=0.89, ram=1.11, control=0.96),
        shell=Resources(lut=4150, ff=2800),
    ),
}
