"""The shift classifier on the ECP5-85F, placed and routed. It takes 20 minutes or far more."""

from bench.designs import measure
from bench.measure import figure

design = measure("shift", "ecp5-85f", route=True)
clock = design.synthesis.fmax_mhz
assert clock
figure("Clock", clock, "MHz", "routed", at_least=100)
figure(
    "Kernel rate at that clock", clock * 1e6 / design.cycles, "images/s", "routed", at_least=6200
)
print("The critical path is in", " → ".join(design.synthesis.critical_path))
