"""Checks a bundle's Verilog against its reference, bit for bit, and against its predicted rate."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..codegen.graph import Graph
from ..host.data import Source, load_dataset
from ..host.device import Device
from ..host.errors import CheckError, InputError
from ..host.manifest import Classifier, load_manifest
from ..host.progress import waiting
from .device import SimulatedBackend, under_stalls
from .operators import OperatorSimulation, simulate_operators
from .probes import first_mismatch

_RATE_TOLERANCE = 0.05
# The first image meets empty buffers and the last is flushed, which shifts either by up to this
# share of an image and these cycles a layer. It counts once, however many images lie between them.
_ENDS_SHARE, _ENDS_CYCLES = 0.15, 2

_RANDOM_IMAGES = 8
_MOST_IMAGES = 32
_ICARUS_IMAGES = 2


@dataclass(frozen=True)
class Simulation:
    """A check that passed. The counted cycles are those of the run without stalls."""

    simulator: str
    seed: int
    images: int
    layers: int
    predicted_cycles_per_image: int
    cycles_per_image: float
    predicted_latency_cycles: int
    latency_cycles: int
    stalled_cycles: int
    waves: Path | None

    def summary(self) -> str:
        lines = [
            f"The Verilog equals the reference on {self.images} images, in all {self.layers} "
            f"layers, the logits and the loss ({self.simulator}).",
            f"It also does under cocotbext-axi's bus models with stalls (seed {self.seed}), "
            f"in {self.stalled_cycles:,} cycles.",
            f"Cycles an image: {self.cycles_per_image:,.1f} counted, "
            f"{self.predicted_cycles_per_image:,} predicted.",
            f"Cycles to the first result: {self.latency_cycles:,} counted with the memory, "
            f"{self.predicted_latency_cycles:,} predicted for the pipeline alone.",
        ]
        return "\n".join(lines + ([f"Waves: {self.waves}"] if self.waves else []))


@dataclass(frozen=True, eq=False)
class _Launch:
    logits: np.ndarray
    predictions: np.ndarray
    report: Any


def simulate(
    bundle: str | PathLike[str],
    *,
    simulator: str = "verilator",
    inputs: Source | None = None,
    layout: str | None = None,
    images: int | None = None,
    seed: int = 0,
    waves: bool = False,
) -> Simulation | OperatorSimulation:
    """Run a classifier twice: at full speed, and under cocotbext-axi's models with stalls.

    It takes the first `images` of `inputs` (32 by default), or as many seeded random ones (8);
    on Icarus the default is 2. Any mismatch raises `CheckError`. `waves` writes `waves.vcd` into
    the bundle, of the run that failed or else of the stalled one. An operator bundle is checked
    against NumPy instead.
    """
    path = Path(bundle)
    manifest = load_manifest(path)
    if not any(kernel.classifier for kernel in manifest.kernels):
        if any(option is not None for option in (inputs, layout, images)):
            raise InputError("Operators are checked on random cases. Leave out the input options.")
        return simulate_operators(path, simulator=simulator, seed=seed, waves=waves)
    kernel, classifier = manifest.classifier()
    if seed < 0 or (images is not None and images < 1):
        raise InputError(f"The seed ({seed}) can't be negative, and it takes at least one image.")
    if images is None:
        usual = _RANDOM_IMAGES if inputs is None else _MOST_IMAGES
        images = _ICARUS_IMAGES if simulator == "icarus" else usual
    dice = np.random.default_rng(seed)
    codes = _codes(classifier, inputs, layout, images, dice)
    targets = dice.integers(classifier.output.classes, size=len(codes)).astype("<i4")
    traces = Graph.load(path / classifier.model).trace(codes)
    with Device(path, "model") as model:
        expected = _launch(model, classifier, codes, targets)

    wave_file = path / "waves.vcd" if waves else None
    reports = []
    for stalls in ({}, under_stalls(seed)):
        backend = SimulatedBackend(
            path, simulator=simulator, record=True, waves=wave_file, **stalls
        )
        with Device(path, backend) as device:
            found = _launch(device, classifier, codes, targets)
            for n, probe in enumerate(classifier.probes):
                record = backend.record_file(kernel.name, n)
                if mismatch := first_mismatch(probe, record, traces[probe.layer]):
                    raise CheckError(mismatch)
        _compare(found, expected)
        reports.append(found.report)

    free, stalled = reports
    counted = (free.last_result - free.first_result) / (len(codes) - 1)
    _check_rate(counted, len(codes), classifier)
    return Simulation(
        simulator=simulator,
        seed=seed,
        images=len(codes),
        layers=len(classifier.probes),
        predicted_cycles_per_image=classifier.cycles_per_image,
        cycles_per_image=counted,
        predicted_latency_cycles=classifier.latency_cycles,
        latency_cycles=free.first_result,
        stalled_cycles=stalled.cycles,
        waves=wave_file,
    )


def _check_rate(counted: float, images: int, classifier: Classifier) -> None:
    predicted = classifier.cycles_per_image
    ends = _ENDS_SHARE * predicted + _ENDS_CYCLES * len(classifier.layers)
    slack = max(_RATE_TOLERANCE * predicted, ends / (images - 1))
    # The plan has the loss head's worst case: a cycle for each halving of its sum.
    quickest = predicted - classifier.output.classes.bit_length()
    if not quickest - slack <= counted <= predicted + slack:
        raise CheckError(
            f"The kernel takes {counted:,.1f} cycles an image, but {predicted:,} were predicted. "
            "Its results are right."
        )


def _codes(
    classifier: Classifier,
    inputs: Source | None,
    layout: str | None,
    images: int,
    dice: np.random.Generator,
) -> np.ndarray:
    """At least two images, since a rate takes two."""
    rule = classifier.input
    if inputs is not None:
        dataset = load_dataset(inputs, rule.model, layout=layout, limit=images, labelled=False)
        codes = rule.encode(dataset.images)
        return codes.repeat(2, axis=0) if len(codes) == 1 else codes
    # Full-range noise, then ever fainter noise on a colour: pure noise leaves many channels idle.
    shape = (max(images, 2), *rule.model.shape)
    contrast = np.linspace(1, 0.1, shape[0]).reshape(-1, 1, 1, 1)
    colour = dice.random((shape[0], 1, 1, shape[3]))
    levels = contrast * dice.random(shape) + (1 - contrast) * colour
    return np.rint(rule.low + levels * (rule.high - rule.low)).astype(rule.dtype)


def _launch(
    device: Device, classifier: Classifier, codes: np.ndarray, targets: np.ndarray
) -> _Launch:
    logits = np.empty((len(codes), classifier.output.classes), "<i4")
    predictions = np.empty(len(codes), "<i4")
    cycles = classifier.latency_cycles + len(codes) * classifier.cycles_per_image
    with waiting("Simulating", lambda: device.backend.waited_cycles / cycles):
        report = device.kernel().call(
            images=codes,
            targets=targets,
            logits=logits,
            predictions=predictions,
            batch=len(codes),
            has_targets=True,
        )
    return _Launch(logits, predictions, report)


def _compare(found: _Launch, expected: _Launch) -> None:
    for name, ours, theirs in (
        ("logit", found.logits, expected.logits),
        ("prediction", found.predictions, expected.predictions),
        ("correct count", [found.report.correct], [expected.report.correct]),
        ("loss sum", [found.report.loss_sum], [expected.report.loss_sum]),
    ):
        if (wrong := np.argwhere(np.not_equal(ours, theirs))).size:
            at = tuple(wrong[0])
            raise CheckError(
                f"Every layer is right, but the {name} at {wrong[0].tolist()} is "
                f"{np.array(ours)[at]}, and the reference's is {np.array(theirs)[at]}."
            )
