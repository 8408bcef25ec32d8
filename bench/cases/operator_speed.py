"""Wall time of the operators on Verilator: tiny launches, 10 and 100 MB, and the chain example."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.measure import figure, scratch, stopwatch
from shiftloom import generate_operators, open_device
from shiftloom.host.ops import OperatorDevice

LAUNCHES = 1000
CHAIN = Path(__file__).parents[2] / "examples" / "gather_chain.py"


def tiny(device: OperatorDevice) -> None:
    x = device.tensor(np.ones((4, 8), "float32"))
    indices = device.tensor(np.ones((4, 8), "int32"))
    calls = {  # the shape changes from one launch to the next
        "fill": lambda n: device.fill((n, 8), 1.0),
        "gather": lambda n: device.gather(x, indices[0, :n]),
        "gather_elements": lambda n: device.gather_elements(x[:n], indices[:n], 1),
        "copy": lambda n: device.copy(x[:n].T, "float16"),
    }
    for name, call in calls.items():
        with stopwatch() as took:
            for n in range(LAUNCHES):
                call(n % 4 + 1)
        figure(f"a tiny {name}", 1000 * took.wall / LAUNCHES, "ms", "measured", at_most=5)


def large(device: OperatorDevice) -> None:
    for megabytes in 10, 100:
        array = np.random.default_rng(0).random((megabytes, 500, 500), "float32")
        with stopwatch() as took:
            result = device.copy(device.tensor(array).transpose(0, 2, 1), "float16").numpy()
        np.testing.assert_array_equal(result, array.transpose(0, 2, 1).astype("float16"))
        figure(f"migrate, transpose, cast and fetch {megabytes} MB", took.wall, "s", "measured")


def main() -> None:
    with scratch() as folder:
        generate_operators("fill,gather,copy", folder / "ops")
        with open_device(folder / "ops") as device:
            tiny(device)
            large(device)
        with stopwatch() as took:
            subprocess.run([sys.executable, CHAIN, folder / "ops", folder / "chain"], check=True)
        figure("the chain example, with making its text files", took.wall, "s", "measured")


if __name__ == "__main__":
    main()
