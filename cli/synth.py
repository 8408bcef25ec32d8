"""Synthesize a bundle with Yosys; on an ECP5, also place and route it.

examples:
  shiftloom synth build/shift
  shiftloom synth build/shift --device ecp5-85f --json synth.json
"""

import argparse
from pathlib import Path

from .options import given, output_file, positive_float, write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="DIR")
    add("--device", metavar="NAME", help="a name or a TOML file (default: the bundle's, or kv260)")
    add(
        "--clock-mhz",
        type=positive_float,
        metavar="F",
        help="the clock to route for (default: 110)",
    )
    add("--no-route", action="store_true", help="skip place and route, which is slow")
    add("--json", type=output_file, metavar="FILE", help="the figures")


def main(args: argparse.Namespace) -> None:
    from .. import synth

    options = given(args, "device", "clock_mhz")
    result = synth(args.bundle, place_and_route=not args.no_route, **options)
    print(result.summary())
    if args.json:
        write_json(args.json, result.as_json())
    result.check()
