"""The activities of a rollout's workflow. Each reads the rows first, so any worker can go on from where one died."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from django.db import InterfaceError, OperationalError, transaction
from temporalio import activity

from inventory.base.errors import IronyardError
from inventory.models import OperationState, Rollout, RolloutHost, WaitsFor
from inventory.policy.rollouts import gates
from inventory.services.operations.finish import describe_bug
from inventory.services.rollouts import endings, progress, rollout_requests, running_waves
from inventory.services.rollouts.host_stages import NodeWork
from inventory.services.rollouts.progress import Next
from inventory.services.rollouts.rollout_rows import locked_rollout
from workflows import contracts
from workflows.activities.runner import cancel_own_workflow
from workflows.contracts import NextWave, Outcome, StageResult
from workflows.rollouts.http_check import check_http
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.temporal.errors import expected_error
from workflows.workload.eviction import drain_host, uncordon_host

logger = logging.getLogger(__name__)

UNKNOWN = Outcome("failed", "restored", "The database was restored from a backup that is older than this rollout.")
# A stage that keeps breaking is tried again this often, also while its rollout is ending and so cannot pause.
BUG_RETRY_SECONDS = 600

Stage = Callable[[str, int], Awaitable[StageResult]]


class RolloutRunner:
    def __init__(self, threads: Threads, timings: Timings) -> None:
        self._threads, self._timings = threads, timings
        self._alarms: WeakSet[asyncio.Event] = WeakSet()

    def wake(self) -> None:
        """Have each wave that runs in this worker make a pass now."""
        for alarm in self._alarms:
            alarm.set()

    def activities(self) -> list[Callable[..., Any]]:
        stages: dict[str, Stage] = {
            contracts.RUN_WAVE: self._run_wave,
            contracts.CHECK_GATE: self._check_gate,
            contracts.SOAK_WAVE: self._in_one_call(progress.soak_wave),
            contracts.FINISH_WAVE: self._in_one_call(progress.finish_wave),
            contracts.END_ROLLOUT: self._end_rollout,
        }
        return [self.begin_wave, self.record_request, *(self._activity(*each) for each in stages.items())]

    @activity.defn(name=contracts.BEGIN_WAVE)
    async def begin_wave(self, rollout_id: str) -> NextWave:
        with suppress(Rollout.DoesNotExist):
            if wave := await self._threads.on_database(progress.begin_wave, rollout_id):
                return NextWave(wave.number, f"Wave {wave.number} ({wave})", wave.rollout.soak_seconds > 0)
        return NextWave()

    @activity.defn(name=contracts.RECORD_REQUEST)
    async def record_request(self, rollout_id: str, verb: str) -> str:
        """Return what came of a request that was made in Temporal."""
        try:
            return await self._threads.on_database(_record_request, rollout_id, verb)
        except Rollout.DoesNotExist:
            return UNKNOWN.detail
        except IronyardError as refused:
            return refused.detail

    def _activity(self, name: str, stage: Stage) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def run(rollout_id: str, number: int) -> StageResult:
            beating = asyncio.create_task(self._keep_beating())
            try:
                return await self._despite_bugs(stage, rollout_id, number)
            except Rollout.DoesNotExist:
                return StageResult(outcome=UNKNOWN)
            except (OperationalError, InterfaceError):
                retry_in = self._timings.database_retry
                raise expected_error(
                    "database_unavailable", "The database is unavailable.", retry_in=retry_in
                ) from None
            finally:
                beating.cancel()

        return run

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(self._timings.activity_heartbeat)
            activity.heartbeat()

    async def _despite_bugs(self, stage: Stage, rollout_id: str, number: int) -> StageResult:
        """Run the stage, and pause the rollout if it keeps breaking. An error's text may hold a secret."""
        for _ in range(self._timings.max_attempts):
            try:
                return await stage(rollout_id, number)
            except (OperationalError, InterfaceError, Rollout.DoesNotExist):
                raise
            except Exception as bug:
                logger.exception("Rollout %s broke", rollout_id)
                cause = bug.detail if isinstance(bug, IronyardError) else describe_bug(bug)
                await asyncio.sleep(self._timings.retry_pauses[0])
        await self._threads.on_database(progress.pause_after_bug, rollout_id, cause)
        return StageResult(cause, wait_seconds=BUG_RETRY_SECONDS)

    def _in_one_call(self, stage: Callable[[str, int], Next]) -> Stage:
        async def run(rollout_id: str, number: int) -> StageResult:
            return _result(await self._threads.on_database(stage, rollout_id, number))

        return run

    async def _run_wave(self, rollout_id: str, number: int) -> StageResult:
        """Make passes until the wave's hosts have ended, or until nothing can happen without a timer or a person."""
        alarm, revision = asyncio.Event(), None
        self._alarms.add(alarm)
        # A row has one task at a time, so that its uncordon never overtakes its drain.
        tasks: dict[int, asyncio.Task[None]] = {}
        waits: dict[int, str] = {}
        try:
            while True:
                alarm.clear()
                for pk in [pk for pk, task in tasks.items() if task.done()]:
                    tasks.pop(pk).result()
                began = time.monotonic()
                found = await self._threads.on_database(
                    running_waves.advance, rollout_id, number, revision, dict(waits)
                )
                if found.next:
                    return _result(found.next)
                revision = found.revision
                for pk in waits.keys() - found.clusters.keys():
                    del waits[pk]
                for row, work in found.work:
                    if row.pk not in tasks:
                        tasks[row.pk] = asyncio.create_task(self._work_on(row, work, found.clusters[row.pk], waits))
                        tasks[row.pk].add_done_callback(lambda _: alarm.set())
                # A pass costs nearly as much for one host as for many. After a rest as long, the next finds several.
                await asyncio.sleep(min(time.monotonic() - began, self._timings.rollout_poll))
                with suppress(TimeoutError):
                    await asyncio.wait_for(alarm.wait(), self._timings.rollout_poll)
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    async def _work_on(self, row: RolloutHost, work: NodeWork, cluster: int | None, waits: dict[int, str]) -> None:
        """Make one pass of a drain or an uncordon, and note in `waits` what it waits for."""
        call = drain_host if work == NodeWork.DRAIN else uncordon_host
        try:
            waits[row.pk] = wait = await self._threads.on_server(f"cluster-{cluster}", call, row)
        except IronyardError as error:
            return await self._threads.on_database(running_waves.record_node_failure, row, work, error)
        if wait:
            await asyncio.sleep(self._timings.drain_poll)
        elif work == NodeWork.DRAIN:
            await self._threads.on_database(running_waves.record_drained, row)

    async def _check_gate(self, rollout_id: str, number: int) -> StageResult:
        wave, then = await self._threads.on_database(progress.reach_gate, rollout_id, number)
        patient_until = time.monotonic() + self._timings.http_check_patience
        while then is None:
            http = await self._threads.on_server(f"http-check-{wave.rollout.site_ids}", check_http, wave)
            checks = await self._threads.on_database(gates.check_wave, wave)
            # A service may need a moment after its host is back.
            patient = time.monotonic() < patient_until and all(each["result"] != gates.Result.FAILED for each in checks)
            if not (then := await self._threads.on_database(progress.record_gate, wave, [*checks, http], patient)):
                await asyncio.sleep(self._timings.rollout_poll)
        return _result(then)

    async def _end_rollout(self, rollout_id: str, number: int) -> StageResult:
        """Wait for the open operations and uncordon the Nodes, then end the rollout."""
        if (result := await self._run_wave(rollout_id, number)).wait_seconds is not None:
            return result
        rollout = await self._threads.on_database(endings.end_rollout, rollout_id)
        if rollout.is_open:
            return result
        if rollout.state == OperationState.CANCELLED:
            await cancel_own_workflow()
        counts = ", ".join(f"{count} {state}" for state, count in rollout.counts.items() if count)
        code = "" if rollout.state == OperationState.SUCCEEDED else rollout.state
        return replace(result, outcome=Outcome(rollout.state, code, f"Hosts: {counts}. {rollout.note}".strip()))


def _result(then: Next) -> StageResult:
    return StageResult(then.detail[:2000], then.wait_seconds, then.leaves_wave)


@transaction.atomic
def _record_request(rollout_id: str, verb: str) -> str:
    rollout = locked_rollout(rollout_id)
    # To go on after a failure is a decision, and Temporal does not know the sender's role.
    if verb == "resume" and rollout.state == OperationState.WAITING and rollout.waits_for != WaitsFor.PAUSED:
        return f"Only a request to Ironyard can end this wait. {rollout.note}"
    requests = {
        "pause": rollout_requests.pause_rollout,
        "resume": rollout_requests.resume_rollout,
        "cancel": rollout_requests.cancel_rollout,
    }
    rollout = requests[verb](endings.TEMPORAL, rollout_id)
    return rollout.note or f"The rollout is {rollout.state}."
