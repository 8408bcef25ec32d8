"""Show or clear the cache of simulator builds and installed tools.

examples:
  shiftloom cache
  shiftloom cache clear --tools

SHIFTLOOM_CACHE moves the cache, and SHIFTLOOM_CACHE_MB sets its size limit.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--tools", action="store_true", help="clear the installed tools as well")


def main(args: argparse.Namespace) -> None:
    from ..codegen import cache, tools

    if args.action == "clear":
        cache.clear()
        if args.tools:
            tools.remove_tools()
    builds = cache.entries()
    used = sum(entry.size for entry in builds)
    limit, root, folder = cache.size_limit(), cache.cache_root(), tools.tools_folder()
    print(f"Builds: {len(builds)}, {used / 1e6:,.0f} MB of {limit / 1e6:,.0f} MB, in {root}")
    print(f"Tools:  {cache.folder_size(folder) / 1e6:,.0f} MB, in {folder}")
