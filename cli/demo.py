"""Turn a Fashion-MNIST classifier into Verilog, verify it, and classify 256 images on it.

examples:
  shiftloom demo
  shiftloom demo -o my-demo
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("build/demo"),
        metavar="DIR",
        help="for the bundle, the demo's data and the report (default: build/demo)",
    )


def main(args: argparse.Namespace) -> None:
    from .. import demo

    result = demo(args.output)
    print(result.generated.plan.table(), result.simulation.summary(), sep="\n\n", end="\n\n")
    print(result.run.summary(), end="\n\n")
    print(f"The Verilog is in {result.generated.path / 'rtl'}, and the report is {result.report}.")
