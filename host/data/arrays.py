"""Files of arrays, told apart by their first bytes: .npy, .npz, IDX, CIFAR-10 batches, text."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import InputError
from .files import check_size, open_plain, reading
from .numbers import read_table

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_RECORD = np.dtype([("label", "u1"), ("planes", "u1", (3, 32, 32))])
_NUMBERED_COLUMN = re.compile(r"(?:pixel|px|p|x)?_?(\d{1,9})")
LABEL_NAMES = {"label", "labels", "target", "targets", "class", "y"}


@dataclass(frozen=True)
class Contents:
    """The arrays of one file by name. `key` is the one that the user chose, as in `a.npz:x`."""

    name: str
    arrays: Mapping[str, np.ndarray]
    key: str | None = None
    is_text: bool = False

    def choose(self, usual_key: str, candidates: list[str]) -> str:
        """The user's key, the usual one, or the only one that could be meant."""
        if self.key is not None:
            return self.key
        if usual_key in self.arrays:
            return usual_key
        for keys in (list(self.arrays), candidates):
            if len(keys) == 1:
                return keys[0]
        held = ", ".join(f"{key} {list(array.shape)}" for key, array in self.arrays.items())
        raise InputError(
            f"Can't tell which array of {self.name} holds the {usual_key}: it has "
            f"{held or 'none'}. Name one, as in {self.name}:KEY."
        )


def read_contents(source: str | PathLike[str]) -> Contents:
    """The arrays in a file of any known format. `FILE.npz:KEY` picks one of several."""
    path, key = Path(source), None
    if ".npz:" in path.name and not path.exists():
        stem, _, key = path.name.partition(".npz:")
        path = path.with_name(f"{stem}.npz")
    with reading(path):
        if not path.is_file() and path.exists():
            raise InputError(f"{path} is not a regular file. Name a file of numbers.")
        with open_plain(path) as file:
            start = file.read(6)
        arrays = _read_binary(path, start)
    contents = _read_text(path) if arrays is None else Contents(str(path), arrays, key)
    if key is not None and key not in contents.arrays:
        raise InputError(f"{path} has no array {key!r}. Choose among {', '.join(contents.arrays)}.")
    return contents


def _read_binary(path: Path, start: bytes) -> dict[str, np.ndarray] | None:
    if start == b"\x93NUMPY":
        return {"": np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))}
    if start.startswith(b"PK") and path.suffix not in (".pt", ".pth"):
        return _read_npz(path)
    if ".bin" in path.suffixes:
        return _read_cifar(path)
    if start.startswith(b"\0\0") and len(start) == 6 and start[2] in _IDX_TYPES:
        return {"": _read_idx(path)}
    if start.startswith((b"\x80", b"PK")):
        raise InputError(
            f"{path} is a pickle, which could run code, so it is never opened. "
            "Save the arrays with numpy.savez (for CIFAR-10, use the binary version)."
        )
    return None


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        members = archive.zip.infolist()
        check_size(path, sum(member.file_size for member in members))
        if not all(member.filename.endswith(".npy") for member in members):
            raise InputError(f"{path} is a zip file but not a .npz. Unpack it, or save it as CSV.")
        return {key: np.asarray(archive[key]) for key in archive.files}


def _read_cifar(path: Path) -> dict[str, np.ndarray]:
    size = path.stat().st_size
    if size == 0 or size % _CIFAR_RECORD.itemsize:
        raise InputError(
            f"{path} has {size:,} bytes, but a CIFAR-10 batch is made of 3,073-byte records. "
            "Save other raw data as .npy."
        )
    records = np.asarray(np.memmap(path, _CIFAR_RECORD, mode="r"))
    return {"images": records["planes"].transpose(0, 2, 3, 1), "labels": records["label"]}


def _read_idx(path: Path) -> np.ndarray:
    with open_plain(path) as file:
        _, _, code, rank = file.read(4)
        dtype = np.dtype(_IDX_TYPES[code])
        shape = np.frombuffer(file.read(4 * rank), ">u4", rank).tolist()
        size = math.prod(shape) * dtype.itemsize
        check_size(path, size)
        body = file.read(size + 1)
    if len(body) != size:
        raise InputError(f"{path} doesn't hold the {shape} values that it declares. Get it again.")
    return np.frombuffer(body, dtype).reshape(shape)


def _read_text(path: Path) -> Contents:
    table = read_table(path)
    values, header = table.values, table.header
    named = [column for column, name in enumerate(header) if name in LABEL_NAMES]
    numbered = [int(match[1]) for name in header if (match := _NUMBERED_COLUMN.fullmatch(name))]
    if numbered != sorted(numbered):
        raise InputError(f"The numbered columns of {path} are out of order. Sort them by number.")
    if named and len(header) > 1:
        if len(named) > 1 or len(header) != values.shape[-1]:
            raise InputError(
                f"{path} needs one column of labels, and a number on every line for each of the "
                f"{len(header)} names in its header. Correct it."
            )
        rows = np.atleast_2d(values)
        arrays = {"images": np.delete(rows, named[0], axis=1), "labels": rows[:, named[0]]}
        return Contents(str(path), arrays, is_text=True)
    return Contents(str(path), {"": values}, is_text=True)
