"""Keeps one loop running for each of some rows, in one worker at a time."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import psycopg
from django.db import InterfaceError, OperationalError

from inventory.base.connections import borrowed_connection
from inventory.base.locks import Lock
from workflows.runtime.sharding import WorkerShard
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

RESTART_SECONDS = 2


@dataclass
class _Running:
    generation: object
    stopping: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None

    @property
    def alive(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class LoopManager:
    """Runs `loop` on a thread for each of this worker's rows.

    `rows` gives each id with a value whose change restarts its loop. `loop` returns soon after its event is set.
    """

    def __init__(
        self,
        lock: Lock,
        rows: Callable[[], dict[int, object]],
        loop: Callable[[int, threading.Event], None],
        timings: Timings,
    ) -> None:
        self._timings = timings
        self._rows, self._loop, self._shard = rows, loop, WorkerShard(lock)
        self._running: dict[int, _Running] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=lock.name.lower(), daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        deadline = time.monotonic() + timeout
        self._thread.join(timeout)
        for thread in filter(None, (each.thread for each in list(self._running.values()))):
            thread.join(max(0, deadline - time.monotonic()))
        self._shard.close()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with borrowed_connection():
                    self._tick()
            except (OperationalError, InterfaceError, psycopg.Error):
                # Our locks may have gone with the database, and another worker may hold them by now.
                self._keep({})
            except Exception:
                logger.exception("%s could not start or stop its loops, and will try again", self._thread.name)
            self._stopping.wait(self._timings.loop_manager_tick)
        self._keep({})

    def _tick(self) -> None:
        rows = self._rows()
        if rows or self._running:
            ours = self._shard.claim(set(rows), at_work=set(self._running))
            self._keep({key: generation for key, generation in rows.items() if key in ours})

    def _keep(self, wanted: dict[int, object]) -> None:
        for key, running in list(self._running.items()):
            if key not in wanted or wanted[key] != running.generation:
                running.stopping.set()
            if not running.alive:
                del self._running[key]
        for key in wanted.keys() - self._running.keys():
            running = self._running[key] = _Running(wanted[key])
            running.thread = threading.Thread(target=self._guarded, args=(key, running.stopping), daemon=True)
            running.thread.start()

    def _guarded(self, key: int, stopping: threading.Event) -> None:
        try:
            with borrowed_connection():
                self._loop(key, stopping)
        except (OperationalError, InterfaceError) as error:
            logger.warning("%s cannot reach the database: %s", self._thread.name, str(error).partition("\n")[0])
        except Exception:
            logger.exception("%s broke, and starts again", self._thread.name)
        stopping.wait(RESTART_SECONDS)
        stopping.set()
