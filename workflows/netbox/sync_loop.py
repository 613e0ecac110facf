"""Carries out the queued syncs. Each has its own thread, so a slow NetBox holds up nothing else."""

import logging
import threading
from contextlib import closing, suppress
from functools import partial
from uuid import UUID

from django.db import InterfaceError, OperationalError

from inventory.base.connections import release_connection
from inventory.base.errors import IronyardError, OperationOver
from inventory.models import NetBoxSync
from inventory.services.netbox import syncs
from inventory.services.netbox.device_import import import_devices
from inventory.services.netbox.write_back import Write
from workflows.netbox.client import NetBoxClient, NetBoxError
from workflows.runtime.guard import run_guarded
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

# One device that NetBox refuses stops no other, but a token that may not write is not tried on thousands.
FAILED_WRITES_IN_A_ROW = 5

_guarded = partial(run_guarded, "Syncing with NetBox")


class SyncLoop:
    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="netbox", daemon=True)
        self._running: dict[UUID, threading.Thread] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        """Take no more syncs. One that the end of the process cuts short is taken up by the next worker."""
        self._stopping.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        while not self._stopping.is_set():
            _guarded(self._tick)
            self._stopping.wait(self._timings.netbox_tick)

    def _tick(self) -> None:
        self._running = {pk: thread for pk, thread in self._running.items() if thread.is_alive()}
        if self._running:
            syncs.keep_alive(self._running)
        for sync in syncs.claim_syncs():
            arguments = (run_sync, sync, self._timings.netbox_timeout)
            self._running[sync.pk] = threading.Thread(target=_guarded, args=arguments, name="netbox-sync", daemon=True)
            self._running[sync.pk].start()


def run_sync(sync: NetBoxSync, timeout: float) -> None:
    """Carry out a claimed sync, and end it. If the database fails, the sync stays open and is claimed again."""
    code = detail = ""
    try:
        _sync(sync, timeout)
    except IronyardError as error:
        code, detail = error.code, error.detail
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("The %s broke", sync)
        code, detail = "internal", "The sync broke on something in NetBox's answer. See the worker's log."
    with suppress(OperationOver):
        syncs.finish_sync(sync, code, detail)


def _sync(sync: NetBoxSync, timeout: float) -> None:
    def before_call() -> None:
        syncs.require_held(sync)
        release_connection()

    with closing(NetBoxClient(sync.source, timeout, before_call)) as client:
        writes = import_devices(sync, client.devices())
        if not sync.dry_run:
            failures = _write_back(client, writes)
            sync.report = (sync.report or {}) | {"writes": [write.as_json() for write in writes]}
            if failures:
                raise NetBoxError(f"The hosts are synced, but {failures[0]}", code="write_back_failed")


def _write_back(client: NetBoxClient, writes: list[Write]) -> list[str]:
    failures, in_a_row = [], 0
    for write in writes:
        try:
            write.written, in_a_row = client.write(write), 0
        except NetBoxError as error:
            failures.append(f"the {write.field} of {write.host} was not written back. {error.detail}")
            if (in_a_row := in_a_row + 1) == FAILED_WRITES_IN_A_ROW:
                break
    return failures
