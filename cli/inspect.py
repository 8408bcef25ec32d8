"""List a model's layers, and all that stops it from being built.

examples:
  shiftloom inspect model.onnx
  shiftloom inspect shiftNet/data
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="an ONNX file or a shiftNet parameter folder"
    )


def main(args: argparse.Namespace) -> None:
    from .. import inspect
    from ..codegen.importers.problems import UnsupportedModel

    inspection = inspect(args.model)
    print(inspection.table(), flush=True)
    if inspection.problems:
        raise UnsupportedModel(inspection.problems, ())
