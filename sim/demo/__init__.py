"""The whole flow on a ShiftResNet for Fashion-MNIST. NOTICE credits the images."""

import logging
import shutil
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from ...codegen.generate import Generated, generate
from ...codegen.report import write_report
from ...host.run import RunResult, run
from ..simulate import Simulation, simulate

log = logging.getLogger(__name__)

FILES = Path(__file__).parent
MEAN, STD = 0.286, 0.353
CYCLES_PER_IMAGE = 4096
CLASSES = (
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


@dataclass(frozen=True)
class Demo:
    generated: Generated
    simulation: Simulation
    run: RunResult
    report: Path


def demo(output: str | PathLike[str] = "build/demo") -> Demo:
    """Generate, verify and run the demo's kernel. All that it writes is in one bundle, `output`.

    The bundle also gets the model and its data, under `demo/`, for trying the other commands.
    """
    log.info("1/3 Quantizing the model and generating Verilog")
    generated = generate(
        FILES / "model.onnx",
        output,
        calibration=FILES / "calibration.npz",
        mean=MEAN,
        std=STD,
        cycles_per_image=CYCLES_PER_IMAGE,
    )
    extras = generated.path / "demo"
    extras.mkdir(exist_ok=True)
    for name in ("model.onnx", "calibration.npz", "test.npz", "NOTICE"):
        shutil.copyfile(FILES / name, extras / name)
    log.info("2/3 Checking the Verilog against the integer reference")
    simulation = simulate(generated.path, inputs=FILES / "test.npz", images=4)
    assert isinstance(simulation, Simulation)  # not an operator bundle's
    log.info("3/3 Classifying the test images on the simulated kernel")
    result = run(generated.path, FILES / "test.npz", jobs=2)
    result = replace(result, dataset=replace(result.dataset, class_names=CLASSES))
    write_report(generated.path, extras / "run.html", result)
    return Demo(generated, simulation, result, extras / "run.html")
