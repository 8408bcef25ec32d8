"""Text files to text file through three kernels: cast to float16, gather on axis 1, cast back.

    shiftloom generate --ops fill,gather,copy -o build/ops
    python examples/gather_chain.py build/ops build/chain

The folder holds data.txt and indices.txt, float32 numbers in row-major order. If neither is
there, random ones are written first. The result goes to output.txt, one value a line.
"""

import argparse
from pathlib import Path

import numpy as np

from shiftloom.host import open_device
from shiftloom.host.ops.files import load_tensor, save_tensor

AXIS = 1
LONGEST_AXIS = 2048  # float16 holds every whole number up to here


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shape", type=int, nargs="+", default=[12, 16, 128, 256])
    args = parser.parse_args()
    shape = tuple(args.shape)
    if len(shape) <= AXIS or shape[AXIS] > LONGEST_AXIS:
        parser.error(f"the shape needs an axis {AXIS} of at most {LONGEST_AXIS}")

    data_file, index_file = args.folder / "data.txt", args.folder / "indices.txt"
    if not data_file.exists() and not index_file.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        dice = np.random.default_rng(0)
        save_tensor(data_file, dice.standard_normal(shape, np.float32))
        save_tensor(index_file, dice.integers(shape[AXIS], size=shape).astype(np.float32))
    data = load_tensor(data_file, shape, "float32")
    indices = load_tensor(index_file, shape, "float32")

    # The work is queued, and every intermediate tensor stays on the device.
    with open_device(args.bundle) as device, device.stream() as stream:
        half_data = stream.copy(data, dtype="float16")
        half_indices = stream.copy(indices, dtype="float16")
        picked = stream.gather_elements(half_data, half_indices, axis=AXIS)
        result = stream.copy(picked, dtype="float32").numpy()
    save_tensor(args.folder / "output.txt", result)

    expected = np.take_along_axis(data.astype(np.float16), indices.astype(np.int64), AXIS)
    np.testing.assert_array_equal(result, expected)
    print(f"{result.size:,} values equal NumPy's. The four launches took {stream.cycles:,} cycles.")


if __name__ == "__main__":
    main()
