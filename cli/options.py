"""Argument types and output files that several commands share."""

import argparse
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set, so that each default has one home: the function's."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def add_layout(add_argument: Callable[..., object]) -> None:
    add_argument("--layout", choices=("nchw", "nhwc"), help="if the shape doesn't tell")


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive_int(text: str) -> int:
    if whole_number(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def numbers(text: str) -> tuple[float, ...]:
    """One number, or several with commas."""
    return tuple(float(part) for part in text.split(","))


def output_file(text: str) -> Path:
    """A file to write, checked now so that a long run doesn't end with nowhere to go."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is a folder; name a file")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"the folder {path.parent} doesn't exist; create it")
    return path


def write_json(path: Path, figures: Mapping[str, object]) -> None:
    path.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
