"""A worker on the real Temporal and PostgreSQL, with scripted steps in place of those that would call an Ironic."""

import asyncio
import uuid
from unittest.mock import Mock

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Operation
from inventory.policy.actions import ACTIONS
from inventory.services.operations import progress
from tests.support.builders.records import Records
from tests.support.fleet import WorkerThread
from tests.support.waiting import wait_for
from workflows import worker
from workflows.steps.registry import STEP_FUNCTIONS


class Scripted:
    """`script` maps the name of a host's step to what it does. Every other step of a host only returns a line."""

    def __init__(self, address, timings):
        self.records, self.worker, self._address = Records(), WorkerThread(timings), address
        self.records.ironic("standby", poll_seconds=600)
        self.main = self.records.ironic("main", standby="standby", poll_seconds=600)
        self.script = {"switch_owner": lambda run: progress.pass_point_of_no_return(run.id, run.name, lambda _: None)}

    def run_step(self, run):
        if action := self.script.get(run.name):
            action(run)
        return f"{run.name} is done."

    def host(self, name="h"):
        return self.records.host(name, state="provisioned", ironic=self.main)

    def reaches(self, operation, state):
        return wait_for(Operation.objects.filter(pk=operation.pk, state=state).first, f"{operation} to be {state}")

    def temporal(self, use):
        async def call():
            return await use(await Client.connect(self._address))

        return asyncio.run(call())

    def workflow(self, operation, use, suffix=""):
        """Call `use` with the handle of the operation's workflow, and await its result."""
        return self.temporal(lambda client: use(client.get_workflow_handle(f"{operation.pk}{suffix}")))

    def events(self, operation, kind, suffix=""):
        """Return the attributes of the workflow's events of this kind. One that has not started has none."""
        try:
            history, field = self.workflow(operation, lambda w: w.fetch_history(), suffix), f"{kind}_event_attributes"
        except RPCError as error:
            assert error.status == RPCStatusCode.NOT_FOUND
            return []
        return [getattr(event, field) for event in history.events if event.HasField(field)]

    def activities(self, operation):
        return [event.activity_type.name for event in self.events(operation, "activity_task_scheduled")]

    def waits(self, operation, times=1, suffix=""):
        """Return once the workflow has begun this many waits."""
        wait_for(lambda: len(self.events(operation, "timer_started", suffix)) >= times, f"wait {times} to begin")

    def details(self, operation):
        query = "__temporal_workflow_metadata"
        return self.workflow(operation, lambda w: w.query(query, result_type=WorkflowMetadata)).current_details

    def final_status(self, operation, suffix=""):
        wait_for(lambda: self.events(operation, "workflow_execution_started", suffix), "the workflow to start")

        def closed():
            description = self.workflow(operation, lambda w: w.describe(), suffix)
            return description.close_time and description.status.name

        return wait_for(closed, "the workflow to end")


@pytest.fixture
def scripted(transactional_db, settings, temporal, timings, monkeypatch):
    temporal.start()
    settings.TEMPORAL_ADDRESS, settings.TEMPORAL_TASK_QUEUE = temporal.address, f"test-{uuid.uuid4()}"
    # No Ironic is behind these records, so nothing may poll them.
    monkeypatch.setattr(worker, "Observer", Mock())
    running = Scripted(temporal.address, timings)
    for action in ACTIONS.values():
        for name in (*action.steps, *action.undo_steps) if action.subject == "host" else ():
            monkeypatch.setitem(STEP_FUNCTIONS, name, running.run_step)
    running.worker.start()
    yield running
    running.worker.stop()
