"""The runtime that drives a kernel. It needs only NumPy, and every bundle carries a copy."""
