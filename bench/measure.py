"""What benchmark cases share: the reference data, a stopwatch, and one way to print a figure."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Label = Literal["simulated", "synthesized", "routed", "estimated", "quoted", "measured"]


def data(name: str) -> Path:
    """A file under SHIFTLOOM_DATA. If that is unset, the case ends here as skipped."""
    if not os.environ.get("SHIFTLOOM_DATA"):
        print("Skipped: set SHIFTLOOM_DATA to the folder of reference data.")
        sys.exit(0)
    return Path(os.environ["SHIFTLOOM_DATA"], name).resolve(strict=True)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="shiftloom-bench-") as folder:
        yield Path(folder)


@dataclass
class Seconds:
    wall: float = 0.0
    cpu: float = 0.0


@contextmanager
def stopwatch() -> Iterator[Seconds]:
    """Time a block. CPU time includes the child processes that ended within it."""
    seconds = Seconds()
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield seconds
    seconds.wall, seconds.cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def figure(
    name: str,
    value: float,
    unit: str,
    label: Label,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print a figure, where it comes from ("measured" is the host's), and its target if any."""
    line = f"{name}: {_number(value)} {unit}".rstrip() + f" ({label})"
    if at_most is not None:
        line += f"; at most {_number(at_most)}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        line += f"; at least {_number(at_least)}: {'met' if value >= at_least else 'MISSED'}"
    print(line, flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.5g}"
