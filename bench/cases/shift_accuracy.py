"""The shift classifier's Verilog on all 10,000 CIFAR-10 test images, against its reference."""

import os

from bench import shift
from bench.measure import data, figure, scratch
from shiftloom import run


def main() -> None:
    images = data("cifar10/test.npz")
    with scratch() as folder:
        bundle = shift.bundle(folder, 4096)
        reference = run(bundle, images, backend="model")
        result = run(bundle, images, jobs=os.cpu_count() or 1)
    assert result.accuracy and result.images == 10_000
    figure("accuracy", 100 * result.accuracy, "%", "simulated", at_least=86.4)
    unequal = int((result.logits != reference.logits).sum())
    figure("logits unlike the reference's", unequal, "", "simulated", at_most=0)
    figure("wall time", result.wall_seconds, "s", "measured")


if __name__ == "__main__":
    main()
