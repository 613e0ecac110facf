"""When a rollout's hosts may start, and when they are back."""

from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import (
    Batch,
    Cluster,
    ClusterConnection,
    HealthRecord,
    Host,
    Ironic,
    Operation,
    Rollout,
    RolloutHost,
)
from inventory.policy.access import SYSTEM
from inventory.policy.rollouts import gates
from inventory.services.batches import batch_requests
from inventory.services.failover.evacuation import interrupt_operations
from inventory.services.rollouts.places import claim
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.by_hand import dispatch, fail, fresh, open_operation, open_operations, side_by_side, succeed
from tests.support.builders.clustered import as_running, cluster, free_hosts, hosts_of
from tests.support.builders.records import Records
from tests.support.builders.waves import at_stage, change, drain, keep_fresh, move, serving, wave_of

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
WARNING = {"kind": "bmc_health", "severity": "warning", "detail": "The BMC reports the health Warning."}


def closed_window():
    day = (timezone.now() + timedelta(days=3)).strftime("%a").lower()
    return {"start": "01:00", "end": "02:00", "time_zone": "UTC", "days": [day]}


def machines(records, control_plane=3, workers=0):
    """A running cluster, whose control plane is named a, b, c and whose workers are w, x, y."""
    free_hosts(records, each=1 + (workers > 0))
    made = as_running(cluster(control_plane=control_plane, workers=workers, boot_seconds=0))
    for role, names in (("control_plane", "abc"), ("worker", "wxy")):
        for host, name in zip(hosts_of(made, role), names, strict=False):
            change(host.name, name=name)
    keep_fresh()
    return hosts_of(made, "control_plane") + hosts_of(made, "worker")


def see_nodes(heard_at, *, not_ready="", read_at=None):
    made = Cluster.objects.get()
    made.kubeconfig = "known"
    made.save()
    link = {"heard_at": heard_at.isoformat(), "matched_by": "system_uuid", "problem": "Kubelet stopped"}
    links = {str(each.pk): link | {"name": each.name, "ready": each.name not in not_ready} for each in made.hosts.all()}
    seen = {"links": links, "status": "up", "last_seen": read_at or timezone.now() + timedelta(hours=1)}
    ClusterConnection.objects.update_or_create(cluster=made, defaults=seen)


def operate(wave, name, end=succeed):
    claim(wave.pk)
    drain(wave)
    end(name)
    move(wave, name, stage="done", state="succeeded" if end is succeed else "failed")
    return wave.hosts.get(subject_name=name)


def results(wave):
    return {check["name"]: check["result"] for check in gates.check_wave(wave)}


def test_a_host_keeps_its_place_until_it_is_back_and_only_drained_hosts_get_operations(records):
    wave = wave_of(serving(records, "abc"), max_unavailable=2)
    claim(wave.pk)
    move(wave, "b", stage="operating")
    dispatch()
    assert (at_stage(wave, "draining"), open_operations()) == ("a", {"b": "running"})
    assert wave.hosts.get(subject_name="b").operation == open_operation("b")

    succeed("b")
    move(wave, "b", stage="returning")
    claim(wave.pk)
    assert at_stage(wave, "pending") == "c"
    move(wave, "b", stage="done", state="succeeded")
    claim(wave.pk)
    assert at_stage(wave, "draining") == "ac"


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"power": "off"}, "z is off."),
        ({"power": None}, "z has no known power state."),
        ({"maintenance": True}, "z is in maintenance."),
        ({"state": "failed"}, "z is failed."),
        ({"node_state": "rescue"}, "z is in rescue."),
    ],
)
def test_a_host_of_another_wave_that_is_down_for_another_reason_counts_until_it_is_skipped(records, fields, why):
    wave = wave_of(serving(records, "az"))
    move(wave, "z", wave=wave.rollout.waves.create(number=2, name="later"))
    change("z", **fields)

    wait = claim(wave.pk)
    assert (wait.code, at_stage(wave, "draining")) == ("availability", "")
    assert why in wait.note
    wave.rollout.hosts.filter(subject_name="z").update(state="skipped")
    claim(wave.pk)
    assert at_stage(wave, "draining") == "a"


def test_a_host_that_is_down_already_goes_although_the_budget_is_spent(records, monkeypatch):
    monkeypatch.setattr("inventory.services.rollouts.places.CONSIDERED", 2)
    wave = wave_of(serving(records, "abcd"))
    change("d", power="off")

    claim(wave.pk)

    assert list(wave.hosts.filter(stage="draining").values_list("subject_name", "was_up")) == [("d", False)]


