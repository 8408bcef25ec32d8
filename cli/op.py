"""Run one tensor operator on .npy or text files, and print its cycles.

examples:
  shiftloom op fill -b build/ops --shape 2,769,769 --value 1 --dtype float32 -o ones.npy
  shiftloom op gather -b build/ops --data table.npy --indices rows.npy --axis 0 -o picked.npy
  shiftloom op gather-elements -b build/ops --data x.txt --shape 4,6 --dtype float16 \\
      --indices i.txt --index-shape 4,2 --index-dtype int32 --axis 1 -o y.txt
  shiftloom op copy -b build/ops --data nchw.npy --permute 0,2,3,1 --to float16 -o nhwc.npy
"""

import argparse
from pathlib import Path
from typing import Any

from .options import output_file


def sizes(text: str) -> tuple[int, ...]:
    """Integers with commas; none for rank 0."""
    return tuple(int(part) for part in text.split(",")) if text else ()


def number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() and text != "-0" else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operators = parser.add_subparsers(dest="operator", metavar="OPERATOR", required=True)
    for name, summary in (
        ("fill", "a tensor of one value"),
        ("gather", "whole slices along an axis, as numpy.take"),
        ("gather-elements", "single elements along an axis, as torch.gather"),
        ("copy", "a permutation made dense, and a cast"),
    ):
        add = operators.add_parser(name, help=summary, description=summary).add_argument
        add("-b", "--bundle", required=True, type=Path, metavar="DIR", help="from generate --ops")
        add("-o", "--output", type=output_file, metavar="FILE", help=".npy, or else text")
        add("--backend", default="verilator", help="(default: verilator)")
        if name == "fill":
            add("--shape", required=True, type=sizes, help="as in 2,769,769")
            add("--value", required=True, type=number)
            add("--dtype", default="float32", help="(default: float32)")
            continue
        add("--data", required=True, metavar="FILE", help=".npy, or numbers in text")
        add("--shape", type=sizes, help="of data in text, as in 12,16,128,256")
        add("--dtype", help="of data in text, as in float16")
        if name == "copy":
            add("--permute", type=sizes, metavar="AXES", help="NCHW to NHWC is 0,2,3,1")
            add("--to", metavar="DTYPE", help="float32, float16 or bfloat16")
            continue
        add("--indices", required=True, metavar="FILE", help=".npy, or numbers in text")
        add("--index-shape", type=sizes, metavar="SHAPE", help="of indices in text")
        add("--index-dtype", metavar="DTYPE", help="int16, int32, int64 or float16")
        add("--axis", type=int, default=0, help="(default: 0)")


def main(args: argparse.Namespace) -> None:
    from ..host.ops import open_device
    from ..host.ops.files import save_tensor

    operands = _operands(args)
    with open_device(args.bundle, args.backend) as device:
        result = getattr(device, args.operator.replace("-", "_"))(*operands)
        if args.output:
            save_tensor(args.output, result.numpy())
        print(f"The result is {result.dtype} of shape {list(result.shape)}.")
        assert device.last_run
        print(device.last_run.summary())
        if earlier := device.cycles - device.last_run.cycles:
            print(f"Before it, making the operands dense took {earlier:,} cycles.")


def _operands(args: argparse.Namespace) -> tuple[Any, ...]:
    from ..host.ops import Tensor
    from ..host.ops.files import load_tensor

    if args.operator == "fill":
        return args.shape, args.value, args.dtype
    data = Tensor.from_numpy(load_tensor(args.data, args.shape, args.dtype))
    if args.operator == "copy":
        return data if args.permute is None else data.transpose(args.permute), args.to
    indices = load_tensor(args.indices, args.index_shape, args.index_dtype, exact=True)
    return data, indices, args.axis
