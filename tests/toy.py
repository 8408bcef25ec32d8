"""A stand-in pipeline for tests of what surrounds one, and a way to run cocotb on the result."""

import json
import os
from dataclasses import asdict, dataclass
from unittest import mock

import numpy as np
from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib.data import ArrayLayout
from cocotb_tools.runner import get_results, get_runner

from shiftloom.codegen.rtl import classifier_rtl
from shiftloom.codegen.tools import require_tool
from shiftloom.hdl.counter import Counter
from shiftloom.hdl.stream import Processor, moves

SCALE = 1 / 4000


@dataclass(frozen=True)
class Toy:
    """Logits that depend on every element of an image and on its position, at a beat a cycle."""

    bits: int = 8
    lanes: int = 3
    elements: int = 21
    classes: int = 5
    bus_width: int = 128

    @classmethod
    def under_test(cls):
        return cls(**json.loads(os.environ["TOY"]))

    def images(self, count, seed=0):
        codes = np.random.default_rng(seed).integers(0, 1 << self.bits, (count, self.elements))
        return codes.astype("<u1" if self.bits <= 8 else "<u2")

    def logits(self, images):
        digest = np.zeros(len(images), np.int64)
        for column in images.T:
            digest = (3 * digest + column) & 0xFFFF
        return (digest[:, None] * 40503 * np.arange(1, self.classes + 1)).astype(np.int16)

    def rtl(self, name):
        sizes = {"image_elements": self.elements, "classes": self.classes}
        return classifier_rtl(
            _Pipeline(self), name, **sizes, logit_scale=SCALE, bus_width=self.bus_width
        )

    def simulate(self, folder, top, bench):
        for name, text in self.rtl("toy").items():
            (folder / name).write_text(text)
        run_bench(bench, folder, top, folder, TOY=json.dumps(asdict(self)))


def run_bench(bench, rtl, top, folder, **environment):
    """Runs the cocotb tests in `tests/benches/<bench>.py` on Icarus, in `folder`."""
    with mock.patch.dict(os.environ, require_tool("iverilog").environment()):
        runner, sources = get_runner("icarus"), sorted(rtl.glob("*.v"))
        runner.build(sources=sources, hdl_toplevel=top, build_dir=folder, timescale=("1ns", "1ns"))
        environment |= {"COCOTB_LOG_LEVEL": "WARNING"}
        results = runner.test(f"benches.{bench}", top, extra_env=environment)
    ran, failed = get_results(results)
    assert ran > 0 and failed == 0


class _Pipeline(Processor):
    def __init__(self, toy):
        self.toy = toy
        super().__init__(ArrayLayout(toy.bits, toy.lanes), ArrayLayout(signed(16), 1))

    def elaborate(self, platform):
        m, toy = Module(), self.toy
        beat = Counter(m, toy.elements // toy.lanes, moves(self.i), "beat")
        logit = Counter(m, toy.classes, moves(self.o), "logit")
        digest, step = Signal(16), Signal(16)
        following = digest
        for element in self.i.payload:
            following = (3 * following + element)[:16]
        m.d.comb += self.i.ready.eq(~(beat.last & self.o.valid))
        with m.If(moves(self.o)):
            m.d.sync += self.o.payload[0].eq(self.o.payload[0] + step)
            m.d.sync += self.o.valid.eq(~logit.last)
        with m.If(moves(self.i)):
            m.d.sync += digest.eq(Mux(beat.last, 0, following))
        with m.If(beat.wraps):
            first = following * 40503
            m.d.sync += [step.eq(first), self.o.payload.eq(first), self.o.valid.eq(1)]
        return m
