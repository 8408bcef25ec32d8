"""The shift classifier at two and four pixels a cycle, with no device limit."""

from bench.designs import compiled, rate
from bench.measure import figure, scratch
from shiftloom.codegen.generate import generate_compiled

for cycles in (512, 256):
    with scratch() as folder:
        generate_compiled(
            compiled("shift"), folder / "wide", cycles_per_image=cycles, bus_width=128
        )
        counted = rate("shift", folder / "wide")
    figure(f"At {cycles}", counted, "cycles an image", "simulated", at_most=1.05 * cycles)
