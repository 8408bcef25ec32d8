"""The test bench: Verilog around a bundle's kernels, and the cocotb test that serves it."""

from pathlib import Path

BENCH = Path(__file__).parent
