"""Limits how many threads do a costly thing at once, without letting one that hangs hold up the others."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Leases:
    """A semaphore that serves threads in order of arrival. A holder stops counting after `seconds`, and carries on."""

    def __init__(self, count: int, seconds: float) -> None:
        self._count, self._seconds = count, seconds
        self._changed = threading.Condition()
        self._queue: list[object] = []
        self._ends: dict[object, float] = {}

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        with self._changed:
            self._queue.append(holder)
            while (pause := self._until_free()) or self._queue[0] is not holder:
                self._changed.wait(pause or None)
            self._ends[self._queue.pop(0)] = time.monotonic() + self._seconds
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                del self._ends[holder]
                self._changed.notify_all()

    def _until_free(self) -> float:
        ends = sorted(self._ends.values())
        return max(0, ends[-self._count] - time.monotonic()) if len(ends) >= self._count else 0
