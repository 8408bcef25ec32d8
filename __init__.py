"""Trained classifiers and tensor operators to bit-exact FPGA kernels, with open tools."""
