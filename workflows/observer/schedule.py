"""Starts each Ironic's sweeps, repairs and readings when they are due, each on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import psycopg
from django.db import InterfaceError, OperationalError

from inventory.base.connections import borrowed_connection
from inventory.models import Ironic
from workflows.ironic.connection import connection_settings
from workflows.observer.ironic_rows import IronicRows
from workflows.observer.readings import read_due_hosts
from workflows.observer.repairs import ironics_with_repairs, run_repairs
from workflows.observer.sweep import Sweeper
from workflows.runtime.leases import Leases
from workflows.runtime.sharding import WorkerShard
from workflows.runtime.staggering import next_start, phase_of
from workflows.runtime.timings import Clock, Timings

logger = logging.getLogger(__name__)

REPAIR_CHECK_SECONDS = 0.75
# So that a slow schedule does not delay the verdict `down`, or the return to work.
FAILING_POLL_SECONDS = 5
# A sweep holds whole records in memory, and every Ironic needs them read when a worker starts or its network returns.
WHOLE_READINGS_AT_ONCE = 8
WHOLE_READING_LEASE_SECONDS = 5


@dataclass
class _Job:
    work: Callable[[Ironic], None]
    clock: Clock
    thread: threading.Thread | None = None
    started: float = float("-inf")

    @property
    def running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def start_if_due(self, ironic: Ironic, interval: float, *, staggered: bool = False) -> None:
        due = self.started + interval
        if staggered and self.thread:
            due = next_start(self.started, interval, phase_of(ironic.pk))
        if not self.running and self.clock.now() >= due:
            self.started = self.clock.now()
            self.thread = threading.Thread(
                target=_guarded, args=(self.work, ironic), name=f"observe-{ironic}", daemon=True
            )
            self.thread.start()


@dataclass
class _Watch:
    settings: tuple[str, ...]
    sweep: _Job
    repairs: _Job
    readings: _Job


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
    def __init__(self, timings: Timings) -> None:
        self._timings, self._clock = timings, timings.observer_clock
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="observer", daemon=True)
        self._shard = WorkerShard()
        self._repairs_checked = float("-inf")
        self._ironics = IronicRows()
        self._watches: dict[int, _Watch] = {}
        self._whole_readings = Leases(WHOLE_READINGS_AT_ONCE, WHOLE_READING_LEASE_SECONDS)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        deadline = time.monotonic() + timeout
        self._thread.join(timeout)
        for watch in list(self._watches.values()):
            for thread in filter(None, (watch.sweep.thread, watch.repairs.thread, watch.readings.thread)):
                thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._stopping.is_set():
            _guarded(self._tick)
            self._clock.sleep(self._timings.observer_tick, unless=self._stopping)
        self._shard.close()

    def _tick(self) -> None:
        ironics = self._ironics.current()
        at_work = {pk for pk, watch in self._watches.items() if watch.sweep.running or watch.repairs.running}
        ours = self._shard.claim(set(ironics), at_work) & ironics.keys()
        with_repairs: set[int] = set()
        if ours and self._clock.now() - self._repairs_checked >= REPAIR_CHECK_SECONDS:
            self._repairs_checked, with_repairs = self._clock.now(), ironics_with_repairs()
        self._watches = {pk: watch for pk, watch in self._watches.items() if pk in ours}
        for ironic in (ironics[pk] for pk in ours):
            watch = self._watches.get(ironic.pk)
            if watch is None or watch.settings != connection_settings(ironic):
                read = partial(read_due_hosts, limit=self._timings.readings_per_round)
                sweeper = Sweeper(phase_of(ironic.pk), self._whole_readings.held)
                jobs = (_Job(work, self._clock) for work in (sweeper.sweep, run_repairs, read))
                watch = _Watch(connection_settings(ironic), *jobs)
                self._watches[ironic.pk] = watch
            ailing = ironic.status != "up"
            interval = min(ironic.poll_seconds, FAILING_POLL_SECONDS) if ailing else ironic.poll_seconds
            watch.sweep.start_if_due(ironic, interval, staggered=not ailing)
            if ironic.pk in with_repairs:
                watch.repairs.start_if_due(ironic, self._timings.repair)
            if not ailing:
                watch.readings.start_if_due(ironic, self._timings.reading_round, staggered=True)
