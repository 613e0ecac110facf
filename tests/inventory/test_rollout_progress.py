"""What a rollout's activities do to the rows, called by hand."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.base.errors import OperationFailed
from inventory.models import Batch, Event, Grant, Host, Rollout, RolloutHost, Wave
from inventory.policy.access import SYSTEM
from inventory.policy.rollouts import gates
from inventory.services.operations.cancel import cancel_operation
from inventory.services.rollouts import endings, progress, running_waves
from inventory.services.rollouts import rollout_requests as requests
from inventory.services.rollouts.host_stages import NodeWork
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.by_hand import dispatch, fail, fresh, open_operation, open_operations, succeed
from tests.support.rollouts import closed_window


@pytest.fixture
def start(records):
    """Give a function that queues a rolling reboot. The first letter of a host's name is its rack."""
    ironic = records.ironic("main", poll_seconds=600)

    def start(*names, actor=SYSTEM, **options):
        hosts = [records.host(name, state="provisioned", ironic=ironic, failure_domain=name[0]) for name in names]
        Host.objects.update(power="on")
        request = {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(host.pk) for host in hosts]}
        return requests.request_rollout(actor, request | {"canary": 0} | options)

    return start


def advance(rollout, number=1):
    return running_waves.advance(str(rollout.pk), number, None, {})


def run(rollout, number=1):
    """Make a pass, and return what the workflow is to do next. These hosts have no Nodes to drain."""
    found = advance(rollout, number)
    dispatch()
    return found.next


def begin(rollout):
    wave = progress.begin_wave(str(rollout.pk))
    run(rollout, wave.number)
    return wave.number


def pass_gate(rollout, number):
    assert run(rollout, number) == progress.Next("Every host of the wave has ended.")
    wave, _ = progress.reach_gate(str(rollout.pk), number)
    assert progress.record_gate(wave, gates.check_wave(wave), patient=False).wait_seconds is None
    return progress.finish_wave(str(rollout.pk), number)


def standing(rollout):
    return fresh(rollout).state, fresh(rollout).waits_for


def hosts(rollout):
    return {row.subject_name: f"{row.state} {row.stage}" for row in rollout.hosts.all()}


def age(model, **delta):
    model.objects.exclude(stage_since=None).update(stage_since=timezone.now() - timedelta(**delta))


def test_grants_are_checked_at_each_wave(start, records):
    rollout = start("a1", "b1", actor=records.operator("olga", "ams"))
    begin(rollout)
    succeed("a1")
    pass_gate(rollout, 1)
    Grant.objects.update(role="viewer")

    assert begin(rollout) == 2
    assert standing(rollout) == ("waiting", "forbidden") and "olga" in fresh(rollout).note
    assert (open_operations(), hosts(rollout)["b1"]) == ({}, "queued pending")

    Grant.objects.update(role="operator")
    requests.resume_rollout(SYSTEM, rollout.pk)
    run(rollout, 2)
    assert open_operation("b1").actor == "olga"


def test_a_host_that_is_drained_when_the_window_closes_is_put_back_until_it_opens(start):
    rollout = start("a1")
    progress.begin_wave(str(rollout.pk))
    advance(rollout)
    RolloutHost.objects.update(cordoned=True)
    Rollout.objects.update(window=closed_window())
    dispatch()

    found = advance(rollout)
    assert ([work for _, work in found.work], found.next) == ([NodeWork.UNCORDON], None)
    RolloutHost.objects.update(cordoned=False)
    assert 5.9 * 3600 < advance(rollout).next.wait_seconds <= 6 * 3600
    assert (standing(rollout), hosts(rollout)) == (("running", "window"), {"a1": "queued pending"})

    Rollout.objects.update(window={})
    run(rollout)
    assert (list(open_operations()), Batch.objects.count(), standing(rollout)) == (["a1"], 1, ("running", ""))


