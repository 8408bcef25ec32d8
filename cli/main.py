"""The `shiftloom` program.

A command is a module of this package with `add_arguments(parser)` and `main(args)`. Its docstring
is its help: a summary line, then examples. To keep `--help` quick, it imports the rest of
Shiftloom inside `main`. It reports failure by raising one of the errors in `host.errors`.
"""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import cast

from .. import __version__
from ..host.errors import InputError, ShiftloomError

COMMANDS = (
    "demo",
    "inspect",
    "generate",
    "simulate",
    "run",
    "op",
    "serve",
    "synth",
    "bitstream",
    "doctor",
    "cache",
)

_EXAMPLES = """\
examples:
  shiftloom demo
  shiftloom generate model.onnx -o build/net --calibration train.npz --mean 0.286 --std 0.353
  shiftloom simulate build/net
  shiftloom run -b build/net --inputs test.npz

exit status: 0 success, 1 a check failed, 2 bad usage or input"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shiftloom",
        description="Trained classifiers and tensor operators to bit-exact FPGA kernels.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"shiftloom {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __package__)
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("shiftloom").setLevel(logging.INFO)
    try:
        args.main(args)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, 2)
    except ShiftloomError as error:
        return _fail(error, 1)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error, 2)
    except MemoryError:
        return _fail("Out of memory. Use a smaller model or less data at once.", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    return 0


def program() -> int:
    """The entry point: `main`, with a request to terminate cleaned up like a Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Users' names can hold what the terminal's encoding can't.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    return main()


def _fail(message: object, status: int) -> int:
    print(f"shiftloom: {message}", file=sys.stderr)
    return status
