"""Trained classifiers and tensor operators to bit-exact FPGA kernels, with open tools."""

__version__ = "0.1.0"
