"""The dispatcher uses this module to see that each open rollout has a running workflow that knows of each request."""

import time
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils import timezone
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import OPEN_STATES, Rollout, Site
from inventory.policy.access import SYSTEM
from inventory.services.rollouts import endings
from inventory.services.rollouts.progress import REREAD
from workflows.contracts import ROLLOUT, ROLLOUT_CHANGED, RolloutPosition
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.temporal.search_attributes import keywords
from workflows.temporal.temporal_client import RPC_TIMEOUT


class _Checked(NamedTuple):
    revision: int
    at: float


class RolloutWorkflows:
    def __init__(self, threads: Threads, timings: Timings) -> None:
        self._threads, self._timings = threads, timings
        self._checked: dict[UUID, _Checked] = {}

    async def keep_running(self, client: Client) -> None:
        """Start and signal what is due. A rollout that fails holds up no other, and its error is raised afterwards."""
        rollouts = await self._threads.on_database(_followed_rollouts)
        self._checked = {each.pk: self._checked[each.pk] for each in rollouts if each.pk in self._checked}
        failure = None
        for rollout in rollouts:
            last = self._checked.get(rollout.pk)
            changed = last is None or last.revision != rollout.revision
            if last and not changed and time.monotonic() - last.at < self._timings.rollout_workflow_check:
                continue
            try:
                await self._check(client, rollout, changed)
                self._checked[rollout.pk] = _Checked(rollout.revision, time.monotonic())
            except RPCError as error:
                failure = error
        if failure:
            raise failure

    async def _check(self, client: Client, rollout: Rollout, changed: bool) -> None:
        handle = client.get_workflow_handle(rollout.workflow_id)
        status = await _status_of(handle)
        if status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            if changed:
                await handle.signal(ROLLOUT_CHANGED, rpc_timeout=RPC_TIMEOUT)
            return
        if status == WorkflowExecutionStatus.TERMINATED:
            await self._threads.on_database(endings.end_as_terminated, rollout.pk)
        # The workflow may have ended its rollout since the rows were read.
        if (sites := await self._threads.on_database(_sites_if_open, rollout)) is not None:
            await self._start(client, rollout, sites)

    async def _start(self, client: Client, rollout: Rollout, sites: list[str]) -> None:
        """Start a run, which finds its position in the rows. So one that Temporal has lost repeats no host."""
        await client.start_workflow(
            ROLLOUT,
            RolloutPosition(str(rollout.pk), self._timings.rollout_history_events),
            id=rollout.workflow_id,
            task_queue=settings.TEMPORAL_TASK_QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            # Another dispatcher may have just started it, from an earlier revision.
            start_signal=ROLLOUT_CHANGED,
            search_attributes=keywords({"Kind": rollout.kind, "Site": sites[0] if len(sites) == 1 else None}),
            static_summary=f"{rollout} in {', '.join(sites)}, for {rollout.actor}"[:200],
            rpc_timeout=RPC_TIMEOUT,
        )


async def _status_of(handle: WorkflowHandle) -> WorkflowExecutionStatus | None:
    try:
        return (await handle.describe(rpc_timeout=RPC_TIMEOUT)).status
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


def _followed_rollouts() -> list[Rollout]:
    """Return the open rollouts, and those that a restore has closed while their workflows may still be waiting."""
    restored = Q(cancelled_by=SYSTEM.name, finished_at__gt=timezone.now() - REREAD)
    rollouts = Rollout.objects.filter(Q(state__in=OPEN_STATES) | restored).order_by("created_at")
    return list(rollouts.only("kind", "actor", "site_ids", "revision"))


def _sites_if_open(rollout: Rollout) -> list[str] | None:
    if not Rollout.objects.filter(pk=rollout.pk, state__in=OPEN_STATES).exists():
        return None
    return list(Site.objects.filter(pk__in=rollout.site_ids).order_by("name").values_list("name", flat=True))
