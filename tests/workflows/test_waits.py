"""A workflow waits for a person, and only the operation's row lets it go on."""

from datetime import timedelta

import pytest
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from inventory.base.errors import OperationFailed
from inventory.models import Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.operations import progress, suspension
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from tests.support.waiting import wait_for
from workflows.activities import results
from workflows.contracts import OPERATION_CHANGED, Plan, StepCall
from workflows.temporal import temporal_client


def waiting_failover(scripted):
    scripted.host()
    failover = scripted.records.request_of("failover", scripted.main)
    scripted.waits(failover)
    return failover


def refuse(run):
    if not run.step.confirmed_by:
        raise OperationFailed("The Ironic refused.", code="ironic_refused")


def waiting_migration(scripted, *failing_steps):
    scripted.script |= dict.fromkeys(failing_steps, refuse)
    migration = scripted.records.request("migrate", scripted.host(), target="standby")
    scripted.waits(migration)
    return migration


def test_a_failover_waits_in_its_workflow_with_no_activity_and_goes_on_when_confirmed(scripted):
    failover = waiting_failover(scripted)

    assert scripted.details(failover).startswith("Waiting for confirmation: Confirm that every process of main")
    assert not scripted.workflow(failover, lambda w: w.describe()).raw_description.pending_activities

    confirm_operation(SYSTEM, failover.pk)

    assert scripted.final_status(failover) == "COMPLETED"
    assert scripted.activities(failover) == ["check_standby", "fence", "fence", "interrupt", "move_hosts"]
    assert len(scripted.events(failover, "workflow_execution_signaled")) == 1
    assert (failover.steps.get(name="fence").attempts, scripted.reaches(failover, "succeeded").suspended_in) == (1, "")


def test_rule_2_a_signal_that_is_sent_by_hand_passes_no_fence(scripted):
    failover = waiting_failover(scripted)
    deadline = failover.steps.get(name="fence").deadline

    for count, arguments in enumerate([[], ["olga", {"confirmed": True}]], start=2):
        scripted.workflow(failover, lambda w: w.signal(OPERATION_CHANGED, args=arguments))  # noqa: B023
        scripted.waits(failover, count)

    assert set(scripted.activities(failover)) == {"check_standby", "fence"}
    assert scripted.reaches(failover, "waiting").steps.get(name="fence").deadline == deadline
    assert not Operation.objects.filter(kind="rehome").exists()


def test_rule_2_a_signal_that_comes_before_the_question_does_not_answer_it(scripted):
    def signal_and_ask(run):
        scripted.workflow(run.operation, lambda w: w.signal(OPERATION_CHANGED))
        run.require_confirmation("Go on?")

    scripted.script["switch_owner"] = signal_and_ask
    migration = waiting_migration(scripted)

    wait_for(lambda: scripted.activities(migration).count("switch_owner") == 2, "the activity to run again")
    wait_for(lambda: len(scripted.events(migration, "activity_task_completed")) == 4, "it to return")
    assert "finish_move" not in scripted.activities(migration)
    assert scripted.reaches(migration, "waiting").steps.get(name="remove_source").state == "pending"


def test_a_confirmation_that_comes_before_the_wait_begins_is_not_lost(scripted, monkeypatch):
    real_suspension_of = results.suspension_of

    def confirm_before_the_activity_returns(operation, deadline):
        confirm_operation(SYSTEM, operation.pk)
        wait_for(lambda: scripted.events(operation, "workflow_execution_signaled"), "the signal")
        return real_suspension_of(operation, deadline)

    monkeypatch.setattr(results, "suspension_of", confirm_before_the_activity_returns)
    scripted.host()

    scripted.reaches(scripted.records.request_of("failover", scripted.main), "succeeded")


@pytest.mark.timings(signal_resend=0)
def test_rule_7_a_signal_that_fails_or_is_lost_is_sent_again(scripted, monkeypatch):
    failover, real_signal, fates = waiting_failover(scripted), WorkflowHandle.signal, ["lost", "fails"]

    async def signal(handle, *arguments, **options):
        if not fates:
            await real_signal(handle, *arguments, **options)
        elif fates.pop() == "fails":
            raise RPCError("No answer.", RPCStatusCode.UNAVAILABLE, b"")

    monkeypatch.setattr(WorkflowHandle, "signal", signal)

    confirm_operation(SYSTEM, failover.pk)

    scripted.reaches(failover, "succeeded")
    assert not fates