def test_rule_7_a_host_that_does_not_come_back_pauses_the_rollout_and_has_its_time_again_on_a_resume(start):
    rollout = start("a1", "a2")
    begin(rollout)
    succeed("a1")
    Host.objects.filter(name="a1").update(power="off")
    assert run(rollout) is None
    assert (standing(rollout), open_operations()) == (("running", "gate"), {})

    age(RolloutHost, minutes=2)
    assert "a1 is off" in run(rollout).detail
    assert standing(rollout) == ("waiting", "gate_failed")

    requests.resume_rollout(SYSTEM, rollout.pk)
    assert run(rollout) is None and hosts(rollout)["a1"] == "running returning"
    requests.skip_host(SYSTEM, rollout.pk, {"host": "a1"})
    run(rollout)
    assert hosts(rollout) == {"a1": "skipped done", "a2": "running operating"}


def test_rule_7_a_wave_in_which_no_host_can_start_pauses_with_the_cause(start):
    rollout = start("a1", "b1")
    Host.objects.filter(name="b1").update(power="off")
    begin(rollout)
    assert standing(rollout) == ("running", "availability")

    age(Wave, hours=7)
    assert "No host could start for 6 hours" in run(rollout).detail and "b1 is off" in fresh(rollout).note
    requests.resume_rollout(SYSTEM, rollout.pk)
    assert run(rollout) is None and standing(rollout) == ("running", "availability")


@pytest.mark.parametrize(("result", "patient"), [("waiting", False), ("failed", True)])
def test_rule_7_a_gate_is_checked_again_only_until_its_deadline(start, result, patient):
    rollout = start("a1")
    begin(rollout)
    succeed("a1")
    run(rollout)
    wave, _ = progress.reach_gate(str(rollout.pk), 1)
    checks = [{"name": "http", "result": result, "detail": "No answer."}]

    assert progress.record_gate(wave, checks, patient) is None and standing(rollout) == ("running", "gate")
    age(Wave, hours=1)
    assert "No answer." in progress.record_gate(wave, checks, patient).detail
    assert (standing(rollout), fresh(wave).gate) == (("waiting", "gate_failed"), checks)


def test_a_retry_in_an_earlier_wave_waits_for_the_hosts_that_are_down_and_then_goes_first(start):
    rollout = start("a1", "b1", "b2", max_failures=1, approve="each_wave")
    begin(rollout)
    fail("a1")
    pass_gate(rollout, 1)
    requests.confirm_rollout(SYSTEM, rollout.pk)
    progress.finish_wave(str(rollout.pk), 1)
    begin(rollout)

    requests.retry_failed(SYSTEM, rollout.pk)
    assert run(rollout, 2) is None
    succeed("b1")
    assert run(rollout, 2).leaves_wave and open_operations() == {}

    assert (begin(rollout), list(open_operations())) == (1, ["a1"])
    succeed("a1")
    assert "Confirm" in pass_gate(rollout, 1).detail
    requests.confirm_rollout(SYSTEM, rollout.pk)
    progress.finish_wave(str(rollout.pk), 1)
    assert (begin(rollout), list(open_operations())) == (2, ["b2"])
    succeed("b2")
    assert pass_gate(rollout, 2).wait_seconds is None
    assert progress.begin_wave(str(rollout.pk)) is None
    assert endings.end_rollout(str(rollout.pk)).state == "succeeded"


def test_a_retry_at_the_last_moment_keeps_the_rollout_open(start):
    rollout = start("a1", max_failures=1)
    begin(rollout)
    fail("a1")
    pass_gate(rollout, 1)
    assert progress.begin_wave(str(rollout.pk)) is None

    requests.retry_failed(SYSTEM, rollout.pk)

    assert endings.end_rollout(str(rollout.pk)).is_open
    assert (begin(rollout), list(open_operations())) == (1, ["a1"])


def test_an_operation_that_someone_cancels_counts_as_a_failure(start):
    rollout = start("a1", "a2")
    progress.begin_wave(str(rollout.pk))
    advance(rollout)
    feed_batches()
    cancel_operation(SYSTEM, open_operation("a1").pk)
    dispatch()

    run(rollout)

    assert (standing(rollout), hosts(rollout)["a1"]) == (("waiting", "too_many_failures"), "failed done")


