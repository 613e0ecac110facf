"""The two guards in front of every clean and service call."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from inventory.base.errors import OperationFailed
from workflows.steps import manual_steps
from workflows.steps.manual_steps import ironic_step, send_steps
from workflows.steps.step_run import Pending

FLASH = [ironic_step("firmware", "update", settings=[])]


def on_running_host():
    begun = {}
    return Mock(host=SimpleNamespace(running=True), once=lambda name, begin: begun.setdefault(name, begin()))


def node(changed_at="2026-01-01T00:00:00.123456+00:00"):
    return {"provision_state": "active", "provision_updated_at": changed_at}


@pytest.mark.parametrize("step", [("raid", "delete_configuration"), ("deploy", "write_image")])
def test_rule_1_a_running_host_gets_only_the_allowed_service_steps(step):
    run = on_running_host()

    with pytest.raises(OperationFailed, match="runs a system"):
        send_steps(run, node(), [*FLASH, ironic_step(*step)])

    run.transition.assert_not_called()


def test_rule_3_with_whole_seconds_a_call_waits_until_it_must_change_the_marker(monkeypatch):
    run, clock, on_mariadb = on_running_host(), Mock(return_value=100), node("2026-01-01T00:00:00+00:00")
    monkeypatch.setattr(manual_steps, "time", SimpleNamespace(monotonic=clock))

    with pytest.raises(Pending):
        send_steps(run, on_mariadb, FLASH)
    run.transition.assert_not_called()
    clock.return_value = 102
    send_steps(run, on_mariadb, FLASH)

    assert run.transition.call_args.kwargs["service_steps"] == FLASH
