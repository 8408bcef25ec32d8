"""The shape and type of images that a file leaves open."""

import math

import numpy as np

from ..errors import InputError
from ..scaling import ModelInput

_CHECKED_AT_ONCE = 2**22


def could_be_images(array: np.ndarray, model: ModelInput) -> bool:
    return array.ndim > 1 and math.prod(array.shape[1:]) == math.prod(model.shape)


def text_images(values: np.ndarray, model: ModelInput, layout: str | None, name: str) -> np.ndarray:
    """Numbers from text as [N, H, W, C]. They are NHWC unless `layout` says otherwise."""
    height, width, channels = model.shape
    rows = text_rows(values, height * width * channels, name)
    if layout == "nchw":
        return rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    return rows.reshape(-1, height, width, channels)


def text_rows(values: np.ndarray, size: int, name: str) -> np.ndarray:
    """Numbers from text as rows of `size`, unless the lines suggest another reading."""
    width = values.shape[-1]
    if values.ndim == 2 and width - size in (-1, 1, 2) and size > 3:
        raise InputError(
            f"{name} has {width} columns, but {size} are expected. If one holds the labels, "
            "head it `label`; remove any other."
        )
    if values.ndim == 2 and width == 2 != size and is_whole(values):
        raise InputError(f"{name} seems to have decimal commas. Write decimal points.")
    if values.ndim == 2 and width > 4 and np.array_equal(values[0], np.arange(width)):
        raise InputError(f"{name} starts with 0, 1, 2, …, which may be a header. Remove that line.")
    if values.size % size:
        raise InputError(
            f"{name} has {values.size:,} numbers, which is not a multiple of the {size:,} for "
            "one image. Check that it is complete and meant for this model."
        )
    return values.reshape(-1, size)


def settle_type(images: np.ndarray, model: ModelInput, name: str, *, untyped: bool) -> np.ndarray:
    """8-bit images as uint8. Any other type is the model's own input.

    Text has no type, and wide integers rarely a deliberate one, so there the values decide.
    """
    if images.dtype in (np.uint8, np.int8):
        return images
    check_finite(images, name)
    if model.limits and model.pixels is None:
        return images
    whole = is_whole(images) if untyped else images.dtype.kind in "iu"
    if whole and images.min() >= 0 and images.max() <= 255:
        return images.astype(np.uint8)
    return images


def check_finite(array: np.ndarray, name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype}, not real numbers. Save it as numbers.")
    step = max(1, _CHECKED_AT_ONCE // array[0].size)
    for first in range(0, len(array), step):
        usable = np.abs(array[first : first + step]) <= np.finfo(np.float32).max
        if not usable.all():
            position = np.argwhere(~usable)[0]
            raise InputError(
                f"{name} has {array[first:][tuple(position)]} for image {first + position[0]}. "
                "NaN, infinity and values beyond float32 can't be used; remove or correct it."
            )


def is_whole(array: np.ndarray) -> bool:
    kind = array.dtype.kind
    return kind in "biu" or (kind == "f" and bool((array == np.rint(array)).all()))
