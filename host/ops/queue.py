"""One device's work, in the order in which it was asked for."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..device import Buffer, Device


class Queue:
    """Runs deferred jobs one by one in a thread, which lives only while some are waiting."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.garbage: deque[Buffer] = deque()
        self.errors: dict[object, Exception] = {}  # each stream's first, the oldest first
        self._jobs: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()

    def defer(self, job: Callable[[], None]) -> None:
        """`job` must not raise."""
        with self._changed:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                threading.Thread(target=self._work, name="shiftloom queue", daemon=True).start()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Wait for the deferred jobs, and then have the device to oneself."""
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs)
            self._collect()
            yield

    def cancel(self) -> None:
        """Drop the jobs that have not begun, and give up waiting for the one that has."""
        with self._changed:
            if self._jobs:
                self.device.backend.cancelled = lambda: True
            while len(self._jobs) > 1:
                self._jobs.pop()

    def _collect(self) -> None:
        while self.garbage:
            self.garbage.popleft().free()

    def _work(self) -> None:
        while True:
            try:
                self._collect()
                self._jobs[0]()
            finally:
                with self._changed:
                    self._jobs.popleft()
                    finished = not self._jobs
                    self._changed.notify_all()
            if finished:
                return
