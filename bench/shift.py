"""The original shift classifier, as the benchmark cases build and feed it."""

from functools import cache
from pathlib import Path

from bench.measure import data
from shiftloom.codegen.compile import Compiled, compile_model
from shiftloom.codegen.generate import generate_compiled

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)


@cache
def compiled(model: str = "shiftnet/params") -> Compiled:
    return compile_model(
        data(model), calibration=data("cifar10/calibration.npz"), mean=MEAN, std=STD
    )


def bundle(folder: Path, cycles_per_image: int, model: str = "shiftnet/params") -> Path:
    output = folder / f"{Path(model).stem}-{cycles_per_image}"
    return generate_compiled(compiled(model), output, cycles_per_image=cycles_per_image).path


def batch(name: str) -> Path:
    """The original's `inputs`, `targets` or `outputs` for the first 32 test images."""
    return data(f"shiftnet/params/{name}_batch_32")
