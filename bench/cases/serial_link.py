"""The shift classifier through pyserial and the simulated ULX3S, against the reference."""

import numpy as np

from bench.measure import data, figure, scratch
from shiftloom import generate, run
from shiftloom.sim.board import simulated_board


def main() -> None:
    params = data("shiftnet/params")
    inputs, targets = params / "inputs_batch_32", params / "targets_batch_32"
    with scratch() as folder:
        bundle = generate(
            params,
            folder / "shift",
            calibration=data("cifar10/calibration.npz"),
            mean=(0.4914, 0.4822, 0.4465),
            std=(0.2023, 0.1994, 0.2010),
            cycles_per_image=16_384,
        ).path
        expected = run(bundle, inputs, targets, backend="model")
        with simulated_board(bundle) as port:
            result = run(bundle, inputs, targets, backend="serial", port=port)
    print(result.summary())
    different = int(np.count_nonzero(result.logits != expected.logits))
    figure("logits that differ from the reference", different, "", "simulated", at_most=0)


if __name__ == "__main__":
    main()
