"""A failover or a recovery goes before routine work, and takes the requests for its hosts along."""

import pytest
from django.db import transaction

from inventory.base.errors import Conflict
from inventory.models import Host, Ironic
from inventory.policy.access import SYSTEM
from inventory.services.backup import restores
from inventory.services.batches import batch_requests
from inventory.services.failover import evacuation
from inventory.services.hosts import host_records
from inventory.services.operations import finish, progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.by_hand import dispatch, fresh, open_operation, open_operations, run_steps
from tests.support.builders.failovers import at_fence, finish_move, move_of, past_fence, switch_owner


@pytest.fixture
def main(records):
    standby = records.ironic("standby", max_operations=1)
    return records.ironic("main", status="down", standby=standby.name)


@pytest.fixture
def stranded(records, main):
    return {name: records.host(name, state="provisioned", ironic=main) for name in "abc"}


def test_rule_11_a_failover_has_slots_of_its_own_and_keeps_to_their_limit(records, main, stranded):
    for name in ("cleaning", "next"):
        records.request("clean", records.host(name, state="available", ironic=main.standby))

    failover = past_fence(at_fence(records, main))

    assert open_operations() == {"cleaning": "running", "next": "queued", "a": "running"}
    assert "free slot on standby" in fresh(failover).own_batch.note


def test_rule_11_a_recovery_has_slots_of_its_own(records):
    emptied = records.ironic("emptied", max_operations=1)
    lost = records.host("lost", state="provisioned", ironic=emptied)
    records.request("clean", records.host("cleaning", state="available", ironic=emptied))
    dispatch()

    evacuation.open_batch_of(records.request_of("recover", emptied), [str(lost.node_uuid)])
    dispatch()

    assert open_operations() == {"cleaning": "running", "lost": "running"}


def test_rule_11_a_failover_is_fed_before_an_older_batch(records, main, stranded):
    routine = records.host("routine", state="available", ironic=main.standby)
    batch_requests.request_batch(SYSTEM, {"kind": "clean", "hosts": [str(routine.pk)]})
    evacuation.open_batch_of(records.request_of("failover", main))

    feed_batches()

    assert open_operation("a").created_at < open_operation("routine").created_at


def test_a_failover_says_in_its_note_what_it_waits_for_and_only_while_it_waits(records, main):
    failover = records.request_of("failover", main)
    dispatch()
    run_steps(failover, until="check_standby")

    progress.describe_step(failover.pk, "check_standby", detail="standby is down.")
    assert fresh(failover).note == "standby is down."

    run_steps(failover, until="fence")
    assert fresh(failover).note == ""


def test_a_failovers_batch_names_the_move_that_waits_for_a_person(records, main):
    records.host("a", state="provisioned", ironic=main)
    failover = past_fence(at_fence(records, main))
    move = switch_owner("a")

    progress.wait_for_person(move.pk, "switch_owner", "The standby refused.")
    dispatch()

    assert fresh(failover).own_batch.note == "a: The standby refused."


@pytest.mark.parametrize("asked", ["at the fence", "after the fence"])
def test_rule_11_a_request_moves_its_host_to_the_front_and_then_runs_on_the_new_owner(records, main, stranded, asked):
    failover = at_fence(records, main)
    if asked == "at the fence":
        request = records.request("power", stranded["c"], action="reboot")
        past_fence(failover)
    else:
        past_fence(failover)
        request = records.request("power", stranded["c"], action="reboot")
        finish_move("a")
    assert (move_of("c").state, fresh(request).state) == ("running", "queued")
    assert "failover of main" in fresh(request).note

    finish_move("c")

    request, host = fresh(request), fresh(stranded["c"])
    assert (request.state, request.ironic, request.epoch) == ("running", main.standby, host.epoch)
    assert (host.operation, fresh(stranded["b"]).ironic) == (request, main)


@pytest.mark.parametrize("switched", [False, True])
def test_rule_3_one_request_is_accepted_while_the_hosts_own_move_is_open(records, main, stranded, switched):
    past_fence(at_fence(records, main))
    if switched:
        switch_owner("a")

    request = records.request("power", stranded["a"], action="reboot")
    with pytest.raises(Conflict, match=str(request.pk)):
        records.request("power", stranded["a"], action="reboot")
    dispatch()

    assert (fresh(request).state, fresh(stranded["a"]).operation) == ("queued", move_of("a"))
    run_steps(move_of("a") if switched else switch_owner("a"))
    dispatch()
    assert (fresh(request).state, fresh(request).ironic) == ("running", main.standby)


