"""Element types, the limits on a tensor's size, and values that are known to fit their type."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError

CAST_TYPES = ("float32", "float16", "bfloat16")
MAX_RANK = 8
MAX_BYTES = 2**31 - 1

Shape = tuple[int, ...]


def check_shape(shape: Shape, dtype: np.dtype) -> None:
    if len(shape) > MAX_RANK:
        raise InputError(f"A tensor has at most {MAX_RANK} axes, not {len(shape)}. Merge some.")
    if min(shape, default=0) < 0:
        raise InputError(f"The shape {shape} has a negative size.")
    if math.prod(filter(None, shape)) * dtype.itemsize > (2**62 if 0 in shape else MAX_BYTES):
        raise InputError(f"{dtype} of shape {shape} is past the limit of 2 GiB a tensor. Split it.")


def as_dtype(dtype: DTypeLike) -> np.dtype:
    """The little-endian type that `dtype` names. Its elements have 1, 2, 4 or 8 bytes."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise InputError(f"{dtype!r} is not a type. Name one such as float32 or int64.") from None
    numeric = found.kind in "biufc" or found.type.__module__ == "ml_dtypes"
    if not numeric or found.itemsize > 8:
        raise InputError(f"Tensors hold numbers of 1, 2, 4 or 8 bytes, not {found}. Convert it.")
    return found if found.isnative else found.newbyteorder()


def as_array(values: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    """`values` as an array, of `dtype` if one is given.

    A float may be rounded to a float type. A value that would wrap, lose its fraction, or
    become infinite or zero is refused.
    """
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("The rows of an array must all have the same length.") from None
    target = as_dtype(array.dtype if dtype is None else dtype)
    check_shape(array.shape, target)
    if target in (array.dtype, array.dtype.newbyteorder()):
        return array.astype(target, copy=False)
    if array.dtype == object and all(type(value) is int for value in array.flat):
        if target.kind in "biu" or max(map(abs, array.flat)).bit_length() > 1023:
            raise InputError(f"{target} can't hold an integer beyond 64 bits.")
        array = array.astype(np.float64)
    if as_dtype(array.dtype).kind == "c" and target.kind != "c":
        raise InputError(f"{target} can't hold a complex number.")

    with np.errstate(all="ignore"):
        result = array.astype(target)
        if target.kind in "biu":
            wrong = (result.astype(array.dtype) != array) | ((result < 0) != (array < 0))
            if array.dtype.kind not in "biu" and target.kind != "b":  # some machines saturate
                wrong |= array.astype(np.float64) >= float(np.iinfo(target).max + 1)
        else:
            wrong = (np.isfinite(result) != np.isfinite(array)) | ((result == 0) != (array == 0))
    if wrong.any():
        where = f" (value {np.flatnonzero(wrong)[0]:,})" if array.size > 1 else ""
        raise InputError(f"{target} can't hold {array[wrong][0]}{where}. Use a wider type.")
    return result


@dataclass(frozen=True)
class Scalar:
    """One typed value. `bits` is what a kernel's register takes: its bytes, the first lowest."""

    dtype: np.dtype
    bits: int

    @classmethod
    def of(cls, value: Any, dtype: DTypeLike | None = None) -> "Scalar":
        """Without a `dtype`, a Python float is float32, an int int64, and NumPy's keep theirs."""
        if dtype is None and type(value) in (int, float):
            dtype = np.float32 if type(value) is float else np.int64
        array = as_array(value, dtype)
        if math.prod(array.shape) != 1:
            raise InputError(f"A scalar is one value, not an array of shape {array.shape}.")
        return cls(array.dtype, int.from_bytes(array.tobytes(), "little"))
