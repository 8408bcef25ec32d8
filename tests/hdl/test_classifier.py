"""The classifier kernel and the AXI4-Stream top, as Verilog."""

import pytest
from toy import Toy, run_bench


@pytest.mark.parametrize(
    "toy",
    [
        Toy(bits=8, lanes=3, elements=75, classes=10),
        Toy(bits=12, lanes=3, elements=9, classes=3, bus_width=32),
        Toy(bits=5, lanes=1, elements=3, classes=1, bus_width=512),
    ],
    ids=["rgb", "beats wider than the bus", "many images in a word"],
)
def test_kernel(toy, tmp_path):
    toy.simulate(tmp_path, "toy", "kernel")


@pytest.mark.parametrize("toy", [Toy(), Toy(bits=12, lanes=2, elements=8, classes=1)])
def test_axi_stream_top(toy, tmp_path):
    toy.simulate(tmp_path, "toy_axis", "axis")


def test_axi_stream_top_of_a_generated_bundle(small_bundle, tmp_path):
    run_bench("axis_bundle", small_bundle / "rtl", "shift_axis", tmp_path, BUNDLE=str(small_bundle))
