"""PNG and JPEG files: one, a folder of them, or a folder with a subfolder for each class."""

import math
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..progress import counted
from ..scaling import Shape
from .files import check_size, reading

SUFFIXES = (".png", ".jpg", ".jpeg")
_OTHER_PICTURES = (".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")


def list_pictures(path: Path) -> tuple[list[Path], list[str]]:
    """The picture files in name order, and the class folders' names if there are any."""
    if not path.is_dir():
        return [path], []
    visible = (file for file in path.rglob("*") if not _is_hidden(file.relative_to(path)))
    folders = sorted(
        child for child in path.iterdir() if child.is_dir() and not _is_hidden(Path(child.name))
    )
    # rglob doesn't enter a linked folder, and data sets are often put together from links.
    linked = (file for folder in folders if folder.is_symlink() for file in folder.glob("[!.]*"))
    files = sorted({*visible, *linked})
    if other := next((file for file in files if file.suffix.lower() in _OTHER_PICTURES), None):
        raise InputError(f"{other} is neither PNG nor JPEG. Convert it or move it away.")
    pictures = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not pictures:
        raise InputError(f"{path} has no PNG or JPEG files. Name a data file or another folder.")
    loose = [file for file in pictures if file.parent == path]
    if loose and len(loose) < len(pictures):
        raise InputError(f"{loose[0]} is beside the class folders. Move it into one.")
    return pictures, [] if loose else [folder.name for folder in folders]


def class_numbers(path: Path, names: list[str], classes: int | None) -> dict[str, int]:
    """Each folder's label: its place in name order, as in torchvision, or its own number."""
    places = {name: place for place, name in enumerate(names)}
    if all(name.isdecimal() for name in names):
        if sorted(names, key=int) != names:
            raise InputError(
                f"The folders of {path} sort differently as text ({', '.join(names[:4])}, …) and "
                "as numbers. Pad the names with zeros, in the order that the model was trained on."
            )
        return places if len(names) == classes else {name: int(name) for name in names}
    if classes not in (None, len(names)):
        raise InputError(
            f"{path} has {len(names)} class folders, but the model has {classes} classes. "
            "Add an empty folder for each missing class, or name the folders by class number."
        )
    return places


def read_pictures(files: list[Path], shape: Shape) -> np.ndarray:
    check_size(files[0].parent, len(files) * math.prod(shape))
    images = np.empty((len(files), *shape), np.uint8)
    for image, file in zip(images, counted("Reading", files), strict=True):
        with reading(file):
            image[...] = _read_picture(file, shape)
    return images


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__")) for part in path.parts)


def _read_picture(file: Path, shape: Shape) -> np.ndarray:
    from PIL import Image

    height, width, channels = shape
    with Image.open(file, formats=("PNG", "JPEG")) as picture:
        is_flattened = math.prod(shape) == max(shape) == picture.height * picture.width
        if not is_flattened and (picture.size != (width, height) or channels not in (1, 3)):
            raise InputError(
                f"{file} is {picture.width}×{picture.height}, but the model takes {width}×{height} "
                f"with {channels} channel(s). Resize it as you did for training."
            )
        if picture.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
            raise InputError(f"{file} has {picture.mode} pixels. Save it as 8-bit grey or RGB.")
        pixels = np.asarray(picture.convert("RGBA"))
    if (pixels[..., 3] != 255).any():
        raise InputError(f"{file} has transparent pixels. Save it on a background.")
    if channels == 3 and not is_flattened:
        return pixels[..., :3]
    if (pixels[..., 1:3] != pixels[..., :1]).any():
        raise InputError(f"{file} is in colour, but the model takes grey images. Convert it.")
    return pixels[..., 0].reshape(shape)
