"""Carries out the queued syncs. Each has its own thread, so a slow NetBox holds up nothing else."""

import logging
from contextlib import closing, suppress
from uuid import UUID

from django.db import InterfaceError, OperationalError

from inventory.base.connections import release_connection
from inventory.base.errors import IronyardError, OperationOver
from inventory.models import NetBoxSync
from inventory.services.netbox import syncs
from inventory.services.netbox.device_import import import_devices
from inventory.services.netbox.write_back import Write
from workflows.netbox.client import NetBoxClient, NetBoxError
from workflows.runtime.job_loop import JobLoop
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

# One device that NetBox refuses stops no other, but a token that may not write is not tried on thousands.
FAILED_WRITES_IN_A_ROW = 5


class SyncLoop(JobLoop[UUID]):
    """A sync that the end of the process cuts short is taken up by the next worker."""

    def __init__(self, timings: Timings) -> None:
        super().__init__("netbox", "Syncing with NetBox", timings.netbox_tick)
        self._timings = timings

    def tick(self) -> None:
        if self.running:
            syncs.keep_alive(self.running)
        for sync in syncs.claim_syncs():
            self.start_job(sync.pk, run_sync, sync, self._timings.netbox_timeout)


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
