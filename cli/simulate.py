"""Check a bundle's Verilog against the reference, bit for bit, under random bus stalls.

examples:
  shiftloom simulate build/net
  shiftloom simulate build/net --inputs test.npz --seed 7 --waves
"""

import argparse
from pathlib import Path

from .options import add_layout, given, positive_int, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="DIR", help="what `generate` wrote")
    add("--simulator", choices=("verilator", "icarus"), help="(default: verilator)")
    add("--inputs", metavar="FILE", help="inputs to use instead of random ones")
    add("--images", type=positive_int, metavar="N", help="how many inputs to check")
    add_layout(add)
    add("--seed", type=whole_number, metavar="N", help="of the stalls and inputs (default: 0)")
    add("--waves", action="store_true", help="write the waveforms, and say where")


def main(args: argparse.Namespace) -> None:
    from .. import simulate

    options = given(args, "simulator", "inputs", "images", "layout", "seed", "waves")
    print(simulate(args.bundle, **options).summary())
