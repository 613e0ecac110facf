"""Keeps a Temporal schedule for each Ironic that has a drill interval, and requests the drills that they start."""

import asyncio
import logging
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from temporalio import activity
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from inventory.base.errors import IronyardError
from inventory.base.reasons import with_reason
from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from inventory.services.operations.operation_requests import request_operation
from workflows.contracts import REQUEST_DRILL, SCHEDULED_DRILL
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.temporal.errors import expected_error
from workflows.temporal.temporal_client import RPC_TIMEOUT

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
# Schedules are also reconciled this often with no edit, in case someone changed or deleted one in Temporal.
RESYNC_SECONDS = 600
# A drill that Temporal missed by longer than this, while it was down, is not made up for.
CATCHUP_WINDOW = timedelta(hours=1)


def schedule_id(ironic_name: str) -> str:
    """Return the id of the Ironic's schedule. The task queue in it tells apart installations that share a namespace."""
    return f"{settings.TEMPORAL_TASK_QUEUE}:drill:{ironic_name}"


class DrillSchedules:
    def __init__(self, client: Client, threads: Threads, timings: Timings) -> None:
        self._client, self._threads, self._timings = client, threads, timings
        self._applied: dict[str, int] = {}

    def activities(self) -> list[Callable[..., Any]]:
        return [self.request_drill]

    @activity.defn(name=REQUEST_DRILL)
    async def request_drill(self, ironic_name: str) -> str:
        try:
            return await self._threads.on_database(_request_drill, ironic_name, activity.info().workflow_run_id)
        except IronyardError as error:
            logger.warning("The scheduled drill of %s was refused. %s", ironic_name, error.detail)
            raise expected_error(error.code, error.detail) from None

    async def run(self) -> None:
        reconciled_at = float("-inf")
        while True:
            try:
                wanted = await self._threads.on_database(_intervals)
                if wanted != self._applied or time.monotonic() - reconciled_at > RESYNC_SECONDS:
                    reconciled_at = time.monotonic()
                    await self._reconcile(wanted)
            except Exception as error:
                logger.warning("The drills' schedules could not be reconciled, which will be tried again: %r", error)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(self._timings.drill_schedule_poll)

    async def _reconcile(self, wanted: dict[str, int]) -> None:
        for name, hours in wanted.items():
            await self._apply(name, hours)
        # Temporal lists a new schedule only after a while, so those that this worker made are added.
        present = set(self._applied)
        async for listed in await self._client.list_schedules(rpc_timeout=RPC_TIMEOUT):
            if listed.id.startswith(schedule_id("")):
                present.add(listed.id.removeprefix(schedule_id("")))
        # Another worker may have applied a newer edit meanwhile.
        for name in present - (await self._threads.on_database(_intervals)).keys():
            try:
                await self._client.get_schedule_handle(schedule_id(name)).delete(rpc_timeout=RPC_TIMEOUT)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
        self._applied = wanted

    async def _apply(self, name: str, hours: int) -> None:
        # Each Ironic has its own offset, so that a fleet's drills do not all begin at midnight.
        offset = timedelta(minutes=zlib.crc32(name.encode()) % (hours * 60))
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(hours=hours), offset)])
        action = ScheduleActionStartWorkflow(
            SCHEDULED_DRILL, name, id=schedule_id(name), task_queue=settings.TEMPORAL_TASK_QUEUE
        )

        def with_spec(found: ScheduleUpdateInput) -> ScheduleUpdate:
            """Update the action and the interval only, so that a schedule that someone paused in Temporal
            stays paused.
            """
            return ScheduleUpdate(replace(found.description.schedule, action=action, spec=spec))

        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=CATCHUP_WINDOW))
        try:
            await self._client.create_schedule(schedule_id(name), schedule, rpc_timeout=RPC_TIMEOUT)
        except ScheduleAlreadyRunningError:
            await self._client.get_schedule_handle(schedule_id(name)).update(with_spec, rpc_timeout=RPC_TIMEOUT)


def _intervals() -> dict[str, int]:
    return {name: hours for name, hours in Ironic.objects.values_list("name", "drill_interval_hours") if hours}


def _request_drill(ironic_name: str, run_id: str) -> str:
    """Request the drill, with the run's id as its idempotency key, so that a retry of the activity makes no second."""
    with with_reason("The drill was due by its schedule."):
        return str(request_operation(SYSTEM, {"kind": "drill", "ironic": ironic_name}, key=run_id).pk)
