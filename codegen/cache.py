"""A cache of built folders, keyed by content, that any number of processes can share."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ..host.errors import InputError

DEFAULT_LIMIT_MB = 2000
# A build that was handed out this recently may be about to run, so trimming spares it.
_IN_USE_SECONDS = 120


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    last_used: float


def cache_root() -> Path:
    """`SHIFTLOOM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("SHIFTLOOM_CACHE") or user_cache_path("shiftloom")).absolute()


def size_limit() -> int:
    """The most bytes of builds to keep. Installed tools don't count."""
    megabytes = os.environ.get("SHIFTLOOM_CACHE_MB") or str(DEFAULT_LIMIT_MB)
    if not megabytes.isdecimal():
        raise InputError(f"SHIFTLOOM_CACHE_MB is {megabytes!r}; set it to a whole number.")
    return int(megabytes) * 10**6


def lock(name: str) -> FileLock:
    """A lock among all the processes that share the cache. It ends with its process."""
    return FileLock(cache_root() / "locks" / name)


def cached(kind: str, key: Iterable[str | bytes], build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills, built only if the cache has none for this `kind` and `key`.

    `key` holds all that the result depends on. `build` gets an empty temporary folder, because
    make can't work under a path with spaces; what it leaves there must work after a move.
    """
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    entry = cache_root() / "builds" / f"{kind}-{digest.hexdigest()[:32]}"
    with lock(entry.name):
        is_new = not entry.is_dir()
        if is_new:
            _build_whole(entry, build)
        os.utime(entry)
    if is_new:
        _trim()
    return entry


def entries() -> list[Entry]:
    """The cached builds, least recently used first."""
    with lock("builds"):
        return _entries()


def clear() -> None:
    """Remove every cached build."""
    with lock("builds"):
        for entry in _entries():
            _remove(entry)


def folder_size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def _build_whole(entry: Path, build: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory(prefix="shiftloom-") as scratch:
        folder = Path(scratch, "build")
        folder.mkdir()
        build(folder)
        entry.parent.mkdir(exist_ok=True)
        # A move between file systems is a copy, so only a second rename is atomic.
        with lock("builds"), tempfile.TemporaryDirectory(dir=entry.parent) as staging:
            Path(shutil.move(folder, staging)).rename(entry)


def _entries() -> list[Entry]:
    folders = (cache_root() / "builds").glob("*")
    found = [Entry(path, folder_size(path), path.stat().st_mtime) for path in folders]
    return sorted(found, key=lambda entry: entry.last_used)


def _remove(entry: Entry) -> None:
    with tempfile.TemporaryDirectory(dir=entry.path.parent) as doomed:
        entry.path.rename(Path(doomed, "build"))


def _trim() -> None:
    with lock("builds"):
        found = _entries()
        excess = sum(entry.size for entry in found) - size_limit()
        for entry in found:
            if excess > 0 and time.time() - entry.last_used > _IN_USE_SECONDS:
                _remove(entry)
                excess -= entry.size
