"""Seeded operator cases against NumPy: every bus width, on Verilator and on Icarus."""

from itertools import product

from bench.measure import figure, scratch
from shiftloom import generate_operators, open_device
from shiftloom.sim.operators import check_operators

# Cases of each operator, and the most elements in a tensor.
EFFORT = {"verilator": (150, 60_000), "icarus": (4, 300)}


def main() -> None:
    for width in 64, 128, 256, 512, 1024:
        with scratch() as folder:
            generate_operators("fill,gather,copy", folder / "ops", bus_width=width)
            for seed, (simulator, stall) in enumerate(product(EFFORT, (0.0, 0.3)), width):
                cases, elements = EFFORT[simulator]
                with open_device(folder / "ops", simulator, stall=stall, seed=seed) as device:
                    names = check_operators(device, seed=seed, cases=cases, elements=elements)
                name = f"{width} bits, {simulator}, stalls in {stall:.0%} of cycles"
                unit = f"cases equal NumPy, {device.cycles:,} cycles"
                figure(name, cases * len(names), unit, "simulated")


if __name__ == "__main__":
    main()