def test_rule_8_a_host_whose_ironic_is_stale_counts_as_down_and_does_not_go_for_free(records):
    silent = records.ironic("ams-2")
    wave = wave_of(serving(records, "ab"))
    change("b", ironic=silent, power="off")
    Ironic.objects.filter(pk=silent.pk).update(last_seen=LONG_AGO)

    assert claim(wave.pk).code == "availability"
    change("b", power="on")
    assert "b may be down, since its Ironic does not answer" in claim(wave.pk).note
    assert at_stage(wave, "pending") == "ab"


def test_hosts_that_are_off_by_design_neither_use_the_budget_nor_fail_the_gate(records):
    wave = wave_of(serving(records, "abc"), params={"action": "off"})
    change("c", state="available", power="off")

    for name in "abc":
        operate(wave, name)
        change(name, power="off")

    assert results(wave) == {"power": "not_checked", "health": "passed", "nodes": "not_checked"}


def test_a_kind_that_takes_nothing_down_ignores_hosts_that_are_down_and_keeps_the_pace(records):
    wave = wave_of(serving(records, "abc"), "rotate_bmc_password", {})
    change("c", power="off")

    claim(wave.pk)

    assert at_stage(wave, "draining") == "a"


def test_a_failed_host_counts_until_it_is_back(records):
    wave = wave_of(serving(records, "ab"))
    operate(wave, "a", fail)
    change("a", health_problems=[WARNING])

    assert "a is not healthy" in claim(wave.pk).note
    change("a", health_problems=[])
    claim(wave.pk)
    assert at_stage(wave, "draining") == "b"


def test_other_rollouts_count_in_the_same_failure_domain_and_never_share_a_host(records):
    a, b = serving(records, "ab", failure_domain="r1")
    first, same_rack, same_host = wave_of([a]), wave_of([b]), wave_of([a], max_unavailable=5)
    elsewhere = wave_of(serving(records, "c", failure_domain="r2"))

    notes = [claim(wave.pk).note for wave in (first, same_rack, same_host, elsewhere)]

    assert "a is draining in another rollout" in notes[1]
    assert "another rollout to finish with a" in notes[2]
    assert [at_stage(wave, "draining") for wave in (first, same_rack, same_host, elsewhere)] == ["a", "", "", "c"]


def test_simultaneous_claims_of_several_rollouts_take_one_place(transactional_db):
    waves = [wave_of([host]) for host in serving(Records(), "abcd", failure_domain="r1")]
    together = Barrier(4)

    def claim_one():
        return claim(waves[together.wait()].pk).code

    assert sorted(side_by_side(claim_one, 4)) == ["", "availability", "availability", "availability"]
    assert RolloutHost.objects.filter(stage="draining").count() == 1


def test_a_claim_makes_as_many_queries_for_a_large_wave_as_for_a_small_one(records):
    counts = []
    for prefix, size in (("s", 2), ("l", 12)):
        wave = wave_of(serving(records, [f"{prefix}{number}" for number in range(size)]))
        change(f"{prefix}{size - 1}", power="off")
        with CaptureQueriesContext(connection) as queries:
            claim(wave.pk)
        counts.append(len(queries))
        Rollout.objects.update(state="cancelled")
    assert counts[0] == counts[1]


def test_a_machine_of_the_same_cluster_counts_although_it_is_not_in_the_rollout(records):
    *_, w, _ = machines(records, workers=2)
    wave = wave_of([w])

    see_nodes(timezone.now(), not_ready="x")
    assert "x has a Node that is not Ready" in claim(wave.pk).note
    see_nodes(timezone.now(), read_at=LONG_AGO)
    assert "Nodes cannot be read" in claim(wave.pk).note
    see_nodes(timezone.now())
    claim(wave.pk)
    assert at_stage(wave, "draining") == "w"


def test_quorum_is_waited_for_at_the_claim_in_the_feed_and_at_admission(records):
    wave = wave_of(machines(records), max_unavailable=3)
    assert (claim(wave.pk).code, at_stage(wave, "draining")) == ("quorum", "a")

    change("c", power="off")
    drain(wave)
    assert not open_operations()
    assert "Waiting for quorum before a starts" in Batch.objects.get().note

    change("c", power="on")
    feed_batches()
    change("c", power="off")
    admit_queued()
    assert open_operations() == {"a": "queued"}
    assert "c is off." in open_operation("a").note

    change("c", power="on")
    dispatch()
    assert open_operations() == {"a": "running"}


