"""Each public model at its default size: `generate`, then its Verilog against the reference.

`python -m bench.cases.onnx_verilog resnet20` takes only the models named.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from public_models import MODELS

from bench.measure import data, figure, scratch, stopwatch
from shiftloom import generate, simulate
from shiftloom.sim.simulate import Simulation


def check(name: str) -> None:
    model, has_target = MODELS[name], name == "resnet20"
    with scratch() as folder:
        with stopwatch() as seconds:
            generate(output=folder / name, **model.arguments(data))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        figure(
            f"{name}, generate",
            seconds.cpu,
            "CPU-s",
            "measured",
            at_most=60 if has_target else None,
        )
        figure(f"{name}, generate", peak, "MB", "measured", at_most=2000 if has_target else None)
        result = simulate(folder / name, inputs=model.test_set(data)[0][:8])
    assert isinstance(result, Simulation)
    figure(f"{name}, equal to the reference under stalls", result.images, "images", "simulated")
    figure(f"{name}, rate", result.cycles_per_image, "cycles an image", "simulated")
    error = 100 * abs(result.cycles_per_image / result.predicted_cycles_per_image - 1)
    figure(f"{name}, off the plan", error, "%", "simulated", at_most=5)


if __name__ == "__main__":
    data(".")
    # A process for each, so that the peak memory is its own.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in sys.argv[1:] or MODELS:
            pool.submit(check, name).result()
