"""A background loop that polls for work, and gives each job a thread, so that a slow job holds up no other."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from workflows.runtime.guard import run_guarded

Key = TypeVar("Key", bound=Hashable)


class JobLoop(ABC, Generic[Key]):
    def __init__(self, name: str, activity: str, tick_seconds: float) -> None:
        """`name` names the threads, and `activity` says in the log what failed."""
        self.stopping = threading.Event()
        self.running: dict[Key, threading.Thread] = {}
        self._name, self._activity, self._tick_seconds = name, activity, tick_seconds
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @abstractmethod
    def tick(self) -> None:
        """Start the jobs that are due. `running` holds those that have not ended."""

    def start_job(self, key: Key, job: Callable[..., None], *arguments: Any) -> None:
        guarded = (self._activity, job, *arguments)
        thread = threading.Thread(target=run_guarded, args=guarded, name=f"{self._name}-{key}", daemon=True)
        thread.start()
        self.running[key] = thread

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        self.stopping.set()
        deadline = time.monotonic() + timeout
        self._thread.join(timeout)
        for thread in list(self.running.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self.stopping.is_set():
            self.running = {key: thread for key, thread in self.running.items() if thread.is_alive()}
            run_guarded(self._activity, self.tick)
            self.stopping.wait(self._tick_seconds)
