"""Each command's time on a small job and on one ten times as large, and a run's memory."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from bench.measure import figure, scratch, stopwatch
from shiftloom import generate_operators, open_device
from shiftloom.host.data import read_numbers
from shiftloom.sim.demo import FILES, MEAN, STD
from tests.small_classifier import small_data, small_model

# Ten times the work, with a fifth more for noise.
LINEAR = 12


def command(*arguments: object) -> tuple[float, float]:
    """The command's CPU seconds and its peak megabytes."""
    words = [sys.executable, "-m", "shiftloom", *map(str, arguments)]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def growth(name: str, small: float, large: float) -> None:
    label = f"{name} ({small:.2f} to {large:.2f} CPU-s)"
    figure(label, large / small, "×", "measured", at_most=LINEAR)


def start_up() -> None:
    figure("--help", command("--help")[0], "CPU-s", "measured", at_most=0.3)
    for name in ("doctor", "cache"):
        figure(name, command(name)[0], "CPU-s", "measured")


def many_images(folder: Path) -> None:
    prepared = ("--calibration", FILES / "calibration.npz", "--mean", MEAN, "--std", STD)
    command("generate", FILES / "model.onnx", "-o", folder / "demo", *prepared)
    images, costs = np.load(FILES / "test.npz")["images"], []
    for count in (1, 10_000, 100_000):
        file = folder / f"{count}.npy"
        with file.open("wb") as stream:  # In pieces: a child's peak memory starts at its parent's.
            shape = (count, *images.shape[1:])
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)
            for start in range(0, count, len(images)):
                stream.write(images[: count - start].tobytes())
        seconds, peak = command(
            "run", "-b", folder / "demo", "--inputs", file, "--backend", "model"
        )
        costs.append((seconds, peak - file.stat().st_size / 1e6))
    one, usual, large = costs
    figure("run on the model backend, one image", one[0], "CPU-s", "measured")
    growth("run on the model backend, 10,000 to 100,000 images", usual[0], large[0])
    figure("  peak memory beyond the data, 10,000 images", usual[1], "MB", "measured")
    figure("  peak memory beyond the data, 100,000 images", large[1], "MB", "measured")


def deep_networks(folder: Path) -> None:
    np.savez(folder / "data.npz", **small_data())
    options = ("--calibration", folder / "data.npz", "--raw-pixels", "--min-agreement", 0)
    seconds: dict[str, list[float]] = {}
    for depth in (20, 200):
        model, bundle = folder / f"{depth}.onnx", folder / f"deep{depth}"
        onnx.save(small_model([f"conv{n}" for n in range(depth)]), model)
        for name, *arguments in (
            ("inspect", model),
            ("generate", model, "-o", bundle, *options, "--cycles-per-image", 1500),
            ("simulate", bundle),
            ("run", "-b", bundle, "--inputs", folder / "data.npz", "--report", folder / "run.html"),
        ):
            seconds.setdefault(name, []).append(command(name, *arguments)[0])
    for name, pair in seconds.items():
        growth(f"{name}, 20 to 200 layers", *pair)


def long_text(folder: Path) -> None:
    seconds = []
    for rows in (1_000, 10_000):
        (folder / "text").write_text(("-0.1234567," * 1000 + "\n") * rows)
        with stopwatch() as spent:
            read_numbers(folder / "text")
        seconds.append(spent.cpu)
    growth("reading text, 1 to 10 million numbers", *seconds)


def operators(folder: Path) -> None:
    generate_operators(["fill", "copy"], folder / "ops")
    seconds = []
    for megabytes in (10, 100):
        array = np.ones((megabytes, 250_000), np.float32)
        open_device(folder / "ops").close()  # builds the simulator, once
        with stopwatch() as spent, open_device(folder / "ops") as device:
            device.copy(device.tensor(array), dtype="float16").numpy()
        seconds.append(spent.cpu)
    growth("copy and cast on Verilator, 10 to 100 MB", *seconds)
    with open_device(folder / "ops") as device, stopwatch() as spent:
        for _ in range(1000):
            device.fill((4,), 1.0, dtype="float32").numpy()
    figure("a tiny launch, mean of 1,000", spent.wall, "ms", "measured", at_most=5)


def main() -> None:
    start_up()
    for part in (many_images, deep_networks, long_text, operators):
        with scratch() as folder:
            part(folder)


if __name__ == "__main__":
    main()
