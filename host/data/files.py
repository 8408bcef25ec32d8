"""What all the readers share: the size limit, and one message for a file that can't be read."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from ..errors import InputError

MAX_ARRAY_BYTES = 4 * 2**30
MAX_TEXT_BYTES = 512 * 2**20


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure of a library's reader as a fault of the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}. Check the file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither UTF-8 text nor a known format; re-save it.") from None
    except Exception as error:  # On damaged files, zipfile, NumPy and Pillow raise a dozen types.
        cause = str(error).rstrip(".")
        raise InputError(f"Can't read {path}: {cause}. Save or download it again.") from None


def open_plain(path: Path) -> BinaryIO:
    """The file's bytes, unpacked if its name ends in .gz."""
    return cast(BinaryIO, gzip.open(path)) if path.suffix == ".gz" else path.open("rb")


def check_size(path: Path, size: int, limit: int = MAX_ARRAY_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds more than the limit of {limit // 2**20:,} MiB. "
            "Split it, or save it as .npy, which is read piece by piece."
        )
