"""`--wait` shows progress, and its exit code tells the outcome."""

import pytest

from deploy.cli.api_client import Api, Unanswered
from deploy.errors import SetupError
from inventory.models import Batch, Operation, Rollout
from inventory.policy.access import SYSTEM
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders import fleet


def operation():
    return Operation.objects.get()


def first_step():
    return operation().steps.filter(undo=False).first()


def succeed():
    progress.end_operation(fleet.run_steps(operation()).pk)


def test_steps_are_shown_as_they_happen_and_the_json_is_the_ended_operation(shell, hosts, stages):
    stages += [lambda: fleet.run_steps(operation(), until=first_step().name), lambda: None, succeed]

    result = shell("host reboot web-1 --wait --json")

    assert result.stderr.count(f"{first_step().title}: running") == 1
    assert f"{first_step().title}: succeeded" in result.stderr and '"state": "succeeded"' in result.stdout
    assert "succeeded" in shell(f"operation wait {operation().pk}").stdout


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("stage", "code", "words"),
    [
        (lambda: fleet.fail_at(operation(), first_step().name), 1, "The BMC refused the password."),
        (lambda: cancel_operation(SYSTEM, operation().pk), 4, "cancelled"),
        (interrupt, 130, "the work goes on"),
    ],
)
def test_the_exit_code_tells_the_outcome(shell, hosts, stages, stage, code, words):
    stages.append(stage)

    assert words in shell("host reboot web-1 --wait", code).output


def test_a_timeout_ends_the_wait_and_not_the_work(shell, hosts):
    said = shell("host reboot web-1 --timeout 0", 5).stderr

    assert f"ironyard operation wait {operation().pk}" in said and operation().state == "queued"


def failing_with(error):
    def call(*_, **__):
        raise error

    return call


def test_a_wait_outlasts_a_restart_of_the_server(shell, hosts, stages, monkeypatch):
    real = Api.call

    stages += [
        lambda: monkeypatch.setattr(Api, "call", failing_with(Unanswered("No answer."))),
        succeed,
        lambda: monkeypatch.setattr(Api, "call", real),
    ]

    assert shell("host reboot web-1 --wait").stderr.count("does not answer") == 1


def test_a_wait_that_loses_sight_of_the_work_does_not_report_it_as_failed(shell, hosts, stages, monkeypatch):
    stages.append(lambda: monkeypatch.setattr(Api, "call", failing_with(SetupError("A proxy answered 404."))))

    assert "operation wait" in shell("host reboot web-1 --wait", 5).stderr

    monkeypatch.setattr(Api, "call", failing_with(Unanswered("No answer.")))
    shell(f"operation wait {operation().pk}", 5)
    shell(f"operation confirm {operation().pk}", 5)
    shell("netbox-source sync racks --yes", 5)


def test_a_rollout_that_skipped_a_host_does_not_exit_with_0(shell, hosts, stages):
    stages.append(lambda: Rollout.objects.update(state="succeeded", counts={"succeeded": 2, "skipped": 1}))

    assert "1 host" in shell("rollout create reboot --selector site=ams --yes --wait", 6).stderr.splitlines()[-1]


def test_a_failed_batch_names_its_failed_hosts(shell, hosts, stages):
    def fail():
        Batch.objects.get().items.filter(subject_name="web-2").update(
            state="failed", error_code="x", error_detail="Hot"
        )
        Batch.objects.update(state="failed", counts={"succeeded": 2, "failed": 1})

    stages.append(fail)

    said = shell("host reboot --selector site=ams --yes --wait", 1).stderr

    assert "Hosts: 3 queued" in said and "2 succeeded" in said
    assert "web-2: Hot" in said
