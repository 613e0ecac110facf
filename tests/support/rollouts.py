"""Rollouts on the `scripted` worker, whose operations a test can hold or fail host by host."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from inventory.base.errors import OperationFailed
from inventory.models import Host, Rollout
from inventory.policy.access import SYSTEM
from inventory.services.rollouts.rollout_requests import request_rollout
from tests.support.builders.waves import keep_fresh
from tests.support.waiting import wait_for
from workflows.steps.step_run import Pending


def closed_window():
    """Return a change window that opens in about six hours."""
    start, end = (datetime.now(UTC) + timedelta(hours=hours) for hours in (6, 7))
    return {"start": f"{start:%H:%M}", "end": f"{end:%H:%M}", "time_zone": "UTC"}


class Rolling:
    """A host in `held` stays in its power step, and one in `failing` fails there. `rebooted` lists the others."""

    def __init__(self, scripted):
        self.scripted, self.held, self.failing, self.rebooted = scripted, set(), set(), []
        self.polls = Counter()
        scripted.script["power"] = self._power

    def _power(self, run):
        name = run.host.name
        self.polls[name] += 1
        if name in self.held:
            raise Pending(seconds=0.1)
        if name in self.failing:
            raise OperationFailed("The BMC refused.", code="power_failed")
        self.rebooted.append(name)

    def hosts(self, *names):
        """Make running hosts. The first letter of a name is the host's rack."""
        records, main = self.scripted.records, self.scripted.main
        made = [records.host(name, state="provisioned", ironic=main, failure_domain=name[0]) for name in names]
        Host.objects.filter(name__in=names).update(power="on")
        keep_fresh()
        return made

    def start(self, hosts, actor=SYSTEM, **options):
        request = {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(host.pk) for host in hosts]}
        return request_rollout(actor, request | options)

    def reaches(self, rollout, state, waits_for=""):
        rows = Rollout.objects.filter(pk=rollout.pk)
        try:
            return wait_for(rows.filter(state=state, waits_for=waits_for).first, f"the rollout to be {state}")
        except BaseException as error:
            error.add_note(f"{rows.values('state', 'waits_for', 'note').get()} {self.states(rollout)}")
            raise

    def states(self, rollout):
        return dict(rollout.hosts.values_list("subject_name", "state"))

    def workflow(self, rollout, use):
        """Call `use` with the handle of the rollout's workflow, and await its result."""
        return self.scripted.temporal(lambda client: use(client.get_workflow_handle(rollout.workflow_id)))

    def runs(self, rollout):
        """Return the history of each run of the workflow, back to the first that it continued from, oldest first."""

        async def fetch(client):
            found, run_id = [], None
            while not found or run_id:
                found.append(await client.get_workflow_handle(rollout.workflow_id, run_id=run_id).fetch_history())
                run_id = found[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
            return found[::-1]

        return self.scripted.temporal(fetch)

    def history(self, rollout):
        """Return every event as bytes, in which payloads can be read. In JSON they are Base64."""
        return b"".join(event.SerializeToString() for run in self.runs(rollout) for event in run.events)

    def activities(self, rollout):
        scheduled = (
            event.activity_task_scheduled_event_attributes for run in self.runs(rollout) for event in run.events
        )
        return [each.activity_type.name for each in scheduled if each.activity_type.name]

    def sleeps_in(self, rollout, stage):
        """Wait until the workflow runs no activity and waits on a timer in this stage, and return its position."""

        def position():
            found = self.workflow(rollout, lambda w: w.query("position"))
            return found["stage"] == stage and found["waits_for"] and found

        return wait_for(position, f"the workflow to wait in {stage}")

    def final_status(self, rollout):
        def closed():
            status = self.workflow(rollout, lambda w: w.describe()).status.name
            return status not in ("RUNNING", "CONTINUED_AS_NEW") and status

        return wait_for(closed, "the workflow to end")


@pytest.fixture
def rolling(scripted):
    return Rolling(scripted)
