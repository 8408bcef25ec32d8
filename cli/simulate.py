"""Check a bundle's Verilog against the reference, bit for bit, under random bus stalls.

examples:
  shiftloom simulate build/net
  shiftloom simulate build/net --inputs test.npz --seed 7 --waves
"""

import argparse
from pathlib import Path

from .options import given, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="DIR", help="what `generate` wrote")
    add("--simulator", choices=("verilator", "icarus"), help="(default: verilator)")
    add("--inputs", metavar="FILE", help="inputs to use instead of random ones")
    add("--seed", type=whole_number, metavar="N", help="of the stalls and inputs (default: 0)")
    add("--waves", action="store_true", help="write the waveforms, and say where")


def main(args: argparse.Namespace) -> None:
    from .. import simulate

    print(simulate(args.bundle, **given(args, "simulator", "inputs", "seed", "waves")).summary())
