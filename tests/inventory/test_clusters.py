"""Clusters by our records alone. tests/workflows and tests/e2e run them on real Ironics."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.utils import timezone

from inventory import events
from inventory.base.connections import borrowed_connection
from inventory.base.errors import Conflict, Forbidden, InvalidInput, NotFound
from inventory.models import Cluster, Host, Ironic, Machine, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.services import images, sites
from inventory.services.batches import batch_requests
from inventory.services.clusters import cluster_records, reservations
from inventory.services.hosts import host_records
from inventory.services.operations import operation_requests
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling.admission import admit_queued
from tests.support.builders.clustered import as_running, ask, cluster, free_hosts, hosts_of
from tests.support.builders.records import Records


def refused(code, call, *arguments, **options):
    with pytest.raises(Conflict) as raised:
        call(*arguments, **options)
    assert raised.value.code == code, raised.value.detail
    return raised.value.detail


@pytest.fixture
def running(records):
    free_hosts(records, each=4)
    return as_running(cluster(workers=3))


def test_fifty_simultaneous_requests_for_ten_hosts_give_ten_owners(transactional_db):
    free_hosts(Records(), racks=2, each=5)
    together = Barrier(50)

    def claim(number):
        together.wait()
        with borrowed_connection():
            try:
                return cluster(f"k{number}", key=str(number), control_plane=0, workers=1).name
            except Conflict as refusal:
                assert refusal.code == "placement_refused"

    with ThreadPoolExecutor(50) as pool:
        owners = [name for name in pool.map(claim, range(50)) if name]

    assert len(owners) == Cluster.objects.count() == 10
    assert sorted(Host.objects.values_list("cluster__name", flat=True)) == sorted(owners)
    had = Host.objects.get(cluster__name=owners[0])
    assert cluster(owners[0], key=owners[0][1:], control_plane=0, workers=1).hosts.get() == had


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"state": "failed"}, "is failed"),
        ({"state": "enrolled"}, "is not cleaned"),
        ({"uncleaned": True}, "is not cleaned"),
        ({"error_code": "deploy_failed"}, "has an error from its last operation"),
        ({"health_problems": [{"kind": "bmc_health"}]}, "is unhealthy"),
        ({"maintenance": True}, "is in maintenance"),
        ({"protected": True}, "is protected"),
    ],
)
def test_strict_names_the_short_domain_and_reserves_nothing(records, facts, reason):
    Host.objects.filter(pk=free_hosts(records, each=1)[2].pk).update(**facts)

    detail = refused("placement_refused", cluster)

    assert "ams/rack-3 is short by 1" in detail and f"1 host, which {reason}" in detail
    assert not Cluster.objects.exists() and not Machine.objects.exists()


def test_hosts_of_a_silent_ironic_are_passed_over_and_best_effort_shows_the_risk(records):
    free_hosts(records, racks=2)
    free_hosts(records, "fra", racks=1)
    Ironic.objects.filter(name="fra-1").update(failing_since=timezone.now())

    shown = events.serialize(cluster(sites=["ams", "fra"], workers=2, spread="best_effort"))

    assert [machine["site"] for machine in shown["machines"]] == ["ams"] * 4
    assert "It has 1 of the 2 machines asked for the workers." in shown["risks"]
    assert "Losing ams/rack-1 loses the quorum: it holds 2 of the 3 control-plane machines." in shown["risks"]


def test_a_barred_domain_holds_workers_alone(records):
    free_hosts(records, racks=4)
    sites.edit_site(SYSTEM, "ams", {"worker_only_domains": ["rack-1"]})

    made = cluster(workers=4)

    assert [host.failure_domain.name for host in hosts_of(made, "control_plane")] == ["rack-2", "rack-3", "rack-4"]
    assert "short by 1" in refused(
        "placement_refused", cluster, "j", failure_domains=["rack-1", "ams/rack-2"], control_plane=1
    )


def test_a_dry_run_explains_and_reserves_nothing(records):
    free_hosts(records, labels={"disk": "slow"})
    host_records.edit_host(SYSTEM, Host.objects.get(name="ams-r2-1").pk, {"labels": {"disk": "fast"}})
    asked = {"sites": ["ams"], "image": "os", "workers": 1, "worker_needs": {"labels": {"disk": "fast"}}}

    plan = cluster_records.plan_cluster(SYSTEM, asked)

    assert [machine["name"] for machine in plan.machines] == ["ams-r2-1"]
    assert [(row["reason"], row["count"]) for row in plan.skipped] == [("lacks the label disk=fast", 5)]
    assert not Machine.objects.exists()


def test_a_reserved_host_is_not_provisioned_by_hand_and_its_image_and_site_stay(records):
    free_hosts(records, each=1)
    made = cluster(sites=["ams", "fra"])

    refused("reserved", records.request, "provision", made.hosts.first(), image="os")
    refused("in_use", images.delete_image, SYSTEM, "os")
    refused("in_use", sites.delete_site, SYSTEM, "fra")


def test_a_cluster_across_sites_needs_the_grant_in_each(records):
    free_hosts(records, racks=2)
    free_hosts(records, "fra", racks=1)
    one, both = records.operator("one", "ams"), records.operator("both", "ams", "fra")
    with pytest.raises(Forbidden):
        cluster(actor=one, sites=["ams", "fra"])

    operation = ask("provision_cluster", cluster(actor=both, sites=["ams", "fra"]), both)

    with pytest.raises(NotFound):
        cancel_operation(one, operation.pk)
    assert not cluster_records.visible_clusters(one).exists()
    assert cancel_operation(both, operation.pk).state == "cancelled"
    assert Cluster.objects.get().operation is None


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("power", {"action": "off"}),
        ("power", {"action": "reboot"}),
        ("maintenance", {"on": True}),
        ("deprovision", {}),
        ("rebuild", {"image": "os"}),
    ],
)
def test_no_action_takes_a_running_cluster_below_quorum_without_the_override(records, running, kind, params):
    first, second, _ = hosts_of(running, "control_plane")
    Host.objects.update(protected=False)
    records.request(kind, first, **params)

    assert f"{first} has an open {kind} operation" in refused("quorum", records.request, kind, second, **params)
    assert records.request(kind, hosts_of(running, "worker")[0], **params).state == "queued"
    assert records.request(kind, second, override_quorum=True, **params).state == "queued"


def test_admission_checks_the_quorum_again(records, running):
    first, second, _ = hosts_of(running, "control_plane")
    asked = records.request("power", first, action="off")
    Host.objects.filter(pk=second.pk).update(power="off")

    admit_queued()

    asked.refresh_from_db()
    assert (asked.state, asked.error_code) == ("failed", "quorum")
    assert records.request("power", second, action="on").state == "queued"


def test_a_machine_that_has_just_rebooted_does_not_count_yet(records, running):
    first, second, _ = hosts_of(running, "control_plane")
    reboot = Operation.objects.filter(pk=records.request("power", first, action="reboot").pk)
    reboot.update(state="succeeded", finished_at=timezone.now())
    Host.objects.update(operation=None)

    assert "may still be booting" in refused("quorum", records.request, "power", second, action="reboot")
    reboot.update(finished_at=timezone.now() - timedelta(seconds=running.boot_seconds))
    assert records.request("power", second, action="reboot").state == "queued"


def test_the_hosts_of_a_batch_count_together_if_several_may_go_at_once(running):
    ids = [str(host.pk) for host in hosts_of(running, "control_plane") + hosts_of(running, "worker")]

    batch = batch_requests.request_batch(
        SYSTEM, {"kind": "power", "hosts": ids, "params": {"action": "reboot"}, "concurrency": 2}
    )

    assert list(batch.items.order_by("id").values_list("error_code", flat=True)) == ["", "quorum", "quorum", "", "", ""]


def test_scaling_down_needs_the_list_of_hosts_and_skips_protected_ones(running):
    *_, spared, last = hosts_of(running, "worker")
    host_records.edit_host(SYSTEM, last.pk, {"protected": True})

    (going,) = cluster_records.plan_scaling(SYSTEM, "k", {"workers": 2}).release
    assert going["name"] == spared.name and spared.name in refused(
        "release_unconfirmed", ask, "scale_cluster", running, workers=2
    )
    refused("release_unconfirmed", cluster_records.edit_cluster, SYSTEM, "k", {"workers": 2})
    refused("protected", ask, "scale_cluster", running, workers=2, release=[str(last.pk)])
    refused("release_unconfirmed", ask, "scale_cluster", running, release=[going["host"]])
    assert Cluster.objects.get().workers == 3

    assert ask("scale_cluster", running, workers=2, release=[going["host"]]).plan["release"] == [going["host"]]


def test_a_release_that_would_upset_the_balance_or_the_quorum_is_refused(running):
    cluster_records.edit_cluster(SYSTEM, "k", {"workers": 4})
    lone = hosts_of(running, "worker")[1]
    two = [str(host.pk) for host in hosts_of(running, "control_plane")[1:]]

    assert "uneven" in refused("release_unconfirmed", ask, "scale_cluster", running, workers=3, release=[str(lone.pk)])
    refused("quorum", ask, "scale_cluster", running, control_plane=1, release=two)


def test_a_replacement_comes_from_the_same_domain_or_not_at_all(running):
    old = hosts_of(running, "worker")[0]
    Host.objects.filter(failure_domain=old.failure_domain, cluster=None).update(maintenance=True)
    assert f"ams/{old.failure_domain} is short by 1" in refused(
        "placement_refused", ask, "replace_machine", running, host=str(old.pk)
    )
    Host.objects.update(maintenance=False)

    first = cancel_operation(SYSTEM, ask("replace_machine", running, host=str(old.pk)).pk)
    again = retry_operation(SYSTEM, first.pk)

    assert again.plan == first.plan
    assert Host.objects.get(pk=again.plan["provision"][0]).failure_domain == old.failure_domain


def test_hosts_that_leave_without_cleaning_are_marked_and_offered_to_no_other_cluster(records):
    free_hosts(records, each=1)
    as_running(cluster())

    cluster_records.delete_cluster(SYSTEM, "k")

    assert set(Host.objects.values_list("cluster", "state", "uncleaned", "protected")) == {
        (None, "provisioned", True, True)
    }
    refused("placement_refused", cluster, control_plane=1)


def test_rule_1_an_adopted_cluster_is_never_provisioned_over(records):
    seats = [records.host("running", state="provisioned", ironic=records.ironic("ams-1")), records.host("unadopted")]
    machines = [
        {"host": str(host.pk), "role": role} for host, role in zip(seats, ("control_plane", "worker"), strict=True)
    ]

    made = cluster_records.create_cluster(SYSTEM, {"name": "old", "image": "os", "machines": machines})

    assert (made.state, made.control_plane, made.workers) == ("running", 1, 1)
    assert Host.objects.get(name="running").protected and not Operation.objects.exists()
    refused("wrong_state", ask, "provision_cluster", made)
    refused("in_cluster", host_records.edit_host, SYSTEM, seats[1].pk, {"running": False})
    refused("not_managed", ask, "delete_cluster", made, deprovision=True)
    refused("wrong_state", cluster_records.create_cluster, SYSTEM, {"name": "twice", "machines": machines})


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "Big"},
        {"control_plane": 0},
        {"control_plane": -1},
        {"sites": ["nowhere"]},
        {"failure_domains": ["fra/rack-1"]},
        {"worker_needs": {"cores": 4}},
        {"api_vip": "10.0.0.300"},
        {"example": "k3s"},
        {"domain_network_data": {"rack-9": "{}"}},
    ],
)
def test_a_bad_request_is_refused(records, fields):
    free_hosts(records, each=1)

    with pytest.raises(InvalidInput):
        cluster(**fields)


def test_one_operation_at_a_time(running):
    first = ask("stop_cluster", running)

    assert str(first.pk) in refused("operation_open", ask, "start_cluster", running)
    refused("operation_open", cluster_records.delete_cluster, SYSTEM, "k")
    assert operation_requests.get_operation(SYSTEM, first.pk).site.name == "ams"


def finish(operation, code="", erased=True):
    """End a host's operation as if its erasing call had been sent."""
    operation.steps.update(intents={"call": {"erases": erased}})
    close(SYSTEM, *locked_operation(operation.pk), "failed" if code else "succeeded", code)


