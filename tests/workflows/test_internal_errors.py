"""A bug in Ironyard itself ends an operation and frees its host, wherever the bug is."""

import asyncio
import dataclasses

import pytest
from django.db import OperationalError
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from inventory import events
from inventory.models import Event, Host, Operation, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.operations import finish, progress
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.stepping import begin, poll
from tests.support.timings import SHORT
from workflows.activities import polling
from workflows.activities.priority import Priority
from workflows.activities.runner import StepRunner
from workflows.contracts import Outcome
from workflows.ironic.errors import Unavailable
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Clock
from workflows.steps.registry import STEP_FUNCTIONS


def bug(*arguments, **options):
    raise KeyError("marker-bug")


@pytest.fixture
def clean(records):
    operation = records.request("clean", records.host(state="enrolled", ironic=records.ironic("main")))
    dispatch()
    return operation


def as_temporal_would(activity, *arguments):
    """Retry the activity until it returns or its error is final, and fail if it would be retried for ever."""
    environment = ActivityEnvironment()
    for attempt in range(1, 3 * SHORT.max_attempts):
        environment.info = dataclasses.replace(environment.info, attempt=attempt)
        try:
            return asyncio.run(environment.run(activity, *arguments))
        except Exception as error:
            if isinstance(error, ApplicationError) and error.non_retryable:
                return error
    pytest.fail(f"{activity.__name__} is retried for ever")


@pytest.mark.usefixtures("transactional_db")
@pytest.mark.parametrize(
    ("module", "name"),
    [(progress, "finish_step"), (progress, "begin_attempt"), (polling, "StepRun"), (events, "record")],
)
def test_rule_7_a_bug_outside_the_step_function_ends_the_operation(clean, monkeypatch, module, name):
    monkeypatch.setitem(STEP_FUNCTIONS, "prepare", lambda run: "Done.")
    monkeypatch.setattr(module, name, bug)
    threads = Threads()
    runner = StepRunner(threads, SHORT, Priority(threads, SHORT, Clock()))

    error = as_temporal_would(runner.run_steps, str(clean.pk), ["prepare"])
    as_temporal_would(runner.begin_rollback, str(clean.pk), Outcome("failed", error.type, error.message))
    ending = as_temporal_would(runner.end_operation, str(clean.pk))
    threads.close()

    assert (ending.state, ending.code) == ("failed", "internal_error")
    assert "KeyError" in ending.detail and "marker-bug" not in ending.detail
    assert (Host.objects.get().operation, Host.objects.get().state) == (None, "enrolled")


@pytest.mark.parametrize("broken", ["settle_machine", "store_deployment", "save_host"])
def test_rule_7_a_bug_in_closing_frees_the_host_and_does_not_hide_an_erasure(clean, monkeypatch, caplog, broken):
    run_steps(clean, until="erase")
    progress.commit_intent(clean.pk, "erase", "provide", None, erases=True)
    monkeypatch.setattr(finish, broken, bug)

    progress.finish_step(clean.pk, "erase", "", {})

    host = Host.objects.get()
    assert (fresh(clean).state, fresh(clean).error_code) == ("failed", "internal_error")
    assert (host.operation, host.state, host.error_code) == (None, "failed", "internal_error")
    assert "marker-bug" in caplog.text
    assert Event.objects.filter(type="operation.failed").count() == 1


def test_rule_7_cancel_and_forget_work_in_spite_of_a_bug_in_closing(records, monkeypatch):
    host = records.host(state="enrolled", ironic=records.ironic("main"))
    monkeypatch.setattr(finish, "settle_machine", bug)

    assert not cancel_operation(SYSTEM, records.request("clean", host).pk).is_open
    records.request("clean", host)
    records.request("forget", host)

    assert not Host.objects.exists() and Tombstone.objects.count() == 1
    assert not Operation.objects.filter(kind="clean", finished_at=None).exists()


def test_a_database_outage_in_closing_is_not_taken_for_a_bug(clean, monkeypatch):
    def outage(*arguments):
        raise OperationalError

    monkeypatch.setattr(finish, "settle_machine", outage)

    with pytest.raises(OperationalError):
        run_steps(clean)
    assert fresh(clean).is_open


def test_restarts_of_the_worker_do_not_use_up_the_attempts_of_a_step(clean, monkeypatch):
    def unanswered(run):
        raise Unavailable("main did not answer.", may_have_acted=False)

    monkeypatch.setitem(STEP_FUNCTIONS, "prepare", unanswered)
    for _ in range(SHORT.max_attempts):
        begin(clean, "prepare")

    with pytest.raises(ApplicationError) as error:
        poll(clean, "prepare")
    assert not error.value.non_retryable
