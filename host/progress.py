"""Progress bars with the time remaining. They show on a terminal only, and only for long work."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any, Protocol

_TICK_SECONDS = 0.5


class Bar(Protocol):
    def update(self, n: float = 1, /) -> object: ...


class _Unseen:
    def update(self, n: float = 1, /) -> None:
        pass


def progress(label: str, total: float, unit: str, **options: Any) -> AbstractContextManager[Bar]:
    """A bar to use in a `with` block; call its `update(n)` as work completes."""
    # A board needs only NumPy, so it may have no tqdm.
    if not (sys.stdout.isatty() and sys.stderr.isatty() and find_spec("tqdm")):
        return nullcontext(_Unseen())
    from tqdm import tqdm

    return tqdm(desc=label, total=total, unit=f" {unit}", delay=1, leave=False, **options)


@contextmanager
def waiting(
    label: str, seconds: float | None = None, share_done: Callable[[], float] | None = None
) -> Iterator[None]:
    """A bar for work that doesn't report to us, such as a compiler's.

    It follows `share_done` (0 to 1) or else the expected `seconds`. With neither, it shows the
    time so far.
    """
    measured = share_done or seconds
    layout = "{l_bar}{bar}| {elapsed}, about {remaining} left" if measured else "{desc}: {elapsed}"
    finished = threading.Event()

    def tick(bar: Bar) -> None:
        shown = 0.0
        while not finished.wait(_TICK_SECONDS):
            share = share_done() if share_done else shown + _TICK_SECONDS / (seconds or 1)
            step = min(share, 0.99) - shown
            shown += step
            bar.update(step)

    with progress(label, 1, "", bar_format=layout, miniters=0, smoothing=0) as bar:
        ticker = threading.Thread(target=tick, args=(bar,), daemon=True)
        ticker.start()
        try:
            yield
        finally:
            finished.set()
            ticker.join()
