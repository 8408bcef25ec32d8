"""Benchmarks: `python -m bench [CASE ...]`, or `make bench CASE=...`."""