@pytest.mark.parametrize(("decide", "status"), [(confirm_operation, "COMPLETED"), (cancel_operation, "CANCELED")])
def test_what_a_person_decides_while_no_worker_runs_reaches_the_workflow(scripted, decide, status):
    failover = waiting_failover(scripted)
    scripted.worker.stop()

    decide(SYSTEM, failover.pk)
    scripted.worker.start()

    assert scripted.final_status(failover) == status
    wait_for(lambda: not suspension.changed_since_suspension(), "no signal to be due")


def test_a_confirmed_move_queues_for_its_slot_whatever_is_signalled(scripted):
    migration = waiting_migration(scripted, "release")
    Ironic.objects.update(max_operations=0)

    confirm_operation(SYSTEM, migration.pk)
    wait_for(Operation.objects.filter(note__contains="free slot").exists)
    scripted.waits(migration, 2)
    scripted.workflow(migration, lambda w: w.signal(OPERATION_CHANGED))
    scripted.waits(migration, 3)

    assert scripted.details(migration).startswith(f"Confirmed by {SYSTEM.name}, and queued. Waiting for a free slot")
    assert migration.steps.get(name="release").state == "running"

    Ironic.objects.update(max_operations=1)
    assert scripted.final_status(migration) == "COMPLETED"


def test_rule_7_a_wait_that_nobody_confirms_ends_at_its_timer(scripted, monkeypatch):
    monkeypatch.setattr(progress, "CONFIRMATION_TIMEOUT", timedelta(seconds=1))
    scripted.host()

    failover = scripted.reaches(scripted.records.request_of("failover", scripted.main), "failed")

    assert (failover.error_code, scripted.final_status(failover)) == ("unconfirmed", "FAILED")


def test_a_waiting_workflow_that_is_cancelled_in_temporal_cancels_its_operation(scripted):
    failover = waiting_failover(scripted)

    scripted.workflow(failover, lambda w: w.cancel())

    assert scripted.final_status(failover) == "CANCELED"
    assert scripted.reaches(failover, "cancelled").suspended_in == ""


@pytest.mark.parametrize(("decide", "status"), [(confirm_operation, "FAILED"), (cancel_operation, "CANCELED")])
def test_an_undo_step_waits_in_the_same_way(scripted, decide, status):
    migration = waiting_migration(scripted, "verify_copy", "unfence_source")

    decide(SYSTEM, migration.pk)

    assert scripted.final_status(migration) == status
    assert migration.steps.get(name="unfence_source").state == ("succeeded" if status == "FAILED" else "cancelled")


@pytest.mark.parametrize(("how", "suffix"), [("cancel", ""), ("terminate", "-wind-down")])
def test_a_committed_move_keeps_waiting_when_its_workflow_is_ended_in_temporal(scripted, how, suffix):
    migration = waiting_migration(scripted, "release")

    scripted.workflow(migration, lambda w: getattr(w, how)())
    scripted.waits(migration, 1 if suffix else 2, suffix)
    assert migration.steps.get(name="release").state == "running"
    confirm_operation(SYSTEM, migration.pk)

    assert scripted.final_status(migration, suffix) == "COMPLETED"
    scripted.reaches(migration, "succeeded")


def test_a_waiting_operation_that_is_told_to_roll_back_does_so_at_once(scripted):
    scripted.script["adopt_copy"] = lambda run: run.require_confirmation("Go on?")
    migration = waiting_migration(scripted)

    Operation.objects.filter(pk=migration.pk).update(ending="failed", error_code="target_fenced")

    assert scripted.reaches(migration, "failed").steps.get(name="unfence_source").state == "succeeded"


def test_a_workflow_with_the_plan_of_an_earlier_release_waits_in_the_same_way(scripted, monkeypatch):
    real_start = temporal_client.start_workflow

    async def start(client, operation, batch, plan):
        shared = StepCall("run_steps", "From the first to the third", 660, ["check_standby", "fence", "interrupt"])
        earlier = Plan(plan.operation_id, [shared, plan.steps[-1]])
        await real_start(client, operation, batch, earlier if operation.kind == "failover" else plan)

    monkeypatch.setattr(temporal_client, "start_workflow", start)
    failover = waiting_failover(scripted)

    confirm_operation(SYSTEM, failover.pk)

    assert scripted.final_status(failover) == "COMPLETED"
    assert scripted.activities(failover) == ["run_steps", "run_steps", "move_hosts"]