def reboot_one_at_a_time(hosts, action="reboot"):
    asked = {"kind": "power", "hosts": [str(host.pk) for host in hosts], "params": {"action": action}}
    return batch_requests.request_batch(SYSTEM, asked | {"concurrency": 1})


def test_a_batch_that_goes_one_at_a_time_reboots_a_whole_control_plane(records):
    batch = reboot_one_at_a_time(machines(records))
    Cluster.objects.update(boot_seconds=3600)
    dispatch()
    for name in "abc":
        succeed(name)
        assert not open_operations()
        assert name == "c" or "may still be booting" in fresh(batch).note
        Operation.objects.update(finished_at=LONG_AGO)
        dispatch()

    assert fresh(batch).state == "succeeded"


@pytest.mark.parametrize(("size", "action", "codes"), [(3, "off", ["", "quorum", "quorum"]), (1, "reboot", ["quorum"])])
def test_rule_10_quorum_still_refuses_where_no_wait_can_help(records, size, action, codes):
    batch = reboot_one_at_a_time(machines(records, size), action)

    assert list(batch.items.order_by("pk").values_list("error_code", flat=True)) == codes


@pytest.mark.parametrize("hold", ["pause", "window"])
def test_a_pause_or_a_closed_window_holds_a_host_wherever_it_is_and_nothing_expires(records, hold):
    wave = wave_of(serving(records, "abc"), max_unavailable=3)
    claim(wave.pk)
    move(wave, "a", stage="operating")
    feed_batches()
    move(wave, "b", stage="operating")
    move(wave, "c", stage="pending", state="queued")

    Rollout.objects.update(**({"state": "waiting"} if hold == "pause" else {"window": closed_window()}))
    Operation.objects.update(expires_at=LONG_AGO)
    claim(wave.pk)
    dispatch()
    assert (open_operations(), at_stage(wave, "pending")) == ({"a": "queued"}, "c")

    Rollout.objects.update(state="running", window={})
    dispatch()
    assert open_operations() == {"a": "running", "b": "running"}


def test_the_batch_of_a_wave_never_expires_and_obeys_only_its_rollout(records):
    wave_of(serving(records, "a"))
    Batch.objects.update(progressed_at=LONG_AGO)
    dispatch()
    batch = Batch.objects.get(state="running")

    for verb in ("pause", "resume", "cancel", "retry"):
        with pytest.raises(Conflict) as refused:
            getattr(batch_requests, f"{verb}_batch")(SYSTEM, batch.pk)
        assert refused.value.code == "in_rollout"
    Rollout.objects.update(ending="cancelled")
    dispatch()
    assert fresh(batch).state == "cancelled"


def test_rule_10_a_host_that_would_be_refused_fails_before_it_is_drained(records):
    wave = wave_of(serving(records, "ab"), "rebuild", {"image": "os"})
    change("a", protected=True)

    claim(wave.pk)
    dispatch()

    assert list(wave.hosts.values_list("stage", "state", "error_code").order_by("pk")) == [
        ("done", "failed", "protected"),
        ("pending", "queued", ""),
    ]
    assert Batch.objects.get().items.get(subject_name="a").state == "cancelled"


def test_rule_10_a_host_that_the_params_no_longer_fit_fails_before_it_is_drained(records):
    wave = wave_of(serving(records, "a"), "migrate", {"target": "ams-1"})

    claim(wave.pk)

    assert at_stage(wave, "done") == "a"
    assert "in ams-1 already" in wave.hosts.get(state="failed").error_detail


def test_rule_1_a_host_that_was_erased_since_the_rollout_began_is_left_alone(records):
    a, b, _ = hosts = serving(records, "abc")
    wave = wave_of(hosts, max_unavailable=1)
    Batch.objects.update(created_at=timezone.now() + timedelta(hours=1))

    def rebuild(host):
        records.request("rebuild", host, image="os")
        dispatch()
        succeed(host.name)

    rebuild(a)
    claim(wave.pk)
    assert wave.hosts.values_list("state", "error_code").get(subject_name="a") == ("skipped", "host_changed")
    rebuild(b)
    drain(wave)
    assert Batch.objects.get().items.get(subject_name="b").error_code == "host_changed"
    assert not Operation.objects.filter(kind="power").exists()


