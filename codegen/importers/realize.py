"""The shifts and channel moves that put given elements in given places."""

from typing import TYPE_CHECKING

import numpy as np

from ...host.scaling import Shape
from ..model.operators.elementwise import Add, Pointwise
from ..model.operators.rearrange import Concat, Reshape, Select, Shift
from ..model.steps import Scale
from . import limits
from .problems import LayoutError, Misfit

if TYPE_CHECKING:
    from .views import Builder

PADDING = 0  # the number of an element that belongs to no tensor
_MAX_PATCHES = 49  # a reflected border of 3 pixels


def realize(builder: "Builder", ids: np.ndarray, fill: float) -> str:
    """Add the nodes that make a tensor of the elements `ids`, `[H, W, C]`, and name the last."""
    if not ids.any():
        raise Misfit("its input is nothing but padding. Check the model's input size")
    if not abs(fill) < 1e30:
        raise LayoutError
    try:
        return _assemble(builder, ids, fill)
    except LayoutError:
        return _patch_together(builder, ids, fill)


def _patch_together(builder: "Builder", ids: np.ndarray, fill: float) -> str:
    """A sum of masked shifts, for an image whose parts move differently: a reflected border,
    a roll, or a join along the rows or columns."""
    owners = builder.locate(ids)[0]
    _, widths, depths = np.array([builder.nodes[name].shape for name in builder.names]).T
    rows, columns = np.indices(ids.shape[:2])[..., np.newaxis]
    moves = ids - (rows * widths[owners] + columns) * depths[owners]
    moves = moves * len(builder.names) + owners
    patches = np.full(ids.shape, -1)
    for channel in range(ids.shape[2]):
        inside = ids[..., channel] != PADDING
        patches[inside, channel] = np.unique(moves[inside, channel], return_inverse=True)[1]
    if not 0 < patches.max() < _MAX_PATCHES:
        raise LayoutError
    total, *others = (_assemble(builder, ids * (patches == n), 0) for n in range(patches.max() + 1))
    for other in others:
        total = builder.add(Add((1, 1)), (total, other), ids.shape)
    if fill and not ids.all():
        total = builder.add(Pointwise(Scale.of(1, fill * (ids == PADDING))), (total,), ids.shape)
    return total


def _assemble(builder: "Builder", ids: np.ndarray, fill: float) -> str:
    owners = builder.locate(ids.max(axis=(0, 1)))[0]
    owners[owners < 0] = owners.max()  # a channel of padding is any channel, masked below
    distinct = dict.fromkeys(owners.tolist())
    pieces = [
        _piece(builder, builder.names[owner], ids[..., owners == owner]) for owner in distinct
    ]
    names, exact = tuple(name for name, _ in pieces), all(fits for _, fits in pieces)
    name = builder.add(Concat(), names, ids.shape) if len(names) > 1 else pieces[0][0]
    order = np.concatenate([np.flatnonzero(owners == owner) for owner in distinct])
    name = _select(builder, name, np.argsort(order))
    inside = ids != PADDING
    if not exact or (fill and not inside.all()):
        name = builder.add(Pointwise(Scale.of(inside, fill * ~inside)), (name,), ids.shape)
    return name


def _piece(builder: "Builder", name: str, ids: np.ndarray) -> tuple[str, bool]:
    """Elements of one tensor, and whether its padding already falls where that of `ids` does."""
    height, width, channels = builder.nodes[name].shape
    shapes = [(height, width, channels)]
    if 1 in (height, width):
        shapes.append((width, height, channels))
    if ids.shape[:2] == (1, 1) and ids.size > channels:
        shapes.clear()
    if ids.shape[:2] == (1, 1):
        shapes.append((1, 1, height * width * channels))
    for shape in shapes:
        source = builder.ids(name).reshape(shape)
        if (found := _find_shift(source, ids)) is None:
            continue
        picked, shift = found
        if shape[0] * shape[1] * len(picked) > limits.MAX_TENSOR:
            continue
        moved = shift.run(source[np.newaxis][..., picked])[0]
        if ((moved == ids) | (ids == PADDING)).all():
            result = _select(builder, _reshape(builder, name, shape), picked)
            if not np.array_equal(moved, source[..., picked]):
                result = builder.add(shift, (result,), ids.shape)
            return result, bool((moved == ids).all())
    raise LayoutError


def _reshape(builder: "Builder", name: str, shape: Shape) -> str:
    return (
        name if builder.nodes[name].shape == shape else builder.add(Reshape(shape), (name,), shape)
    )


def _select(builder: "Builder", name: str, channels: np.ndarray) -> str:
    height, width, count = builder.nodes[name].shape
    if np.array_equal(channels, np.arange(count)):
        return name
    return builder.add(Select(channels), (name,), (height, width, len(channels)))


def _find_shift(source: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, Shift] | None:
    """The channels and the shift that each channel's first and last elements suggest."""
    columns = ids.reshape(-1, ids.shape[2])
    inside = columns != PADDING
    used = inside.any(axis=0)
    ends = np.array([inside.argmax(axis=0), len(columns) - 1 - inside[::-1].argmax(axis=0)])
    origins = np.take_along_axis(columns, ends, axis=0) - source.flat[0]
    if not used.any() or not ((origins >= 0) & (origins < source.size))[:, used].all():
        return None
    *there, picked = np.unravel_index(origins * used, source.shape)
    here = np.unravel_index(ends * used, ids.shape[:2])
    rows, cols = (
        max(1, int((np.diff(a, axis=0) // np.maximum(np.diff(b, axis=0), 1)).max()))
        for a, b in zip(there, here, strict=True)
    )
    offsets = np.stack([there[0][0] - here[0][0] * rows, there[1][0] - here[1][0] * cols], axis=1)
    return picked[0], Shift(offsets, ids.shape[:2], (rows, cols))
