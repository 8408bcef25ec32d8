"""One device's work, in the order in which it was asked for."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..device import Buffer, Device


@dataclass(frozen=True)
class Job:
    """`undo` runs if `work` fails, or is skipped because its `stream` has an error."""

    stream: object
    work: Callable[[], object]
    undo: Callable[[], object]


class Queue:
    """Runs deferred jobs one by one in a thread, which lives only while some are waiting."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.garbage: deque[Buffer] = deque()
        self.errors: dict[object, Exception] = {}  # each stream's first, the oldest first
        self._jobs: deque[Job] = deque()
        self._changed = threading.Condition()

    def defer(self, job: Job) -> None:
        with self._changed:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                threading.Thread(target=self._work, name="shiftloom queue", daemon=True).start()

    def run_now(self, job: Job) -> None:
        """After the deferred jobs, in the caller's thread."""
        with self.exclusive():
            self._run(job)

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
                self._jobs = deque([self._jobs[0]])

    def _collect(self) -> None:
        while self.garbage:
            self.garbage.popleft().free()

    def _run(self, job: Job) -> None:
        try:
            self._collect()
            action = job.undo if job.stream in self.errors else job.work
            action()
        except BaseException:
            job.undo()
            raise

    def _work(self) -> None:
        while True:
            try:
                self._run(self._jobs[0])
            except Exception as error:
                self.errors.setdefault(self._jobs[0].stream, error)
            with self._changed:
                self._jobs.popleft()
                if not self._jobs:
                    self._changed.notify_all()
                    return
