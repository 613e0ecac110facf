"""The queue of resources that are due for a reconcile. Each is listed once, and is with one thread at a time."""

import threading
import time

Key = tuple[str, str]


class WorkQueue:
    def __init__(self) -> None:
        self._ready: dict[Key, None] = {}
        self._later: dict[Key, float] = {}
        self._taken: set[Key] = set()
        self._changed = threading.Condition()

    def add(self, key: Key, delay: float = 0) -> None:
        with self._changed:
            if delay:
                self._later[key] = min(self._later.get(key, float("inf")), time.monotonic() + delay)
            else:
                self._ready[key] = None
                self._changed.notify()

    def release_due(self) -> None:
        with self._changed:
            for key in [key for key, due in self._later.items() if due <= time.monotonic()]:
                del self._later[key]
                self.add(key)

    def take(self, timeout: float) -> Key | None:
        with self._changed:
            key = self._changed.wait_for(lambda: next((k for k in self._ready if k not in self._taken), None), timeout)
            if key:
                del self._ready[key]
                self._later.pop(key, None)
                self._taken.add(key)
            return key

    def done(self, key: Key) -> None:
        with self._changed:
            self._taken.discard(key)
            self._changed.notify()