def test_rule_2_a_request_is_not_sent_to_an_ironic_that_awaits_its_fence(records, main, stranded):
    Ironic.objects.update(status="up")
    failover = at_fence(records, main)
    request = records.request("power", stranded["a"], action="off")
    dispatch()
    assert fresh(request).state == "queued"

    cancel_operation(SYSTEM, failover.pk)
    progress.end_operation(failover.pk)
    dispatch()

    assert (fresh(request).state, fresh(request).ironic) == ("running", main)


def test_rule_1_a_request_is_checked_again_once_its_host_has_moved(records, main, stranded):
    past_fence(at_fence(records, main))
    erase = records.request("deprovision", stranded["a"])
    migrate = records.request("migrate", stranded["b"], target="standby")
    host_records.edit_host(SYSTEM, stranded["a"].pk, {"protected": True})

    finish_move("a")
    finish_move("b")

    assert [(each.error_code, each.started_at) for each in map(fresh, (erase, migrate))] == [
        ("protected", None),
        ("wrong_state", None),
    ]


def test_rule_7_a_request_fails_with_the_cause_if_its_host_could_not_move(records, main, stranded):
    past_fence(at_fence(records, main))
    request = records.request("power", stranded["a"], action="reboot")

    progress.end_operation(move_of("a").pk, "ironic_refused", "The BMC refused.")
    dispatch()

    request, host = fresh(request), fresh(stranded["a"])
    assert (request.state, request.error_code, request.started_at) == ("failed", "not_moved", None)
    assert "The BMC refused." in request.error_detail
    assert (host.operation, host.error_code) == (None, "ironic_refused")


def test_rule_7_a_request_fails_if_the_failover_ends_at_its_fence(records, main, stranded):
    failover = at_fence(records, main)
    request = records.request("power", stranded["a"], action="reboot")

    progress.end_operation(failover.pk, "unconfirmed", "Nobody confirmed it in time.")
    dispatch()

    assert (fresh(request).error_code, "Nobody confirmed" in fresh(request).error_detail) == ("not_moved", True)


def test_cancelling_a_request_leaves_the_hosts_move_alone(records, main, stranded):
    past_fence(at_fence(records, main))

    cancel_operation(SYSTEM, records.request("power", stranded["a"], action="reboot").pk)

    assert fresh(stranded["a"]).operation == move_of("a")
    finish_move("a")
    assert fresh(stranded["a"]).operation is None


@pytest.mark.parametrize("by", ["forget", "restore"])
def test_what_closes_a_hosts_move_with_no_undo_closes_its_request_too(records, main, stranded, by):
    past_fence(at_fence(records, main))
    move, request = move_of("a"), records.request("power", stranded["a"], action="reboot")

    with transaction.atomic():
        records.request("forget", stranded["a"]) if by == "forget" else restores.begin_restore(move.created_at)

    assert (fresh(move).is_open, fresh(request).is_open) == (False, False)
    assert not Host.objects.exclude(operation=None).exists()


def test_during_a_recovery_only_the_requests_for_lost_nodes_wait(records):
    emptied = records.ironic("emptied", max_operations=1)
    first, lost, kept = (records.host(name, state="provisioned", ironic=emptied) for name in ("first", "lost", "kept"))
    recovery = records.request_of("recover", emptied)
    waits, goes = (records.request("power", host, action="on") for host in (lost, kept))

    evacuation.open_batch_of(recovery, [str(first.node_uuid), str(lost.node_uuid)])
    dispatch()

    assert (move_of("lost").state, fresh(waits).state, fresh(goes).state) == ("running", "queued", "running")
    run_steps(goes)
    finish_move("lost")
    assert fresh(waits).state == "running"


def test_a_request_follows_its_host_from_a_recovery_into_the_failover_that_replaces_it(records, main, stranded):
    records.request_of("recover", main)
    request = records.request("power", stranded["c"], action="on")

    past_fence(at_fence(records, main))
    finish_move("c")

    assert (fresh(request).state, fresh(request).ironic) == ("running", main.standby)


def test_rule_3_a_bug_in_closing_a_move_leaves_the_host_to_the_request_that_waits_for_it(
    records, main, stranded, monkeypatch
):
    past_fence(at_fence(records, main))
    reboot = records.request("power", stranded["a"], action="reboot")
    move = switch_owner("a")
    monkeypatch.setattr(finish, "settle_machine", lambda *_: 1 / 0)

    run_steps(move)

    assert (fresh(move).error_code, Host.objects.get(name="a").operation) == ("internal_error", reboot)
