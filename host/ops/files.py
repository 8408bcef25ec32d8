"""Tensors in .npy files and in text files of numbers."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..data.arrays import read_contents
from ..errors import InputError
from .types import as_array, as_dtype

_LINES_AT_ONCE = 1 << 16


def load_tensor(
    path: str | PathLike[str],
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    exact: bool = False,
) -> np.ndarray:
    """The array in a file. Text needs a `shape` and a `dtype`; a .npy file has its own.

    With `exact`, which is for indices, not even a float is rounded to `dtype`.
    """
    contents = read_contents(path)
    array = contents.arrays[contents.choose("values", [])]
    if contents.is_text and (shape is None or dtype is None):
        raise InputError(f"{path} is text, so give its shape and its dtype.")
    if contents.is_text and len(contents.arrays) > 1:
        raise InputError(f"{path} has a column of labels. Leave only the tensor's values in it.")
    if shape is not None and not contents.is_text and tuple(shape) != array.shape:
        raise InputError(f"{path} has the shape {array.shape}, not {tuple(shape)}.")
    if shape is not None and (math.prod(shape) != array.size or min(shape, default=0) < 0):
        raise InputError(f"{path} holds {array.size:,} values, which is not the shape {shape}.")
    if array.dtype == "V2" and dtype is not None and as_dtype(dtype).name == "bfloat16":
        array = array.view(as_dtype(dtype))  # .npy has no name for it
    shape = array.shape if shape is None else tuple(shape)
    try:
        result = as_array(array, dtype)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if exact and (rounded := (result != array) & (array == array)).any():
        raise InputError(f"{path}: {result.dtype} would round {array[rounded][0]}. Use int32.")
    return result.reshape(shape)


def save_tensor(path: str | PathLike[str], array: np.ndarray) -> None:
    """Write .npy if the name ends so. Otherwise write text, a value a line, in row-major order."""
    path = Path(path)
    if path.suffix == ".npy":
        np.save(path, array.view("V2") if array.dtype.name == "bfloat16" else array)
        return
    if array.dtype.kind == "c":
        raise InputError(f"Text holds no complex numbers. Name a .npy file, not {path}.")
    # The shortest digits that give a float32 back; a narrower float is one exactly.
    narrow = array.dtype.kind in "fV" and array.itemsize < 4
    printed = np.uint8 if array.dtype == bool else np.float32 if narrow else array.dtype
    values = array.reshape(-1)
    with path.open("w", encoding="ascii") as file:
        for start in range(0, values.size, _LINES_AT_ONCE):
            lines = values[start : start + _LINES_AT_ONCE].astype(printed).astype(str)
            file.write("\n".join(lines.tolist()) + "\n")
