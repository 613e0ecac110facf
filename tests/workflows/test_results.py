"""An operation's history names its activities, and holds their lines and its outcome."""

import json

import pytest
from temporalio.client import WorkflowFailureError

from inventory.base.errors import OperationFailed
from inventory.models import Batch
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.operations.cancel import cancel_operation
from tests.support.waiting import wait_for
from workflows.dispatcher import Dispatcher


def test_a_migration_is_four_activities_that_return_their_steps_lines(scripted):
    scripted.script["release"] = lambda run: setattr(run, "note", "Mind the next boot.")
    migration = scripted.records.request("migrate", scripted.host(), target="standby")

    assert scripted.final_status(migration) == "COMPLETED"

    returned = [
        json.loads(done.result.payloads[0].data) for done in scripted.events(migration, "activity_task_completed")
    ]
    assert scripted.activities(migration) == ["check_move", "build_copy", "switch_owner", "finish_move"]
    assert [line for result in returned for line in result["steps"]] == [
        {"step": step.name, "detail": f"{step.name} is done."} for step in migration.steps.all()
    ]
    outcome = scripted.workflow(migration, lambda w: w.result())
    assert outcome == {"state": "succeeded", "code": "", "detail": "Mind the next boot.", "batches": []}


def test_a_drain_gives_its_tally_even_if_it_fails_and_its_moves_are_found_by_parent(scripted):
    def fail_for_one(run):
        if run.host.name == "stuck":
            raise OperationFailed("The BMC refused.", code="bmc_failed")

    scripted.script["verify_copy"] = fail_for_one
    scripted.host("moves"), scripted.host("stuck")
    drain = scripted.reaches(scripted.records.request_of("drain", scripted.main, target="standby"), "failed")

    with pytest.raises(WorkflowFailureError) as failure:
        scripted.workflow(drain, lambda w: w.result())

    batch, (outcome,) = Batch.objects.get(), failure.value.cause.details
    assert outcome["code"] == "hosts_left"
    assert outcome["batches"] == [{"batch": str(batch.pk), "hosts": 2, "succeeded": 1, "failed": 1, "cancelled": 0}]
    moves = {str(item.operation_id) for item in batch.items.all()}
    wait_for(lambda: found(scripted, f"Parent='{drain.pk}' AND Batch='{batch.pk}'") == moves)


def found(scripted, query):
    async def search(client):
        return {each.id async for each in client.list_workflows(query)}

    return scripted.temporal(search)


def test_the_workflows_of_a_batch_that_someone_asked_for_are_found_by_it_and_have_no_parent(scripted):
    batch = request_batch(SYSTEM, {"kind": "maintenance", "hosts": [str(scripted.host().pk)], "params": {"on": True}})

    workflows = wait_for(lambda: found(scripted, f"Batch='{batch.pk}' AND Parent IS NULL"))

    assert workflows == {str(batch.items.get().operation_id)}


def test_a_cancellation_shows_as_such_even_if_the_step_notices_it_before_the_dispatcher(scripted, monkeypatch):
    async def too_slow(*arguments):
        pass

    monkeypatch.setattr(Dispatcher, "_pass_on_cancellation", too_slow)
    scripted.script["copy_node"] = lambda run: cancel_operation(SYSTEM, run.id)
    migration = scripted.records.request("migrate", scripted.host(), target="standby")

    assert scripted.final_status(migration) == "CANCELED"
    assert scripted.activities(migration)[2:] == ["begin_wind_down", "drop_copy", "unfence_source", "end_operation"]


def test_rule_9_a_workflow_whose_operation_was_closed_during_its_last_step_does_not_complete(scripted):
    scripted.script["set_maintenance"] = lambda run: scripted.records.request("forget", run.host)
    maintenance = scripted.records.request("maintenance", scripted.host(), on=True)

    assert scripted.final_status(maintenance) == "CANCELED"
