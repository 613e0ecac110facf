"""Starts each Ironic's sweeps and chores when they are due, each on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import psycopg
from django.db import InterfaceError, OperationalError

from inventory.connections import borrowed_connection
from inventory.models import Ironic
from inventory.prepared import Prepared
from workflows.ironic.transport import connection_settings
from workflows.observer.chores import do_chores, ironics_with_chores
from workflows.observer.shares import Shares
from workflows.observer.sweep import Sweeper

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
CHORE_CHECK_SECONDS = 0.75
CHORE_SECONDS = 1.5
# So that a slow schedule does not delay the verdict `down`, or the return to work.
FAILING_POLL_SECONDS = 5

# Each tick reads them all. A sweep that needs one of the large columns loads it.
_every_ironic = Prepared(lambda: Ironic.objects.select_related("site").defer("drivers", "outlook"))


@dataclass
class _Job:
    work: Callable[[Ironic], None]
    thread: threading.Thread | None = None
    started: float = float("-inf")

    @property
    def running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def start_if_due(self, ironic: Ironic, interval: float) -> None:
        if not self.running and time.monotonic() - self.started >= interval:
            self.started = time.monotonic()
            self.thread = threading.Thread(
                target=_guarded, args=(self.work, ironic), name=f"observe-{ironic}", daemon=True
            )
            self.thread.start()


@dataclass
class _Watch:
    settings: tuple[str, ...]
    sweep: _Job
    chores: _Job


def _guarded(work: Callable[..., None], *arguments: Ironic) -> None:
    try:
        with borrowed_connection():
            work(*arguments)
    except (OperationalError, InterfaceError, psycopg.OperationalError) as error:
        logger.warning("The observer cannot reach the database: %s", str(error).partition("\n")[0])
        time.sleep(1)
    except Exception:
        logger.exception("The observer broke, and will try again")


class Observer:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="observer", daemon=True)
        self._shares = Shares()
        self._chores_checked = float("-inf")
        self._watches: dict[int, _Watch] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float) -> None:
        self._stopping.set()
        deadline = time.monotonic() + patience
        self._thread.join(patience)
        for watch in list(self._watches.values()):
            for thread in filter(None, (watch.sweep.thread, watch.chores.thread)):
                thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._stopping.is_set():
            _guarded(self._tick)
            self._stopping.wait(TICK_SECONDS)
        self._shares.close()

    def _tick(self) -> None:
        ironics = {ironic.pk: ironic for ironic in _every_ironic()}
        at_work = {pk for pk, watch in self._watches.items() if watch.sweep.running or watch.chores.running}
        ours = self._shares.claim(set(ironics), at_work) & ironics.keys()
        with_chores: set[int] = set()
        if ours and time.monotonic() - self._chores_checked >= CHORE_CHECK_SECONDS:
            self._chores_checked, with_chores = time.monotonic(), ironics_with_chores()
        self._watches = {pk: watch for pk, watch in self._watches.items() if pk in ours}
        for ironic in (ironics[pk] for pk in ours):
            watch = self._watches.get(ironic.pk)
            if watch is None or watch.settings != connection_settings(ironic):
                watch = _Watch(connection_settings(ironic), _Job(Sweeper().sweep), _Job(do_chores))
                self._watches[ironic.pk] = watch
            ailing = ironic.status != "up"
            watch.sweep.start_if_due(
                ironic, min(ironic.poll_seconds, FAILING_POLL_SECONDS) if ailing else ironic.poll_seconds
            )
            if ironic.pk in with_chores:
                watch.chores.start_if_due(ironic, CHORE_SECONDS)
