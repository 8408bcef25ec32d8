"""Turn a trained classifier, or the tensor operators, into a bundle of Verilog and drivers.

examples:
  shiftloom generate net.onnx -o build/net --calibration train.npz --mean 0.286 --std 0.353
  shiftloom generate net_int8.onnx -o build/net --raw-pixels --device kv260
  shiftloom generate --ops fill,gather,copy -o build/ops
"""

import argparse
from pathlib import Path

from ..host.errors import InputError
from .options import add_layout, given, numbers, positive_int

_MODEL_OPTIONS = (
    "calibration",
    "mean",
    "std",
    "raw_pixels",
    "layout",
    "min_agreement",
    "cycles_per_image",
    "device",
    "name",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "model", nargs="?", metavar="MODEL", help="an ONNX file or a shiftNet parameter folder"
    )
    source.add_argument("--ops", metavar="NAMES", help="operators instead, as in fill,gather,copy")
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="the bundle to write"
    )

    add = parser.add_argument_group("quantization").add_argument
    add("--calibration", metavar="FILE", help="typical inputs; a float model needs them")
    add("--mean", type=numbers, metavar="M", help="8-bit images become (x/255 - M)/S")
    add("--std", type=numbers, metavar="S", help="M and S: one value, or one a channel with commas")
    add("--raw-pixels", action="store_true", default=None, help="8-bit images stay 0 to 255")
    add_layout(add)
    add(
        "--min-agreement",
        type=float,
        metavar="SHARE",
        help="fail if fewer predictions than this match the float model's (default: 0.95)",
    )

    add = parser.add_argument_group("hardware").add_argument
    add("--cycles-per-image", type=positive_int, metavar="N", help="the rate to fold for")
    add("--device", metavar="NAME", help="fit kv260, pynq-z2, ecp5-85f, or a TOML file's device")
    add("--bus-width", type=positive_int, default=128, metavar="BITS", help="of AXI (default: 128)")
    add("--name", help="of the kernel and its Verilog modules (default: shift)")


def main(args: argparse.Namespace) -> None:
    options = given(args, *_MODEL_OPTIONS)
    if args.ops is None:
        from .. import generate

        generated = generate(args.model, args.output, bus_width=args.bus_width, **options)
        if generated.report:
            print(generated.report.table(), end="\n\n")
        print(generated.plan.table(), end="\n\n")
        print(f"The kernel is planned for {generated.plan.cycles_per_image:,} cycles an image.")
    elif options:
        flag = "--" + next(iter(options)).replace("_", "-")
        raise InputError(f"{flag} is for a model, and means nothing with --ops. Leave it out.")
    else:
        from .. import generate_operators

        generate_operators(args.ops, args.output, bus_width=args.bus_width)
    print(f"Wrote the bundle {args.output}.")
