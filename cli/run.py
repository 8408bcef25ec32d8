"""Classify inputs through a bundle's driver, and report accuracy, loss, time and cycles.

examples:
  shiftloom run -b build/net --inputs test.npz
  shiftloom run -b build/net --inputs photos/ --limit 100 --report run.html
  shiftloom run -b build/net --inputs t10k-images.gz --targets t10k-labels.gz --backend model
"""

import argparse
from pathlib import Path

from .options import add_layout, given, output_file, positive_float, positive_int, write_json

_OPTIONS = (
    "kernel",
    "reference",
    "limit",
    "layout",
    "backend",
    "port",
    "timeout",
    "jobs",
    "clock_mhz",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-b", "--bundle", required=True, type=Path, metavar="DIR", help="what `generate` wrote")
    add("-n", "--kernel", help="the kernel's name (default: the bundle's classifier)")

    add = parser.add_argument_group("data").add_argument
    add("--inputs", required=True, metavar="FILE", help=".npy, .npz, IDX, .bin, text, or pictures")
    add("--targets", metavar="FILE", help="labels (default: those stored with the inputs)")
    add("--reference", metavar="FILE", help="outputs to compare with, such as the float model's")
    add("--limit", type=positive_int, metavar="N", help="use only the first N inputs")
    add_layout(add)

    add = parser.add_argument_group("device").add_argument
    add("--backend", metavar="NAME", help="verilator (default), icarus, model, serial, pynq, xrt")
    add("--port", help="the board's port, for the serial backend")
    add(
        "--option",
        action="append",
        default=[],
        type=_setting,
        metavar="KEY=VALUE",
        help="a setting of the backend, such as bitstream=FILE; may be repeated",
    )
    add("--timeout", type=positive_float, metavar="SECONDS", help="to wait for one launch")
    add("--jobs", type=positive_int, metavar="N", help="simulator processes to share the inputs")
    add("--clock-mhz", type=positive_float, metavar="F", help="the assumed clock (default: 200)")

    add = parser.add_argument_group("results").add_argument
    add("--output", type=output_file, metavar="FILE.npy", help="float32 [images, classes]")
    add("--json", type=output_file, metavar="FILE", help="the figures")
    add("--report", type=output_file, metavar="FILE.html", help="one page with plots")


def main(args: argparse.Namespace) -> None:
    import numpy as np

    from .. import run

    options = dict(args.option) | given(args, *_OPTIONS)
    result = run(args.bundle, args.inputs, args.targets, **options)
    print(result.summary())
    if args.output:
        with args.output.open("wb") as file:
            np.save(file, result.outputs)
    if args.json:
        write_json(args.json, result.as_json())
    if args.report:
        from .. import write_report

        write_report(args.bundle, args.report, result)
    result.check()


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or key in (*_OPTIONS, "bundle", "inputs", "targets"):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE for a setting of the backend")
    return key, value