def test_a_failover_makes_hosts_wait_even_if_their_operations_were_queued(records):
    standby = records.ironic("ams-2")
    a, _ = hosts = serving(records, "ab")
    wave = wave_of(hosts, max_unavailable=2)
    claim(wave.pk)
    move(wave, "a", stage="operating")
    move(wave, "b", stage="pending", state="queued")
    feed_batches()

    failover = records.request_of("failover", a.ironic, target=standby.name)
    interrupt_operations(failover)
    feed_batches()

    assert "Waiting for the failover of ams-1 to move b" in claim(wave.pk).note
    assert list(Batch.objects.get().items.values_list("state", "operation")) == [("queued", None)] * 2
    Operation.objects.filter(pk=failover.pk).update(state="succeeded")
    change("a", ironic=standby)
    dispatch()
    assert open_operation("a").ironic == standby


def test_rule_9_a_node_that_was_ready_before_the_restart_is_not_back(records):
    wave = wave_of(machines(records)[:1])
    see_nodes(timezone.now())
    member = operate(wave, "a")

    assert "has not reported since" in gates.why_not_back([member])[member]
    assert (results(wave)["nodes"], gates.is_unknown(member)) == ("failed", False)
    see_nodes(timezone.now(), read_at=LONG_AGO)
    assert (results(wave)["nodes"], gates.is_unknown(member)) == ("waiting", True)
    see_nodes(timezone.now())
    assert (gates.why_not_back([member]), set(results(wave).values())) == ({}, {"passed"})


def test_without_a_kubeconfig_a_machine_is_back_when_it_has_had_time_to_boot(records):
    wave = wave_of(machines(records)[:1])
    Cluster.objects.update(boot_seconds=3600)
    member = operate(wave, "a")

    assert gates.why_not_back([member]) == {member: "a has just restarted, and may still be booting."}
    Operation.objects.update(finished_at=LONG_AGO)
    assert (gates.why_not_back([member]), results(wave)["nodes"]) == ({}, "not_checked")


def test_the_gate_fails_for_power_and_for_new_problems_and_never_passes_on_old_data(records):
    (host,) = serving(records, "a")
    HealthRecord.objects.create(host=host, problems=[WARNING])
    change("a", health_problems=[WARNING])
    wave = wave_of([host])
    operate(wave, "a")
    assert results(wave) == {"power": "passed", "health": "passed", "nodes": "not_checked"}

    Ironic.objects.update(last_seen=LONG_AGO)
    assert results(wave) == {"power": "waiting", "health": "waiting", "nodes": "not_checked"}
    keep_fresh()
    Host.objects.update(power="off", health_problems=[WARNING | {"severity": "critical"}])
    assert results(wave) == {"power": "failed", "health": "failed", "nodes": "not_checked"}


def test_a_canary_that_failed_fails_the_gate_although_its_host_is_up(records):
    wave = wave_of(serving(records, "a"), wave={"canary": True}, max_failures=5)
    operate(wave, "a", fail)

    assert (results(wave)["canary"], results(wave)["power"]) == ("failed", "passed")


def test_the_page_of_a_waves_batch_sends_people_to_the_rollout(records, admin_client):
    wave_of(serving(records, "a"))

    page = admin_client.get(f"/batches/{Batch.objects.get().pk}/")

    assert page.text.count("It is a wave of a rollout.") == 3


def test_a_control_plane_goes_one_at_a_time_whatever_the_budget(records):
    wave = wave_of(serving(records, "ab"), wave={"control_plane": True}, max_unavailable=2)

    claim(wave.pk)

    assert at_stage(wave, "draining") == "a"


def test_a_control_plane_machine_whose_node_is_gone_is_not_counted_towards_the_quorum(records):
    a, b, _ = machines(records)
    see_nodes(timezone.now())
    seen = ClusterConnection.objects.get()
    del seen.links[str(a.pk)]
    seen.save()

    wait = claim(wave_of([b], max_unavailable=2).pk)
    assert wait.code == "quorum" and "a has no Node." in wait.note
    claim((repair := wave_of([a])).pk)
    assert at_stage(repair, "draining") == "a"


@pytest.mark.parametrize(("max_unavailable", "waits_for"), [(1, "availability"), (3, "quorum")])
def test_a_machine_whose_reboot_may_have_been_sent_has_its_time_to_boot(records, max_unavailable, waits_for):
    wave = wave_of(machines(records), max_unavailable=max_unavailable)
    Cluster.objects.update(boot_seconds=3600)
    operate(wave, "a", fail)
    Operation.objects.update(error_code="outcome_unknown")

    wait = claim(wave.pk)
    assert wait.code == waits_for and "a has just restarted" in wait.note
    Operation.objects.update(finished_at=LONG_AGO)
    claim(wave.pk)
    assert at_stage(wave, "draining") == "b"
