"""A fencing policy describes the Ironic at the present URL, so a person answers for the one at a former URL."""

import pytest

from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from inventory.services.failover.auto_failover import withdraw_failover
from inventory.services.ironics import ironic_records
from inventory.services.operations.confirm import confirm_operation
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.builders.records import Records
from tests.support.stepping import poll


def failover_at_fence(fencing):
    records = Records()
    main = records.ironic("main", standby=records.ironic("standby").name, fencing=fencing)
    records.host("a", state="provisioned", ironic=main)
    ironic_records.edit_ironic(SYSTEM, "main", {"url": "http://127.0.0.1/mistyped"})
    failover = records.request_of("failover", main)
    dispatch()
    run_steps(failover, until="fence")
    return failover


@pytest.mark.parametrize("fencing", ["passive", "manual"])
def test_rule_2_a_failover_asks_about_the_ironic_at_a_former_url(db, fencing):
    failover = failover_at_fence(fencing)

    assert not poll(failover, "fence")
    assert "http://127.0.0.1/main" in fresh(failover).note

    confirm_operation(SYSTEM, failover.pk)
    assert poll(failover, "fence")


def test_an_automatic_failover_that_waits_for_that_answer_is_withdrawn(db):
    failover = failover_at_fence("passive")
    poll(failover, "fence")
    Ironic.objects.filter(name="main").update(auto_failover=True, failing_since=failover.created_at)

    withdraw_failover(Ironic.objects.get(name="main"))

    assert fresh(failover).state == "cancelled"
