"""Progress bars with the time remaining. They show on a terminal only, and only for long work."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

_TICK_SECONDS = 0.5

_Item = TypeVar("_Item")


def counted(label: str, items: Iterable[_Item], total: int | None = None) -> Iterable[_Item]:
    """The `items`, with a bar that follows a loop over them. An iterator needs its `total`."""
    assert total is not None or isinstance(items, Sized)
    return _bar(label, iterable=items, total=total) if _is_watched() else items


@contextmanager
def waiting(label: str, pace: float | Callable[[], float]) -> Iterator[None]:
    """A bar for work that is no loop of ours, such as a compiler's.

    `pace` is the seconds that it should take, or a function that gives the share that is done.
    """
    if not _is_watched():
        yield
        return
    finished, began = threading.Event(), time.monotonic()

    def tick() -> None:
        with _bar(label, total=1, miniters=0, smoothing=0) as bar:
            while not finished.wait(_TICK_SECONDS):
                spent = time.monotonic() - began
                # Work that overruns its estimate is taken to need another fifth.
                share = pace() if callable(pace) else spent / max(pace, 1.2 * spent)
                bar.update(min(share, 0.99) - bar.n)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()


def _is_watched() -> bool:
    # A board needs only NumPy, so it may have no tqdm.
    return sys.stdout.isatty() and sys.stderr.isatty() and bool(find_spec("tqdm"))


def _bar(label: str, **options: Any) -> Any:
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}, about {remaining} left"
    return tqdm(desc=label, bar_format=layout, delay=1, leave=False, **options)
