"""Planning a rollout, and what people ask of one, by the rows alone."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.models import Event, Host, Operation, Rollout, RolloutHost, Wave
from inventory.policy.access import SYSTEM
from inventory.policy.rollouts.estimate import estimated_end, time_left
from inventory.services import images
from inventory.services.backup import restores
from inventory.services.hosts.deployments import store_deployment
from inventory.services.rollouts import rollout_requests as requests
from inventory.services.rollouts.planning import plan_rollout
from inventory.services.rollouts.rollout_rows import announce
from inventory.services.webhooks.payloads import OF_INTEREST, notice_of
from tests.support.builders import clustered

REBOOT = {"kind": "power", "params": {"action": "reboot"}}
REBUILD = {"kind": "rebuild", "params": {"image": "os"}}
ALL = {"selector": "state=provisioned"}
MONDAY_NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


@pytest.fixture
def hosts(records):
    """Two running hosts in each of two racks of ams."""
    made = clustered.free_hosts(records, racks=2)
    Host.objects.update(state="provisioned", power="on")
    return made


def started(what=REBOOT, **options):
    rollout = requests.request_rollout(SYSTEM, what | ALL | options)
    return changed(rollout, state="running", started_at=timezone.now())


def changed(rollout, **fields):
    Rollout.objects.filter(pk=rollout.pk).update(**fields)
    return Rollout.objects.get(pk=rollout.pk)


def move(host, **fields):
    RolloutHost.objects.filter(host=host).update(**fields)


def waves_of(request):
    return [(wave.name, [host.name for host in wave.hosts]) for wave in plan_rollout(SYSTEM, request).waves]


def refusals_of(request):
    return {host.name: error.code for host, error in plan_rollout(SYSTEM, request).refused}


def refused(call, *arguments):
    with pytest.raises(Conflict) as raised:
        call(SYSTEM, *arguments)
    return raised.value.code


def test_the_canary_goes_first_and_then_one_failure_domain_or_site_at_a_time(records, hosts):
    records.host("loose", state="provisioned", ironic=hosts[0].ironic)
    records.host("far", state="provisioned", site="fra", failure_domain="rack-1", ironic=records.ironic("f", "fra"))

    assert waves_of(REBOOT | ALL) == [
        ("Canary", ["ams-r1-0"]),
        ("ams/rack-1", ["ams-r1-1"]),
        ("ams/rack-2", ["ams-r2-0", "ams-r2-1"]),
        ("ams, no failure domain", ["loose"]),
        ("fra/rack-1", ["far"]),
    ]
    assert [name for name, _ in waves_of(REBOOT | ALL | {"by": "site", "canary": 0})] == ["ams", "fra"]
    assert waves_of(REBOOT | {"hosts": ["loose", "far"], "canary": 5}) == [("Canary", ["loose", "far"])]


def test_a_cluster_goes_by_single_control_plane_machines_and_then_workers_and_none_is_refused_for_quorum(records):
    clustered.free_hosts(records)
    made = clustered.as_running(clustered.cluster(workers=3))

    waves = plan_rollout(SYSTEM, REBOOT | {"cluster": "k", "canary": 2, "by": "site"}).waves

    assert [(wave.canary, [host.role for host in wave.hosts]) for wave in waves] == [
        (True, ["control_plane"]),
        (False, ["control_plane"]),
        (False, ["control_plane"]),
        (False, ["worker"] * 3),
    ]
    assert plan_rollout(SYSTEM, REBOOT | ALL).waves[0].hosts[0].role == "worker"
    protected = {host.name: "protected" for host in clustered.hosts_of(made, "control_plane")}
    assert refusals_of(REBUILD | {"cluster": "k"}) == protected


def test_rule_9_the_real_run_stores_what_the_dry_run_showed_and_the_dry_run_stores_nothing(hosts):
    Host.objects.filter(pk=hosts[0].pk).update(protected=True)
    events, shown = Event.objects.count(), waves_of(REBUILD | ALL)
    assert refusals_of(REBUILD | ALL) == {"ams-r1-0": "protected"}
    with pytest.raises(InvalidInput, match="starts nothing"):
        requests.request_rollout(SYSTEM, REBUILD | ALL | {"dry_run": True})
    assert (Rollout.objects.count(), Event.objects.count()) == (0, events)

    rollout = requests.request_rollout(SYSTEM, REBUILD | ALL)

    assert [(wave.name, [str(row) for row in wave.hosts.order_by("pk")]) for wave in rollout.waves.all()] == shown
    assert list(rollout.hosts.filter(wave=None).values_list("state", "error_code")) == [("skipped", "protected")]
    assert (rollout.state, rollout.counts["queued"], Operation.objects.count()) == ("queued", 3, 0)


def test_a_rollout_that_every_host_refuses_is_refused_with_the_cause(hosts):
    Host.objects.update(protected=True)

    assert refused(requests.request_rollout, REBUILD | ALL) == "protected"


def test_rule_10_a_deployment_or_a_move_that_would_fail_is_refused_at_the_start(records, hosts):
    store_deployment(hosts[1], {"config_drive": {"network_data": {"links": [{}]}}})
    Host.objects.filter(pk=hosts[1].pk).update(state="failed")
    Host.objects.filter(pk=hosts[2].pk).update(ironic=records.ironic("ams-2"))
    site = {"selector": "site=ams"}

    assert refusals_of(REBUILD | site) == {"ams-r1-1": "preflight_failed"}
    assert refusals_of(site | {"kind": "rebuild", "params": {"image": "os", "skip_checks": True}}) == {}
    assert refusals_of(site | {"kind": "migrate", "params": {"target": "ams-2"}}) == {"ams-r2-0": "invalid"}


@pytest.mark.parametrize(
    "what",
    [
        REBOOT,
        REBUILD,
        {"kind": "migrate", "params": {"target": "fra-1"}},
        {"kind": "configure", "params": {"parts": []}},
        {"kind": "rotate_bmc_password"},
    ],
    ids=lambda what: what["kind"],
)
def test_more_hosts_and_waves_cost_no_more_queries(records, hosts, what):
    records.ironic("fra-1", "fra")

    def queries(selector):
        with CaptureQueriesContext(connection) as captured:
            requests.request_rollout(SYSTEM, what | {"selector": selector})
        return len(captured)

    assert queries("site=ams") == queries(f"name={hosts[0].name}")


def test_a_repeated_key_gives_the_first_rollout_though_its_selector_matches_other_hosts_now(hosts):
    first = requests.request_rollout(SYSTEM, REBOOT | ALL, key="k")
    Host.objects.update(state="available")

    assert requests.request_rollout(SYSTEM, REBOOT | ALL, key="k") == first
    with pytest.raises(Conflict, match="another request"):
        requests.request_rollout(SYSTEM, REBOOT | ALL | {"canary": 2}, key="k")


def test_an_operator_needs_the_role_in_every_site_and_an_http_check_needs_an_admin(records, hosts):
    ada = records.operator("ada", "ams")
    with pytest.raises(Forbidden, match="admin"):
        plan_rollout(ada, REBOOT | ALL | {"http_check": {"url": "http://127.0.0.1:1/"}})
    records.host("far", state="provisioned", site="fra", ironic=records.ironic("fra-1", "fra"))

    own, _ = requests.request_rollout(ada, REBOOT | ALL), started()

    assert (own.hosts.count(), list(requests.visible_rollouts(ada))) == (4, [own])


def test_each_request_that_changes_something_raises_the_revision_once(hosts):
    rollout = started()
    calls = [requests.pause_rollout, requests.resume_rollout, requests.cancel_rollout]

    after = [call(SYSTEM, rollout.pk) for call in calls for _ in range(2)]

    assert [(each.revision, each.state, each.ending) for each in after[1::2]] == [
        (1, "waiting", ""),
        (2, "running", ""),
        (3, "running", "cancelled"),
    ]
    assert refused(requests.resume_rollout, rollout.pk) == refused(requests.retry_failed, rollout.pk) == "rollout_ended"
    assert refused(requests.pause_rollout, changed(rollout, state="cancelled").pk) == "rollout_ended"


def test_only_a_confirmation_passes_an_approval_and_it_passes_nothing_else(hosts):
    rollout = changed(started(approve=True), state="waiting", waits_for="gate_failed")
    assert refused(requests.confirm_rollout, rollout.pk) == "wrong_state"
    Wave.objects.filter(number=1).update(stage="approval")
    changed(rollout, waits_for="approval")

    requests.pause_rollout(SYSTEM, rollout.pk)
    assert refused(requests.resume_rollout, rollout.pk) == "wrong_state"
    assert requests.confirm_rollout(SYSTEM, rollout.pk).state == "running"

    assert [wave.approved_by for wave in rollout.waves.all()] == [SYSTEM.name, "", ""]
    assert refused(requests.confirm_rollout, rollout.pk) == "wrong_state"


@pytest.mark.parametrize(("cause", "accepted"), [("too_many_failures", 1), ("paused", 0)])
def test_a_resume_accepts_failures_only_if_they_paused_it(hosts, cause, accepted):
    rollout = changed(started(), state="waiting", waits_for=cause)
    move(hosts[1], state="failed", stage="done")

    assert requests.resume_rollout(SYSTEM, rollout.pk).accepted_failures == accepted


def test_a_host_is_skipped_unless_its_operation_is_open_or_its_wave_has_passed(records, hosts):
    rollout = changed(started(), state="waiting", waits_for="gate_failed")
    move(hosts[0], state="succeeded", stage="done")
    Wave.objects.filter(number=1).update(stage="done")
    move(hosts[1], state="running", stage="operating", operation=records.request("power", hosts[1], action="reboot"))
    move(hosts[2], state="succeeded", stage="done")

    assert refused(requests.skip_host, rollout.pk, {"host": hosts[0].name}) == "wrong_state"
    assert refused(requests.skip_host, rollout.pk, {"host": hosts[1].name}) == "operation_open"
    with pytest.raises(InvalidInput, match="not in the rollout"):
        requests.skip_host(SYSTEM, rollout.pk, {"host": records.host("other").name})
    for host in hosts[2:]:
        rollout = requests.skip_host(SYSTEM, rollout.pk, {"host": str(host.pk)})

    assert (rollout.state, rollout.counts["skipped"]) == ("waiting", 2)
    assert "when it was succeeded" in rollout.hosts.get(host=hosts[2]).error_detail


def test_a_retry_queues_only_the_failed_hosts_and_opens_a_failed_rollout_again(hosts):
    rollout = started()
    assert refused(requests.retry_failed, rollout.pk) == "wrong_state"
    RolloutHost.objects.update(state="succeeded", stage="done")
    move(hosts[1], state="failed", error_code="timeout")
    changed(rollout, state="failed", ending="failed", finished_at=timezone.now(), accepted_failures=1)

    rollout = requests.retry_failed(SYSTEM, rollout.pk)

    assert (rollout.state, rollout.ending, rollout.finished_at, rollout.accepted_failures) == ("queued", "", None, 0)
    again = rollout.hosts.exclude(state="succeeded").values_list("host", "state", "stage", "error_code")
    assert list(again) == [(hosts[1].pk, "queued", "pending", "")]


def test_rule_1_a_restore_stops_a_rollout_for_good_and_frees_its_places(hosts):
    rollout = started(REBUILD)
    move(hosts[0], state="running", stage="draining", cordoned=True, drain={"node": "n1"})

    restores.begin_restore(timezone.now())

    rollout.refresh_from_db()
    assert (rollout.state, rollout.counts["failed"]) == ("failed", 4)
    assert set(rollout.hosts.values_list("stage", "error_code")) == {("done", "restored")}
    assert rollout.hosts.get(cordoned=True).host == hosts[0]
    assert rollout.note.endswith("kubectl uncordon n1")
    assert refused(requests.retry_failed, rollout.pk) == refused(requests.resume_rollout, rollout.pk) == "rollout_ended"


def test_a_rollout_follows_its_renamed_image_keeps_it_from_deletion_and_pauses_when_it_changes(hosts):
    rollout = started(REBUILD)

    images.edit_image(SYSTEM, "os", {"name": "debian"})
    rollout.refresh_from_db()
    assert (rollout.params["image"], rollout.state) == ("debian", "running")
    assert refused(images.delete_image, "debian") == "in_use"

    images.edit_image(SYSTEM, "debian", {"checksum": "b" * 64})
    rollout.refresh_from_db()
    assert (rollout.state, rollout.revision) == ("waiting", 1) and "changed its image" in rollout.note


def test_whoever_is_to_approve_a_canary_is_told_once_that_its_image_has_changed(hosts):
    rollout = changed(started(REBUILD), state="waiting", waits_for="approval", note="Confirm it.")

    for digit in "bc":
        images.edit_image(SYSTEM, "os", {"checksum": digit * 64})

    rollout.refresh_from_db()
    assert rollout.waits_for == "approval" and rollout.note.startswith("Confirm it. ")
    assert rollout.note.count("changed its image") == 1


def test_webhooks_are_told_once_of_each_brake_and_of_a_failure_but_not_of_a_persons_pause(records, hosts):
    rollout, ada = started(), records.operator("ada", "ams")
    requests.pause_rollout(ada, rollout.pk)
    for cause in ("gate_failed", "approval", "too_many_failures"):
        announce(SYSTEM, "updated", changed(rollout, state="running", waits_for=""))
        for verb in ("paused", "updated"):
            announce(SYSTEM, verb, changed(rollout, state="waiting", waits_for=cause, note=cause))
    announce(SYSTEM, "failed", changed(rollout, state="failed", note=""))

    down, events = set(), Event.objects.filter(OF_INTEREST, object="rollout").order_by("pk")
    assert [notice.summary for event in events if (notice := notice_of(event, down))] == [
        "A rollout of power has paused. gate_failed",
        "A rollout of power has paused. too_many_failures",
        "A rollout of power has failed on 0 of 4 hosts.",
    ]
    assert not down


def test_the_estimate_follows_the_hosts_so_far_the_soaks_and_the_window(hosts):
    rollout = started(max_unavailable=2, soak_seconds=600)
    assert estimated_end(rollout, rollout.shown_waves, MONDAY_NOON) is None
    move(hosts[0], state="succeeded", started_at=MONDAY_NOON - timedelta(minutes=30), returned_at=MONDAY_NOON)
    Wave.objects.filter(number=1).update(stage="soak", soak_until=MONDAY_NOON + timedelta(minutes=5))

    rollout = changed(rollout, window={"start": "22:00", "end": "23:00", "time_zone": "UTC"})

    assert time_left(rollout, rollout.shown_waves, MONDAY_NOON) == timedelta(minutes=5 + 2 * (30 + 10))
    assert estimated_end(rollout, rollout.shown_waves, MONDAY_NOON) == datetime(2026, 6, 2, 22, 25, tzinfo=UTC)