@pytest.mark.parametrize("loss", ["stale", "erased", "forgotten", "just powered on"])
def test_the_quorum_counts_a_machine_that_is_not_known_to_serve_as_down(records, running, loss):
    first, second, _ = hosts_of(running, "control_plane")
    Host.objects.update(protected=False)
    if loss == "stale":
        silent = records.ironic("ams-2")
        Ironic.objects.filter(pk=silent.pk).update(failing_since=timezone.now())
        Host.objects.filter(pk=first.pk).update(ironic=silent)
    elif loss == "just powered on":
        finish(records.request("power", first, action="on"), erased=False)
    else:
        finish(records.request("deprovision" if loss == "erased" else "forget", first))

    assert "1 of its 3" in refused("quorum", records.request, "power", second, action="off")


def test_a_cluster_that_is_recorded_as_stopped_may_have_a_quorum_while_its_power_is_unknown(records, running):
    first = hosts_of(running, "control_plane")[0]
    Cluster.objects.update(state="stopped")
    Host.objects.update(protected=False, power=None)

    assert "no known power state" in refused("quorum", records.request, "power", first, action="off")

    Host.objects.exclude(pk=first.pk).update(power="off")
    assert records.request("power", first, action="off").state == "queued"


def test_a_host_that_was_replaced_once_gets_a_new_replacement_and_keeps_its_address_until_it_is_erased(running):
    old = hosts_of(running, "worker")[0]
    number = old.machine.number
    cancel_operation(SYSTEM, ask("replace_machine", running, host=str(old.pk)).pk)

    reservations.release(SYSTEM, running, [old.pk])
    cluster_records.edit_cluster(SYSTEM, "k", {"workers": 4})

    assert not Machine.objects.exclude(replaces=None).exists()
    assert number not in [host.machine.number for host in hosts_of(running, "worker")]


