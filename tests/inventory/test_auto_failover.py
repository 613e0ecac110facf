from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.models import Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.failover.auto_failover import consider_failover, withdraw_failover
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from inventory.services.scheduling.admission import admit_queued
from tests.support.builders.by_hand import fresh, run_steps


@pytest.fixture
def main(records):
    records.ironic("standby")
    main = records.ironic("main", standby="standby", auto_failover=True, down_after_seconds=60)
    records.host(state="provisioned", ironic=main)
    return main


def silence(*names, seconds=61):
    since = timezone.now() - timedelta(seconds=seconds)
    Ironic.objects.filter(name__in=names).update(status="down", failing_since=since, last_seen=since)


def asked_for(main, until=None):
    silence("main")
    consider_failover(main)
    failover = Operation.objects.get(finished_at=None)
    if until:
        admit_queued()
        run_steps(failover, until)
    return failover


def test_it_acts_only_after_down_after_seconds(main):
    silence("main", seconds=30)
    assert consider_failover(main) == "" and not Operation.objects.exists()

    failover = asked_for(main)
    assert (failover.kind, failover.target.name, failover.actor) == ("failover", "standby", SYSTEM.name)
    assert failover.reason.startswith("Automatic failover: main has not answered since")


def test_it_does_nothing_unless_it_is_turned_on(main):
    Ironic.objects.update(auto_failover=False)
    silence("main")

    assert consider_failover(main) == "" and not Operation.objects.exists()


def test_a_conductor_that_is_not_alive_is_no_outage(main):
    assert not main.conductors.filter(alive=True).exists()

    assert consider_failover(main) == "" and not Operation.objects.exists()


@pytest.mark.parametrize("ailment", ["degraded", "not heard since"])
def test_it_holds_back_without_a_healthy_standby(main, ailment):
    silence("main")
    earlier = timezone.now() - timedelta(seconds=70)
    observed = {"status": "degraded"} if ailment == "degraded" else {"last_seen": earlier}
    Ironic.objects.filter(name="standby").update(**observed)

    assert "not healthy" in consider_failover(main) and not Operation.objects.exists()


def test_it_holds_back_when_most_ironics_vanish_at_once_but_not_for_those_long_gone(main, records):
    records.ironic("other", "fra")
    silence("main", "other")
    assert "own link" in consider_failover(main) and not Operation.objects.exists()

    silence("other", seconds=3600)
    assert consider_failover(main) == "" and Operation.objects.exists()


def test_it_asks_once_an_outage(main):
    cancel_operation(SYSTEM, asked_for(main).pk)
    consider_failover(main)
    assert Operation.objects.count() == 1

    Operation.objects.update(created_at=timezone.now() - timedelta(hours=1))
    asked_for(main)
    assert Operation.objects.count() == 2


@pytest.mark.parametrize(("confirmed", "state"), [(False, "cancelled"), (True, "running")])
def test_it_is_withdrawn_when_the_ironic_answers_before_anyone_confirmed(main, records, confirmed, state):
    failover = asked_for(main, until="fence")
    progress.wait_for_person(failover.pk, "fence", "Confirm.")
    if confirmed:
        confirm_operation(records.operator("olga", "ams"), failover.pk)
    withdraw_failover(fresh(main))

    assert (fresh(failover).state, fresh(failover).ending) == (state, "")


@pytest.mark.parametrize(
    ("fencing", "step", "withdrawn"),
    [
        ("passive", None, True),
        ("webhook", "check_standby", True),
        ("manual", "fence", True),
        ("webhook", "fence", False),
        ("passive", "interrupt", False),
    ],
)
def test_it_is_withdrawn_as_long_as_nothing_can_have_been_fenced(main, fencing, step, withdrawn):
    Ironic.objects.update(fencing=fencing)
    failover = asked_for(main, until=step)
    withdraw_failover(fresh(main))

    assert ("cancelled" in (fresh(failover).state, fresh(failover).ending)) == withdrawn


def test_a_failover_that_a_person_asked_for_is_never_withdrawn(main, records):
    silence("main")
    failover = records.request_of("failover", main, records.operator("olga", "ams"))
    withdraw_failover(fresh(main))

    assert fresh(failover).state == "queued"
