"""Old operations go only when asked, and what a decision reads stays."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from inventory.models import Batch, DiscoveryRule, Intake, Operation, Rollout, Step, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.operations import retention
from inventory.services.operations.totals import ended_totals
from tests.support.builders import managed


def days_ago(days):
    return timezone.now() - timedelta(days=days)


def ended(host, days, state="succeeded", kind="reboot", **fields):
    fields = {"subject_id": str(host.pk), "host": host, "site": host.site} | fields
    times = dict.fromkeys(("created_at", "started_at", "expires_at"), days_ago(days))
    finished_at = times["started_at"] + timedelta(seconds=7.5)
    operation = Operation.objects.create(kind=kind, state=state, finished_at=finished_at, **times, **fields)
    operation.steps.create(position=0, name="prepare")
    return operation


def batch(began, finished, **fields):
    times = {"created_at": days_ago(began), "finished_at": days_ago(finished)}
    return Batch.objects.create(kind="reboot", concurrency=1, site_ids=[], state="failed", **times, **fields)


def left_after_a_pass():
    position = retention.Position()
    while position := retention.drop_old_operations(position):
        pass
    return set(Operation.objects.all())


@pytest.fixture(autouse=True)
def thirty_days(settings, monkeypatch):
    settings.OPERATION_RETENTION_DAYS = 30
    monkeypatch.setattr(retention, "PAGE_SIZE", 2)


@pytest.fixture
def host(records):
    return records.host()


def test_nothing_goes_unless_it_is_asked_for(host, settings):
    settings.OPERATION_RETENTION_DAYS, settings.AUDIT_RETENTION_DAYS = 0, 1
    operations, old = {ended(host, 900), ended(host, 800)}, batch(900, 900)

    assert (left_after_a_pass(), Batch.objects.get()) == (operations, old)


def test_an_old_operation_goes_with_its_steps_once_the_same_work_has_succeeded_since(host):
    for days, state in [(90, "succeeded"), (80, "failed"), (70, "cancelled"), (31, "succeeded")]:
        ended(host, days, state)
    Operation.objects.filter(created_at__lt=days_ago(50)).update(created_at=days_ago(90))
    recent = {ended(host, 29, "failed"), ended(host, 1)}

    assert left_after_a_pass() == recent
    assert Step.objects.count() == 2


def test_the_last_success_of_each_work_stays_with_all_that_came_after_it(records, host):
    one, other = records.ironic("one"), records.ironic("other")
    ended(host, 99)
    ended(host, 98, kind="migrate", target=other)
    kept = {
        ended(host, 95, "failed", kind="migrate", target=one),
        ended(host, 94, kind="provision"),
        ended(host, 93),
        ended(host, 92, "failed"),
        ended(host, 91, kind="migrate", target=other),
        ended(records.host("another"), 100),
    }

    assert left_after_a_pass() == kept


def test_a_forgotten_hosts_operations_all_go(host):
    ended(host, 90, "failed", kind="provision", secret_params_sealed="sealed")
    ended(host, 90, kind="configure", params={"firmware": []})
    recent = ended(host, 2, kind="forget")
    host.delete()

    assert left_after_a_pass() == {recent}


def test_what_was_flashed_stays_known(host):
    kept = {ended(host, 90, kind="configure", params={"firmware": []}), ended(host, 1, kind="configure")}

    assert left_after_a_pass() == kept


def test_a_batch_goes_whole_and_not_before_its_end_is_old(records, host):
    old, later = batch(90, 80), batch(60, 20)
    old.items.create(operation=ended(host, 85))
    in_later = ended(host, 61)
    later.items.create(operation=in_later)
    # A retry of the later batch has to see this one.
    since_later = ended(host, 50)
    latest = ended(host, 1)

    assert (left_after_a_pass(), Batch.objects.get()) == ({in_later, since_later, latest}, later)


def test_a_batch_never_outlives_its_retry(db):
    retry = batch(80, 70)
    batch(90, 85, retry=retry)

    retention.drop_old_operations(retention.Position())

    assert Batch.objects.get() == retry


def test_an_open_rollout_still_learns_what_happened_to_its_hosts_since_it_began(host):
    Rollout.objects.create(kind="reboot", state="succeeded", created_at=days_ago(99), finished_at=days_ago(98))
    paused = Rollout.objects.create(kind="rebuild", state="waiting", created_at=days_ago(60))
    ended(host, 70, kind="provision")
    kept = {ended(host, 50, kind="provision"), ended(host, 40, kind="provision")}

    assert (left_after_a_pass(), Rollout.objects.get()) == (kept, paused)


def test_a_failover_keeps_its_batch_and_its_moves_for_as_long_as_it_stays(records, host):
    ironic = records.ironic("one")
    of_ironic = {"kind": "failover", "subject_type": "ironic", "subject_id": "one", "ironic": ironic}
    failover, move, later_move = (
        ended(host, 90, **of_ironic),
        ended(host, 89, kind="rehome"),
        ended(host, 50, kind="rehome"),
    )
    batch(90, 88, parent=failover).items.create(operation=move)
    assert left_after_a_pass() == {failover, move, later_move}

    later = ended(host, 51, **of_ironic)
    left_after_a_pass()

    assert (left_after_a_pass(), Batch.objects.count()) == ({later, later_move}, 0)


def test_a_discovery_rule_and_a_drills_copy_keep_what_they_refer_to(records, host):
    other, ironic = records.host("other"), records.ironic("one")
    kept = {ended(host, 90), ended(host, 1), drill := ended(other, 90), ended(other, 1)}
    Intake.objects.create(host=host, rule=DiscoveryRule.objects.create(name="all", site=host.site))
    Tombstone.objects.create(ironic=ironic, node_uuid=other.pk, host_id=other.pk, epoch=0, drill=drill)

    assert left_after_a_pass() == kept


def test_the_totals_do_not_fall_for_anyone(records, host):
    for each in (host, records.host("far", site="fra")):
        for days, state in [(90, "succeeded"), (80, "failed"), (70, "succeeded"), (1, "succeeded")]:
            ended(each, days, state)
    Operation.objects.filter(state="failed").update(started_at=None, finished_at=F("created_at"))
    readers = (SYSTEM, records.operator("olga", "ams"))
    before = [ended_totals(reader) for reader in readers]

    assert len(left_after_a_pass()) == 2
    assert [ended_totals(reader) for reader in readers] == before
    totals = before[1]["reboot", "succeeded"]
    assert [totals[name] for name in ("ended", "le5", "le15", "microseconds")] == [3, 0, 3, 22_500_000]


def test_rule_1_a_baremetalhost_still_knows_that_its_request_must_not_be_repeated(records):
    host = managed.owned_host(management := managed.make_management(), "owned")
    cancelled = ended(host, 90, "cancelled")
    management.resources.update(intents={"power": {"operation": str(cancelled.pk)}, "raid": {"operation": None}})
    ended(host, 80)
    later = ended(host, 70)

    assert left_after_a_pass() == {cancelled, later}


def test_a_drill_goes_with_its_tombstones_once_they_have_been_cleared_for_a_week(records, host):
    ironic = records.ironic("one")
    _, recent = drills = ended(host, 90), ended(host, 80)
    for epoch, (drill, days) in enumerate(zip(drills, (8, 6), strict=True)):
        ironic.tombstones.create(
            node_uuid=host.pk, host_id=host.pk, epoch=epoch, drill=drill, cleared_at=days_ago(days)
        )
    latest = ended(host, 1)

    assert (left_after_a_pass(), Tombstone.objects.get().drill) == ({recent, latest}, recent)
