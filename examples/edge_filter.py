"""Shiftloom's components in an Amaranth design of your own: a streaming Sobel filter.

    python examples/edge_filter.py build/edge_filter.v

It needs no model, bundle or simulator beyond Amaranth's. It checks the filter against SciPy,
then writes its Verilog.
"""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from amaranth.back import verilog
from amaranth.hdl import Module, signed, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from scipy.ndimage import correlate

from shiftloom.hdl.engine import Engine
from shiftloom.hdl.matvec import MatVec
from shiftloom.hdl.window import Taps, Window

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
PIXEL, PIXEL_SPAN = unsigned(8), (0, 255)


class EdgeFilter(wiring.Component):
    """Grey pixels in, row by row; each one's horizontal and vertical gradient out. One a cycle."""

    i: In(stream.Signature(ArrayLayout(PIXEL, 1)))
    o: Out(stream.Signature(ArrayLayout(signed(11), 2)))

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        neighbours = np.array([[(down, right, 0) for down, right in product((-1, 0, 1), repeat=2)]])
        taps = Taps(image=self.size, lanes=1, picks=neighbours, stride=(1, 1), outputs=self.size)
        gradients = MatVec(np.array([[SOBEL.ravel(), SOBEL.T.ravel()]]), PIXEL_SPAN)
        m.submodules.window = window = Window(PIXEL, taps, fill=0)
        m.submodules.engine = engine = Engine(PIXEL, [PIXEL_SPAN] * 9, [gradients])
        wiring.connect(m, wiring.flipped(self.i), window.i)
        wiring.connect(m, window.o, engine.i)
        wiring.connect(m, engine.o, wiring.flipped(self.o))
        return m


def simulate(image: np.ndarray) -> np.ndarray:
    design, results = EdgeFilter(image.shape), []

    async def send(ctx: Any) -> None:
        ctx.set(design.i.valid, 1)
        for pixel in image.ravel().tolist():
            ctx.set(design.i.payload, [pixel])
            await ctx.tick().until(design.i.ready)
        ctx.set(design.i.valid, 0)

    async def receive(ctx: Any) -> None:
        ctx.set(design.o.ready, 1)
        for _ in range(image.size):
            results.append(await ctx.tick().sample(*design.o.payload).until(design.o.valid))

    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send)
    simulator.add_testbench(receive)
    simulator.run()
    return np.reshape(results, (*image.shape, 2))


def main(output: Path) -> None:
    image = np.random.default_rng(0).integers(0, 256, (12, 16))
    expected = [correlate(image, kernel, mode="constant") for kernel in (SOBEL, SOBEL.T)]
    np.testing.assert_array_equal(simulate(image), np.stack(expected, axis=-1))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(verilog.convert(EdgeFilter((480, 640)), name="edge_filter"))
    print(f"The filter equals SciPy's. Its Verilog, for 640×480 images, is in {output}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/edge_filter.v"))
