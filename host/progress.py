"""Progress bars with the time remaining. They show on a terminal only, and only for long work."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_TICK_SECONDS = 0.5


def progress(label: str, total: float | None, unit: str, **options: Any) -> tqdm:
    """A bar to use in a `with` block; call its `update(n)` as work completes."""
    from tqdm import tqdm

    piped = not (sys.stdout.isatty() and sys.stderr.isatty())
    return tqdm(
        desc=label, total=total, unit=f" {unit}", disable=piped, delay=1, leave=False, **options
    )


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

    def tick(bar: tqdm) -> None:
        while not finished.wait(_TICK_SECONDS):
            share = share_done() if share_done else bar.n + _TICK_SECONDS / (seconds or 1)
            bar.update(min(share, 0.99) - bar.n)

    with progress(label, 1, "", bar_format=layout, miniters=0, smoothing=0) as bar:
        ticker = threading.Thread(target=tick, args=(bar,), daemon=True)
        ticker.start()
        try:
            yield
        finally:
            finished.set()
            ticker.join()