def test_rule_1_neither_a_scale_nor_a_provision_rewrites_a_failed_machine_that_may_be_running(running):
    doubtful = hosts_of(running, "worker")[0]
    Host.objects.filter(pk=doubtful.pk).update(state="failed", node_state="active")
    Machine.objects.filter(host=doubtful).update(joined=False)

    refused("wrong_state", ask, "provision_cluster", running)
    assert str(doubtful.pk) not in ask("scale_cluster", running, workers=4).plan["provision"]


def test_rule_1_a_retry_touches_no_host_that_the_first_attempt_lacked(running):
    first = cancel_operation(SYSTEM, ask("delete_cluster", running, deprovision=True).pk)
    cluster_records.edit_cluster(SYSTEM, "k", {"workers": 4})

    refused("plan_changed", retry_operation, SYSTEM, first.pk)
    assert Cluster.objects.get().operation is None


def test_rule_1_a_persons_protection_holds_and_a_planned_host_stays_the_same_machine(running):
    first = hosts_of(running, "control_plane")[0]
    for protected in (False, True):
        host_records.edit_host(SYSTEM, first.pk, {"protected": protected})
    refused("protected", ask, "delete_cluster", running, deprovision=True)

    ask("stop_cluster", running)

    refused("operation_open", host_records.edit_host, SYSTEM, first.pk, {"bmc_address": "redfish://127.0.0.1/another"})


@pytest.mark.parametrize(("code", "founds"), [("deploy_failed", True), ("outcome_unknown", False)])
def test_the_replacement_of_a_founder_founds_only_if_that_one_surely_never_ran(records, code, founds):
    free_hosts(records)
    made = cluster()
    cancel_operation(SYSTEM, ask("provision_cluster", made).pk)
    for host in hosts_of(made, "control_plane"):
        params = {"image": made.image}
        asked = operation_requests.accept_for_host(SYSTEM, ACTIONS["provision"], host, params, for_cluster=True)
        finish(asked, code if host.machine.founder else "")

    replacing = ask("replace_machine", made, host=str(hosts_of(made, "control_plane")[0].pk))

    assert Machine.objects.get(host=replacing.plan["provision"][0]).founder == founds


def test_a_cluster_that_has_lost_its_whole_control_plane_is_not_founded_again(records, running):
    for host in hosts_of(running, "control_plane"):
        records.request("forget", host)

    refused("no_control_plane", ask, "scale_cluster", running, workers=4)
