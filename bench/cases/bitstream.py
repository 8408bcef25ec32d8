"""The demo model's ULX3S bitstream: its resources and its routed clock."""

from bench.measure import figure, scratch, stopwatch
from shiftloom import bitstream, generate
from shiftloom.sim.demo import FILES, MEAN, STD

# Already about five times as fast as the serial link can feed it.
CYCLES_PER_IMAGE = 50_000


def main() -> None:
    with scratch() as folder:
        generated = generate(
            FILES / "model.onnx",
            folder / "demo",
            calibration=FILES / "calibration.npz",
            mean=MEAN,
            std=STD,
            device="ecp5-85f",
            cycles_per_image=CYCLES_PER_IMAGE,
        )
        with stopwatch() as spent:
            built = bitstream(generated.path, "ulx3s-85f")
        figure("cycles an image", generated.plan.cycles_per_image, "", "estimated")
        for name, amount in built.used._asdict().items():
            figure(name, amount, "", "synthesized")
        figure("clock", built.fmax_mhz, "MHz", "routed", at_least=built.clock_mhz)
        figure("bitstream", built.path.stat().st_size, "bytes", "measured")
        figure("build", spent.cpu, "CPU-s", "measured")


if __name__ == "__main__":
    main()