def test_a_host_whose_drain_fails_is_not_touched_and_keeps_its_place_until_it_is_uncordoned(start):
    rollout = start("a1", "a2", max_failures=1)
    progress.begin_wave(str(rollout.pk))
    rollout.hosts.filter(subject_name="a1").update(cordoned=True)
    ((row, work),) = advance(rollout).work

    running_waves.record_node_failure(row, work, OperationFailed("Too slow.", code="drain_failed"))
    assert advance(rollout).work == [(row, NodeWork.UNCORDON)]
    assert hosts(rollout) == {"a1": "failed draining", "a2": "queued pending"}

    RolloutHost.objects.update(cordoned=False)
    run(rollout)
    assert (hosts(rollout)["a1"], list(open_operations())) == ("failed done", ["a2"])


def test_a_node_that_stays_cordoned_pauses_the_rollout_and_its_host_is_not_failed(start):
    rollout = start("a1", "a2")
    begin(rollout)
    RolloutHost.objects.filter(subject_name="a1").update(cordoned=True)
    succeed("a1")
    ((row, work),) = advance(rollout).work

    RolloutHost.objects.update(cordoned=False)
    running_waves.record_node_failure(row, work, OperationFailed("Run kubectl uncordon.", code="left_cordoned"))

    assert run(rollout).detail == "Run kubectl uncordon."
    assert hosts(rollout) == {"a1": "succeeded done", "a2": "queued pending"}


def test_a_pass_in_which_nothing_moved_writes_nothing_and_has_no_query_for_a_host(start):
    rollout = start(*(f"a{number}" for number in range(8)), max_unavailable=8)
    begin(rollout)
    run(rollout)
    events = Event.objects.count()

    with CaptureQueriesContext(connection) as queries:
        assert running_waves.advance(str(rollout.pk), 1, 0, {}).next is None

    assert len(open_operations()) == 8 and Event.objects.count() == events
    assert [each["sql"] for each in queries if each["sql"].startswith(("UPDATE", "INSERT", "NOTIFY"))] == []
    assert len(queries) < 18


@pytest.mark.parametrize(("by_a_person", "waits_for"), [(False, "approval"), (True, "")])
def test_a_canary_that_was_left_alone_proves_nothing_so_a_person_decides(start, by_a_person, waits_for):
    rollout = start("a1", "b1", "b2", canary=1, max_unavailable=2)
    if by_a_person:
        requests.skip_host(SYSTEM, rollout.pk, {"host": "a1"})
    else:
        rollout.hosts.filter(subject_name="a1").update(host=None)
    begin(rollout)
    pass_gate(rollout, 1)

    assert fresh(rollout).waits_for == waits_for
    if waits_for:
        assert "No host of the canary was operated on" in fresh(rollout).note
        requests.confirm_rollout(SYSTEM, rollout.pk)
        progress.finish_wave(str(rollout.pk), 1)
    assert (begin(rollout), sorted(open_operations())) == (2, ["b1", "b2"])


def test_rule_7_the_hours_in_which_no_host_can_start_add_up_over_short_windows(start, monkeypatch):
    rollout = start("a1", "b1", window={"start": "01:00", "end": "05:00", "time_zone": "UTC"})
    Host.objects.filter(name="b1").update(power="off")
    progress.begin_wave(str(rollout.pk))

    def standing_at(day, hour):
        monkeypatch.setattr(timezone, "now", lambda: datetime(2020, 1, day, hour, tzinfo=UTC))
        advance(rollout)
        return standing(rollout)

    assert standing_at(1, 1) == ("running", "availability")
    assert standing_at(1, 5) == ("running", "window")
    assert standing_at(2, 2) == ("running", "availability")
    assert standing_at(2, 4) == ("waiting", "availability")
