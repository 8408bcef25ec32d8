"""Operator bundles, generated once a process and removed at its end."""

import tempfile
from functools import cache
from pathlib import Path

from shiftloom import generate_operators


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="shiftloom-ops-")


@cache
def bundle(bus_width=128, ops="fill,gather,copy"):
    path = Path(_folder().name, f"{bus_width}-{ops}")
    generate_operators(ops, path, bus_width=bus_width)
    return path
