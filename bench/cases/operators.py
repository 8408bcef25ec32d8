"""Fill, Gather and Copy against the bus limit: 128 bits, 64 cycles of latency, on Verilator."""

from collections.abc import Callable

import numpy as np

from bench.measure import figure, scratch, stopwatch
from shiftloom import generate_operators, open_device
from shiftloom.host.ops import OperatorDevice, Tensor
from shiftloom.sim.operator_cases import compare

SHAPE = (12, 16, 128, 256)
dice = np.random.default_rng(0)


def measure(
    device: OperatorDevice,
    name: str,
    call: Callable[[], Tensor],
    expected: np.ndarray,
    at_least: float | None = None,
    seconds: float | None = None,
) -> None:
    before = device.cycles
    with stopwatch() as took:
        found = call().numpy()
    compare(name, found, expected)
    run = device.last_run
    assert run and run.cycles == device.cycles - before, "each case is one launch"
    share = 100 * run.share_of_limit
    figure(name, share, f"% of the limit, {run.cycles:,} cycles", "simulated", at_least=at_least)
    if seconds:
        figure(f"{name}, wall time", took.wall, "s", "measured", at_most=seconds)


def noise(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return (30 * dice.standard_normal(shape, np.float32)).astype(dtype)


def gather_elements(
    device: OperatorDevice,
    name: str,
    data: np.ndarray,
    axis: int,
    index_type: str,
    **targets: float,
) -> None:
    picks = dice.integers(data.shape[axis], size=data.shape)
    indices, expected = picks.astype(index_type), np.take_along_axis(data, picks, axis)
    measure(device, name, lambda: device.gather_elements(data, indices, axis), expected, **targets)


def gather(
    device: OperatorDevice, name: str, data: np.ndarray, axis: int, count: int, **targets: float
) -> None:
    picks = dice.integers(data.shape[axis], size=count).astype("int32")
    measure(
        device, name, lambda: device.gather(data, picks, axis), data.take(picks, axis), **targets
    )


def copy(
    device: OperatorDevice,
    name: str,
    data: np.ndarray,
    view: Callable,
    dtype: str | None = None,
    **targets: float,
) -> None:
    source, expected = view(device.tensor(data)), view(data).astype(dtype or data.dtype)
    measure(device, name, lambda: device.copy(source, dtype), expected, **targets)


def to_nhwc(x: np.ndarray) -> np.ndarray:
    return x.transpose(0, 2, 3, 1)


def to_nchw(x: np.ndarray) -> np.ndarray:
    return x.transpose(0, 3, 1, 2)


def headline(device: OperatorDevice) -> None:
    dims, one = Tensor.from_numpy([2, 769, 769], "int64"), device.tensor([1.0], "float32")
    ones = np.ones((2, 769, 769), "float32")
    measure(device, "fill float32 [2,769,769]", lambda: device.fill(dims, one), ones, 98)
    data = noise(SHAPE, "float16")
    for axis in range(4):
        name = f"gather_elements float16 [12,16,128,256], axis {axis}"
        gather_elements(device, name, data, axis, "float16", at_least=90, seconds=30)
    table = noise((65536, 64), "float32")
    gather(device, "gather 16,384 256-byte rows of 16 MB", table, 0, 16384, at_least=80)
    name = "copy float32 NCHW to float16 NHWC"
    copy(device, name, noise(SHAPE, "float32"), to_nhwc, "float16", at_least=80)
    name = "copy float16 NHWC to float32 NCHW"
    copy(device, name, to_nhwc(data).copy(), to_nchw, "float32", at_least=80)


def awkward(device: OperatorDevice) -> None:
    sevens = np.full(100_003, 7, "uint8")
    measure(device, "fill uint8 [100003]", lambda: device.fill([100_003], 7, "uint8"), sevens)
    for dtype in "float32", "uint8":
        image = noise((2, 3, 224, 224), dtype)
        copy(device, f"copy {dtype} [2,3,224,224] to NHWC", image, to_nhwc)
        copy(device, f"copy {dtype} [2,224,224,3] to NCHW", to_nhwc(image).copy(), to_nchw)
    copy(device, "transpose float32 [769,769]", noise((769, 769), "float32"), lambda x: x.T)
    copy(device, "transpose float16 [769,769]", noise((769, 769), "float16"), lambda x: x.T)
    copy(device, "copy uint8 [1000001]", noise((1_000_001,), "uint8"), lambda x: x)
    copy(
        device, "copy float32 [512,512][:, ::2]", noise((512, 512), "float32"), lambda x: x[:, ::2]
    )
    odd = noise((7, 13, 67, 101), "float16")
    for axis in 1, 3:
        name = f"gather_elements float16 [7,13,67,101], axis {axis}"
        gather_elements(device, name, odd, axis, "int16")
    data = noise((4, 16, 32, 256), "float16")
    gather_elements(device, "gather_elements float16, int64 indices", data, 1, "int64")
    data = noise((2, 3, 224, 224), "float32")
    gather_elements(device, "gather_elements float32 [2,3,224,224], axis 1", data, 1, "int32")
    data = noise((4, 50_000), "float32")
    gather_elements(device, "gather_elements on an axis of 50,000, off chip", data, 1, "int32")
    gather(device, "gather 12-byte rows of 1,000, on chip", noise((1000, 3), "float32"), 0, 50_000)
    gather(device, "gather 12-byte rows of 100,000", noise((100_000, 3), "float32"), 0, 50_000)


def main() -> None:
    with scratch() as folder:
        generate_operators(["fill", "gather", "copy"], folder / "ops")
        with open_device(folder / "ops") as device:
            headline(device)
            awkward(device)


if __name__ == "__main__":
    main()
