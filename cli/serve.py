"""Offer a bundle's simulated device on a Unix socket, until interrupted.

examples:
  shiftloom serve build/net --socket /tmp/net.sock &
  make -C build/net/driver/c
  build/net/driver/c/host -b build/net -i inputs.txt -t targets.txt -s /tmp/net.sock
"""

import argparse
from contextlib import suppress
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="DIR", help="the bundle")
    parser.add_argument(
        "--socket", type=Path, required=True, metavar="PATH", help="where to listen"
    )
    parser.add_argument("--simulator", choices=("verilator", "icarus"), default="verilator")


def main(args: argparse.Namespace) -> None:
    from ..sim.serve import Server

    with Server(args.bundle, args.socket, simulator=args.simulator) as server:
        with suppress(KeyboardInterrupt):
            print(f"Serving {args.bundle} on {args.socket}. Ctrl-C stops it.", flush=True)
            server.serve_forever()
