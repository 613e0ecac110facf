"""Transactions that stay open on another connection for as long as a test needs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.db import transaction

from inventory.base.connections import borrowed_connection
from inventory.policy.access import SYSTEM
from inventory.services.imports import host_import
from tests.support.waiting import wait_for


class Abandoned(Exception):
    """The test has ended a held transaction, which is rolled back."""


class Held:
    """Runs `work(pause)` on a thread of its own. Its first call of `pause` returns once the test releases it."""

    def __init__(self, pool, work):
        self._reached, self._released, self._abandoned = threading.Event(), threading.Event(), False
        self._job = pool.submit(borrowed_connection()(work), self._pause)

    def _pause(self):
        self._reached.set()
        self._released.wait()
        if self._abandoned:
            raise Abandoned

    @property
    def is_held(self):
        return self._reached.is_set() and not self._job.done()

    def wait_until_held(self):
        wait_for(lambda: self._reached.is_set() or self._job.done(), "the transaction to be held", 200, hurry=False)
        assert self.is_held, self._job.result()

    def finish(self):
        self._released.set()
        return self._job.result()

    def abandon(self):
        self._abandoned = True
        self._released.set()


@contextmanager
def held(work):
    with ThreadPoolExecutor(1) as pool:
        holder = Held(pool, work)
        try:
            holder.wait_until_held()
            yield holder
        finally:
            holder.abandon()


def holding(take_locks):
    """Hold whatever `take_locks` locks."""

    @transaction.atomic
    def work(pause):
        take_locks()
        pause()

    return held(work)


def held_import(monkeypatch, content, *, at_host, **options):
    """Run a real import, and hold it as it is about to write the host with this name."""

    def work(pause):
        note_health = host_import.note_health

        def pausing(host):
            if host.name == at_host:
                pause()
            note_health(host)

        monkeypatch.setattr(host_import, "note_health", pausing)
        return host_import.import_file(SYSTEM, content, {"site": "ams"}, **options)

    return held(work)
