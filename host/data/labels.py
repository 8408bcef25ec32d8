"""Class labels, as numbers or one-hot rows."""

import numpy as np

from ..errors import InputError
from .images import check_finite, is_whole


def could_be_labels(array: np.ndarray, count: int) -> bool:
    if array.ndim not in (1, 2) or len(array) != count or not is_whole(array):
        return False
    return array.size == count or _is_one_hot(array)


def as_labels(array: np.ndarray, count: int, classes: int | None, name: str) -> np.ndarray:
    """`count` int64 labels, each below `classes`."""
    if array.size:
        check_finite(np.atleast_1d(array), name)
    if array.ndim == 2 and array.shape[1] > 1 and _is_one_hot(array) and array.size != count:
        if classes not in (None, array.shape[1]):
            raise InputError(
                f"{name} is one-hot over {array.shape[1]} classes, but the model has {classes}. "
                "Use this model's labels."
            )
        array = array.argmax(axis=1)
    if array.size != count:
        raise InputError(
            f"{name} has shape {list(array.shape)}, but there are {count:,} images. "
            "Give one label, or one one-hot row, for each."
        )
    labels = array.ravel()
    end = classes or 2**31
    wrong = (labels < 0) | (labels >= np.int64(end)) | (labels % 1 != 0)
    if wrong.any():
        image = int(wrong.argmax())
        raise InputError(
            f"{name} has the label {labels[image]} for image {image}. "
            f"Labels must be whole numbers from 0 to {end - 1}."
        )
    return labels.astype(np.int64)


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(((rows == 0) | (rows == 1)).all() and (rows.sum(axis=1) == 1).all())
