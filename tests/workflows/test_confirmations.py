"""A confirmation answers the question of one step, and no other."""

from importlib import import_module

import pytest
from django.apps import apps

from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services.operations import progress
from inventory.services.operations.confirm import confirm_operation
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.stepping import poll


@pytest.fixture
def failover(records):
    operation = records.request_of("failover", records.ironic("main", standby=records.ironic("standby").name))
    dispatch()
    return operation


def test_rule_2_confirming_an_earlier_step_does_not_confirm_the_fence(records, failover):
    run_steps(failover, until="check_standby")
    progress.wait_for_person(failover.pk, "check_standby", "Confirm something else.")
    confirm_operation(SYSTEM, failover.pk)
    run_steps(failover, until="fence")

    assert not poll(failover, "fence")
    assert fresh(failover).state == "waiting"

    confirm_operation(records.operator("olga", "ams"), failover.pk)
    assert poll(failover, "fence")
    assert failover.steps.get(name="fence").detail.startswith("olga confirmed")
    assert fresh(failover).confirmed_by == "olga"


def test_a_step_that_asks_again_needs_a_new_confirmation(failover):
    run_steps(failover, until="fence")
    poll(failover, "fence")
    confirm_operation(SYSTEM, failover.pk)

    progress.wait_for_person(failover.pk, "fence", "Confirm something else.")

    assert failover.steps.get(name="fence").confirmed_by == ""


def test_a_fence_that_was_confirmed_before_the_upgrade_stays_confirmed(failover):
    run_steps(failover, until="fence")
    Operation.objects.filter(pk=failover.pk).update(confirmed_by="olga")

    import_module("inventory.migrations.0016_step_confirmations").copy_confirmations(apps, None)

    assert poll(failover, "fence")
    assert list(failover.steps.exclude(confirmed_by="").values_list("name", "confirmed_by")) == [("fence", "olga")]
