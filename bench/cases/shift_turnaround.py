"""Wall times for the shift classifier at 4,096 cycles an image, from an empty build cache."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from bench import shift
from bench.measure import data, figure, scratch, stopwatch
from shiftloom.codegen.tools import require_tool


def command(folder: Path, cores: int, *arguments: object) -> float:
    """Wall seconds on so many cores, with the installed Verilator and a cache of its own."""
    environment = require_tool("verilator").environment()
    environment["SHIFTLOOM_CACHE"] = str(folder / f"cache{cores}")
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    with stopwatch() as seconds:
        subprocess.run(
            [sys.executable, "-m", "shiftloom", *map(str, arguments)],
            env=environment,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, chosen),
            check=True,
        )
    return seconds.wall


def measure(folder: Path, cores: int) -> tuple[float, float, float]:
    """Seconds to generate, seconds to build and give one result, and then images a second."""
    bundle, figures = folder / f"bundle{cores}", folder / "run.json"
    generating = command(
        *(folder, cores, "generate", data("shiftnet/params"), "-o", bundle),
        *("--calibration", data("cifar10/calibration.npz"), "--cycles-per-image", 4096),
        *("--mean", ",".join(map(str, shift.MEAN)), "--std", ",".join(map(str, shift.STD))),
    )
    run = "run", "-b", bundle, "--inputs", data("cifar10/test.npz"), "--json", figures
    building = command(folder, cores, *run, "--limit", 1)
    command(folder, cores, *run, "--limit", 256 * cores, "--jobs", cores)
    result = json.loads(figures.read_text())
    return generating, building, result["images"] / result["wall_seconds"]


def main() -> None:
    with scratch() as folder:
        generating, building, rate = measure(folder, cores=1)
        figure("one core: generate", generating, "s", "measured", at_most=30)
        figure("one core: Verilator's build and one image", building, "s", "measured", at_most=120)
        figure("one core: simulation", rate, "images/s", "measured", at_least=15)
        generating, building, rate = measure(folder, cores=2)
        figure(
            "two cores: model to first result", generating + building, "s", "measured", at_most=75
        )
        figure("two cores: simulation with --jobs 2", rate, "images/s", "measured", at_least=50)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
    figure("largest process", peak, "MB", "measured", at_most=2000)


if __name__ == "__main__":
    main()
