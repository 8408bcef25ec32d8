"""Images with their labels, from any source, checked against the model that they are for."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..scaling import ModelInput, Shape, check_layout
from .arrays import LABEL_NAMES, Contents, read_contents
from .images import check_finite, could_be_images, settle_type, text_images, text_rows
from .labels import as_labels, could_be_labels
from .pictures import SUFFIXES, class_numbers, list_pictures, read_pictures

Source = str | PathLike[str] | np.ndarray


@dataclass(frozen=True)
class Dataset:
    """`images` is [N, height, width, channels], and may be a view of a file: work in slices.

    uint8 means 8-bit images, still to be normalized. Any other type is the model's own input.
    `total` is the number of images in the source, before any limit.
    """

    images: np.ndarray
    labels: np.ndarray | None
    total: int
    class_names: tuple[str, ...] = ()


def load_dataset(
    inputs: Source,
    model: ModelInput,
    *,
    targets: Source | None = None,
    classes: int | None = None,
    layout: str | None = None,
    limit: int | None = None,
    labelled: bool = True,
) -> Dataset:
    """The first `limit` images of `inputs`, in the order that `model` takes.

    The labels are `targets`, or else those stored with the images, which `labelled=False` skips.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}; it must be 1 or more.")
    check_layout(layout)
    own_labels = labelled and targets is None
    if isinstance(inputs, str | PathLike) and _is_pictures(Path(inputs)):
        found = _from_pictures(Path(inputs), model.shape, classes, limit, own_labels)
    else:
        found = _from_arrays(_contents(inputs, "inputs"), model, classes, layout, limit, own_labels)
    if targets is None:
        return found
    labels = _labels(_contents(targets, "targets"), found.total, classes)
    return Dataset(found.images, labels[:limit], found.total)


def load_scores(source: Source, images: int, classes: int) -> np.ndarray:
    """Reference outputs as float32 [images, classes]. Rows beyond `images` are dropped."""
    contents = _contents(source, "reference")
    fitting = [key for key, array in contents.arrays.items() if array.shape[-1:] == (classes,)]
    scores = contents.arrays[contents.choose("outputs", fitting)]
    if contents.is_text:
        scores = text_rows(scores, classes, contents.name)
    fits = scores.ndim == 1 or math.prod(scores.shape[1:]) == classes
    if not fits or scores.size % classes or scores.size < images * classes:
        raise InputError(
            f"{contents.name} has shape {list(scores.shape)}, but the reference must be "
            f"[{images}, {classes}]. Give the outputs for these inputs."
        )
    scores = scores.reshape(-1, classes)[:images]
    check_finite(scores, contents.name)
    return scores.astype(np.float32)


def _is_pictures(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def _contents(source: Source, role: str) -> Contents:
    if isinstance(source, str | PathLike):
        return read_contents(source)
    return Contents(f"The {role} array", {"": np.asarray(source)})


def _labels(contents: Contents, count: int, classes: int | None) -> np.ndarray:
    fitting = [key for key, array in contents.arrays.items() if could_be_labels(array, count)]
    labels = contents.arrays[contents.choose("labels", fitting)]
    if contents.is_text and classes and labels.shape == (count * classes,):
        labels = labels.reshape(count, classes)
    return as_labels(labels, count, classes, contents.name)


def _from_arrays(
    contents: Contents,
    model: ModelInput,
    classes: int | None,
    layout: str | None,
    limit: int | None,
    labelled: bool,
) -> Dataset:
    name = contents.name
    fitting = [key for key, array in contents.arrays.items() if could_be_images(array, model)]
    key = contents.choose("images", fitting)
    images = contents.arrays[key]
    if contents.is_text:
        images = text_images(images, model, layout, name)
    else:
        try:
            images = model.arrange(images, layout)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if len(images) == 0:
        raise InputError(f"{name} holds no images. Give at least one.")
    total, labels = len(images), None
    others = {
        other: array
        for other, array in contents.arrays.items()
        if other != key and (other in LABEL_NAMES or could_be_labels(array, total))
    }
    if labelled and others:
        labels = _labels(Contents(name, others), total, classes)[:limit]
    if images.dtype.kind == "f" and not contents.is_text:
        images = images[:limit]  # their type is settled, so the rest of the file needn't be read
    images = settle_type(images, model, name, untyped=contents.is_text)
    return Dataset(images[:limit], labels, total)


def _from_pictures(
    path: Path, shape: Shape, classes: int | None, limit: int | None, labelled: bool
) -> Dataset:
    files, names = list_pictures(path)
    if not (labelled and names):
        return Dataset(read_pictures(files[:limit], shape), None, len(files))
    numbers = class_numbers(path, names, classes)
    labels = np.array([numbers[file.relative_to(path).parts[0]] for file in files])
    labels = as_labels(labels, len(files), classes, str(path))[:limit]
    class_names = tuple(names) if len(names) == classes else ()
    return Dataset(read_pictures(files[:limit], shape), labels, len(files), class_names)
