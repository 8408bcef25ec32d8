"""Build a board's bitstream from a bundle, with Yosys and nextpnr.

examples:
  shiftloom bitstream build/net --board ulx3s-85f
  shiftloom bitstream build/ops --board ulx3s-85f -n gather --clock-mhz 62.5 -o gather.bit

Load it with any ECP5 programmer, then use `shiftloom run --backend serial --port PORT`.
"""

import argparse
from pathlib import Path

from .options import given, output_file, positive_float, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="DIR", help="what `generate` wrote")
    add("--board", metavar="NAME", help="ulx3s-85f (the default)")
    add("-n", "--kernel", help="the kernel's name, if the bundle has several")
    add("-o", "--output", type=output_file, metavar="FILE.bit", help="(default: in the bundle)")
    add("--clock-mhz", type=positive_float, metavar="F", help="a multiple of 12.5 (default: 50)")
    add("--memory-kib", type=positive_int, metavar="N", help="block RAM for buffers (default: 64)")


def main(args: argparse.Namespace) -> None:
    from .. import bitstream

    options = given(args, "board", "kernel", "output", "clock_mhz", "memory_kib")
    print(bitstream(args.bundle, **options).summary())
