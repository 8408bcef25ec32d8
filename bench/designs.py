"""One design on one device: its rate from the Verilog, its size from Yosys, the plan's errors."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from public_models import MODELS

from bench import shift
from bench.measure import data, figure, scratch, stopwatch
from shiftloom import run, synth
from shiftloom.codegen.compile import Compiled, compile_model
from shiftloom.codegen.generate import generate_compiled
from shiftloom.codegen.plan import plan
from shiftloom.codegen.synth import Synthesis

IMAGES = 32


@dataclass(frozen=True)
class Measured:
    name: str
    cycles: float
    macs: int
    synthesis: Synthesis

    def efficiency(self, peer_per_dsp: float, peer_per_1000_luts: float) -> None:
        rate, used = self.macs / self.cycles, self.synthesis.total
        for unit, count, peer in (
            ("DSP", used.dsp, peer_per_dsp),
            ("1,000 LUTs", used.lut / 1000, peer_per_1000_luts),
        ):
            figure(
                f"{self.name}, for each {unit}",
                rate / count,
                "MACs a cycle",
                "synthesized",
                at_least=peer,
            )


@cache
def compiled(model: str) -> Compiled:
    return shift.compiled() if model == "shift" else compile_model(**MODELS[model].arguments(data))


def measure(
    model: str,
    device: str,
    cycles: int | None = None,
    *,
    at_most: int | None = None,
    route: bool = False,
) -> Measured:
    """With no `cycles`, the design is the fastest that fits."""
    name = f"{model} on {device}, {f'at {cycles:,}' if cycles else 'fastest'}"
    graph = compiled(model).graph
    with stopwatch() as seconds:
        planned = plan(graph, cycles_per_image=cycles, device=device)
    figure(f"{name}, planning", seconds.cpu, "CPU-s", "measured", at_most=10)
    with scratch() as folder:
        generate_compiled(
            compiled(model), folder / "design", cycles_per_image=cycles, device=device
        )
        counted = rate(model, folder / "design")
        figure(name, counted, "cycles an image", "simulated", at_most=at_most)
        synthesis = synth(folder / "design", place_and_route=route)

    used, estimate = synthesis.total, planned.resources
    print(f"{name}: {used}, fits: {synthesis.fits}, deepest: {synthesis.deepest} (synthesized)")
    for what, predicted, found, limit in (
        ("cycles", planned.cycles_per_image, counted, 2),
        ("multipliers", estimate.dsp, used.dsp, 5),
        ("block RAM", estimate.bram, used.bram, 5),
        ("LUTs", estimate.lut, used.lut, 15),
    ):
        error = 100 * abs(predicted - found) / max(found, 1)
        figure(
            f"{name}, error in {what} ({predicted:,.1f} planned)",
            error,
            "%",
            "measured",
            at_most=limit,
        )
    synthesis.check()
    return Measured(name, counted, sum(n.layer.macs(n.output) for n in graph.nodes), synthesis)


def rate(model: str, bundle: Path) -> float:
    """Cycles an image of the Verilog, whose outputs must equal the reference's."""
    inputs = MODELS["shiftresnet20" if model == "shift" else model].test_set(data)[0][:IMAGES]
    found, expected = (run(bundle, inputs, backend=backend) for backend in ("verilator", "model"))
    np.testing.assert_array_equal(found.outputs, expected.outputs)
    assert found.cycles_per_image
    return found.cycles_per_image
