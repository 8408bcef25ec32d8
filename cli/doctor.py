"""Show the tools that were found, and how to get the missing ones.

examples:
  shiftloom doctor
  shiftloom doctor --install verilator
"""

import argparse

_TOOLS = ("verilator", "iverilog", "yosys")
# Module, package, what it is for, and how to get it.
_PACKAGES = (
    ("serial", "pyserial", "the serial backend", "pip install pyserial"),
    ("pynq", "pynq", "the pynq backend", "it comes with a PYNQ board's image"),
    ("pyxrt", "pyxrt", "the xrt backend", "it comes with AMD's XRT"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        nargs="+",
        choices=_TOOLS,
        default=(),
        metavar="TOOL",
        help=f"install these now if they are missing: {', '.join(_TOOLS)}",
    )


def main(args: argparse.Namespace) -> None:
    import platform
    from importlib.util import find_spec

    from tabulate import tabulate

    from .. import __version__
    from ..codegen.cache import cache_root
    from ..codegen.tools import REQUIREMENTS, find_tool, require_tool

    rows = []
    for name, needed in REQUIREMENTS.items():
        if tool := (require_tool if name in args.install else find_tool)(name):
            rows.append((name, needed.purpose, tool.version, tool.path))
        else:
            remedy = f"installed on first use, or now by `shiftloom doctor --install {name}`"
            rows.append((name, needed.purpose, f"missing ({needed.oldest}+)", remedy))
    for module, name, purpose, remedy in _PACKAGES:
        rows.append((name, purpose, *(("found", "") if find_spec(module) else ("missing", remedy))))
    print(f"Shiftloom {__version__}, Python {platform.python_version()}, cache {cache_root()}\n")
    print(tabulate(rows, ("tool", "for", "version", "where"), disable_numparse=True))
