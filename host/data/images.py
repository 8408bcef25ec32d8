"""An array of any layout and type, brought to the [images, height, width, channels] of a model."""

import math
from typing import Literal

import numpy as np

from ..errors import InputError

Layout = Literal["nchw", "nhwc"]
Shape = tuple[int, int, int]

_CHECKED_AT_ONCE = 2**22


def layouts_of(array: np.ndarray, shape: Shape) -> list[Layout]:
    """The layouts in which `array` is a batch of such images, or one of them."""
    height, width, channels = shape
    size = math.prod(shape)
    for item in (_squeezed(array.shape[1:]), _squeezed(array.shape)):
        is_grey_picture = len(item) == 2 and math.prod(item) == size
        if item == _squeezed((size,)) or (is_grey_picture and size in shape):
            return ["nhwc", "nchw"]
        orders: dict[Layout, Shape] = {"nhwc": shape, "nchw": (channels, height, width)}
        if fitting := [name for name, order in orders.items() if item == _squeezed(order)]:
            return [name for name in orders if name in fitting]
    return []


def arrange(array: np.ndarray, shape: Shape, layout: Layout | None, name: str) -> np.ndarray:
    """A view of `array` as NHWC. The shape tells its layout; `layout` settles a tie."""
    height, width, channels = shape
    possible = layouts_of(array, shape)
    if not possible or array.size == 0:
        raise InputError(
            f"{name} has shape {list(array.shape)}, but the model takes [N, {height}, {width}, "
            f"{channels}] or [N, {channels}, {height}, {width}]. Nothing is resized for you."
        )
    if channels == 1 or height * width == 1:
        return array.reshape(-1, *shape)
    if layout is None and len(possible) > 1:
        raise InputError(
            f"{name} has shape {list(array.shape)}, which could be channels first or last. "
            "Say which with --layout nchw or --layout nhwc."
        )
    if layout is not None and layout not in possible:
        raise InputError(
            f"{name} has shape {list(array.shape)}, which is {possible[0]}, not {layout}. "
            "Leave out --layout."
        )
    if (layout or possible[0]) == "nhwc":
        return array.reshape(-1, *shape)
    return array.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)


def text_rows(values: np.ndarray, size: int, name: str) -> np.ndarray:
    """Numbers from text as rows of `size`, unless the lines suggest another reading."""
    width = values.shape[-1]
    if values.ndim == 2 and width in (size + 1, size + 2) and size > 2:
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


def settle_type(images: np.ndarray, name: str, *, untyped: bool) -> np.ndarray:
    """uint8 for 8-bit images; int8 or floats for a model's own input.

    Text has no type, and wide integers rarely a deliberate one, so there the values decide.
    """
    if images.dtype in (np.uint8, np.int8):
        return images
    check_finite(images, name)
    whole = is_whole(images) if untyped else images.dtype.kind in "iu"
    if whole and images.min() >= 0 and images.max() <= 255:
        return images.astype(np.uint8)
    return images if images.dtype.kind == "f" else images.astype(np.float32)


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


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
