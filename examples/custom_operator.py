"""A custom operator from hardware to host call: clamp uint8 elements between two bounds.

    python examples/custom_operator.py build/clamp

A package offers it by name, to `generate --ops clamp` and `dev.operator("clamp")`, with:

    [project.entry-points."shiftloom.cores"]
    clamp = "my_package:ClampCore"
    [project.entry-points."shiftloom.operators"]
    clamp = "my_package:Clamp"
"""

import sys
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal

from shiftloom import InputError, generate_operators, open_device
from shiftloom.hdl.dma import ReadPort, WritePort
from shiftloom.hdl.ops.parts import forward
from shiftloom.hdl.registers import Register, RegisterMap, pointer
from shiftloom.hdl.shell import Core
from shiftloom.hdl.stream import moves
from shiftloom.host.ops import Arguments, Operator, Plan, Scalar, Tensor

REGISTERS = RegisterMap(
    [
        pointer("source", "The elements."),
        pointer("output", "The clamped elements.", output=True),
        Register("bytes", 32, "How many there are; at least one."),
        Register("low", 8, "The lower bound."),
        Register("high", 8, "The upper bound."),
    ]
)


class ClampCore(Core):
    """One read and one write, a bus word a cycle. The shell resets it before each run."""

    def __init__(self, bus_width: int) -> None:
        super().__init__(REGISTERS, bus_width=bus_width, readers=[ReadPort()], writer=WritePort())

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        args, beat, result = self.args, self.read0.data, self.write.data
        read = {"address": args.source, "length": args.bytes}
        m.d.comb += [self.read0.request.p[name].eq(value) for name, value in read.items()]
        m.d.comb += self.write.address.payload.eq(args.output)
        for port in self.read0.request, self.write.address:
            taken = Signal()
            m.d.comb += port.valid.eq(~taken)
            m.d.sync += taken.eq(taken | port.ready)

        elements = [beat.p.data.word_select(n, 8) for n in range(self.bus_width // 8)]
        clamped = Cat(
            Mux(x < args.low, args.low, Mux(x > args.high, args.high, x)) for x in elements
        )
        forward(
            m,
            "clamped",
            beat,
            result,
            {"data": clamped, "count": beat.p.count, "last": beat.p.last},
        )
        with m.If(moves(result) & result.p.last):
            m.d.sync += self.done.eq(1)
        return m


class Clamp(Operator):
    kernel = "clamp"

    def init(self, low: int, high: int) -> None:
        self.bounds = {"low": Scalar.of(low, "uint8").bits, "high": Scalar.of(high, "uint8").bits}

    def convert(self, arguments: Arguments, x: Any) -> tuple[Tensor]:
        return (arguments.dense(x),)

    def resize(self, x: Tensor) -> Plan:
        if x.dtype != np.uint8:
            raise InputError(f"Clamp takes uint8, not {x.dtype}.")
        return Plan(x.shape, x.dtype, {"bytes": x.nbytes, **self.bounds}, bytes_read=x.nbytes)

    def launch(self, driver: Any, plan: Plan, output: Tensor, x: Tensor) -> Any:
        return driver.launch(source=x.address, output=output.address, **plan.registers)


def main(bundle: str, backend: str = "verilator") -> None:
    generate_operators({"clamp": ClampCore}, bundle)
    image = np.random.default_rng(0).integers(256, size=(3, 40, 50), dtype=np.uint8)
    with open_device(bundle, backend) as device:
        clamp = device.operator(Clamp, low=16, high=235)
        x = device.tensor(image)
        np.testing.assert_array_equal(clamp(x[1, 3:8]).numpy(), image[1, 3:8].clip(16, 235))
        np.testing.assert_array_equal(clamp(x).numpy(), image.clip(16, 235))
        print("It equals NumPy.", device.last_run.summary())


if __name__ == "__main__":
    main(*sys.argv[1:])
