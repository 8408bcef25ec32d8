"""Simulation of the emitted Verilog, under cocotb."""
