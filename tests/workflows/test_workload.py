"""Clusters with a kubeconfig, on a real API server. The tests play the kubelets and Ironic."""

import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from inventory.base.errors import Conflict, OperationFailed
from inventory.models import Batch, ClusterConnection, Event, Host, Operation, Restore, Step
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from inventory.services.hosts.deployments import store_deployment
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.retry import retry_operation
from tests.support.builders.by_hand import dispatch, fresh, open_operations, succeed
from tests.support.builders.clustered import as_running, ask, hosts_of
from tests.support.builders.kubelets import serving_spec, signed_request
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from tests.workflows.workload_cluster import Workload, shown
from workflows.activities.polling import poll_step
from workflows.steps.attempt import Attempt
from workflows.workload.approval import REQUESTS
from workflows.workload.loop import workload_loops
from workflows.workload.reconcile import NODES, REGION, ZONE

BOARD = "4c4c4544-0042-3010-8056-b4c04f4a3133"
PLAIN = {"control_plane_user_data": "x", "worker_user_data": "x"}


@pytest.fixture
def workload(kube, db):
    made = Workload(kube)
    yield made
    made.close()


def nodes_in(form):
    return [(machine["node"]["name"], machine["node"]["ready"]) for machine in form["machines"]]


def advance(operation):
    """Run its steps as the workflow would, until one waits. That one is returned; None if the operation is done."""
    dispatch()
    for step in operation.steps.filter(undo=False):
        if (attempt := Attempt(operation.pk, [step.name], SHORT)).begin() and poll_step(attempt):
            dispatch()
            return fresh(step)


def ironic_finishes(operation, power="on"):
    advance(operation)
    names = list(open_operations())
    assert names
    Host.objects.filter(name__in=names).update(power=power)
    succeed(*names)
    return advance(operation)


def run_out_of_time(operation):
    hour = timedelta(hours=1)
    Batch.objects.update(finished_at=F("finished_at") - hour)
    Step.objects.update(started_at=F("started_at") - hour)
    with pytest.raises(OperationFailed) as raised:
        advance(operation)
    assert raised.value.code == "nodes_not_ready"
    progress.end_operation(operation.pk, raised.value.code, raised.value.detail)
    return raised.value.detail


def test_machines_are_linked_and_labelled_and_at_rest_nothing_is_written(workload, kube):
    made = as_running(workload.cluster(workers=1, approve_certificates=True))
    first, second, _ = hosts_of(made, "control_plane")
    (worker,) = hosts_of(made, "worker")
    Host.objects.filter(pk=first.pk).update(hardware={"system_uuid": BOARD})
    workload.report("odd-name", nodeInfo={"systemUUID": BOARD})
    workload.report(second.name, "Unknown")
    workload.report("stranger")
    workload.request_certificate("left", "stranger", "stranger")

    form = workload.join(worker)
    assert nodes_in(form) == [("odd-name", True), (second.name, False), (None, None), (worker.name, True)]
    assert form["machines"][1]["node"]["problem"] == "The kubelet says so"
    assert (form["kubernetes"]["status"], form["kubernetes"]["stale"]) == ("up", False)
    assert [each["name"] for each in form["kubernetes"]["unmatched_nodes"]] == ["stranger"]
    assert kube.get(f"{NODES}/odd-name")["metadata"]["labels"] == {ZONE: "ams-rack-1", REGION: "ams"}
    assert "labels" not in kube.get(f"{NODES}/stranger")["metadata"]
    wait_for(lambda: len(kube.writes()) == 3)

    mark, count = kube.mark(), Event.objects.count()
    workload.reconcile()
    workload.join(worker, ahead=timedelta(minutes=5))
    assert (kube.writes(mark), Event.objects.count()) == ([], count)

    kube.delete(f"{NODES}/odd-name")
    assert nodes_in(workload.join(second))[:2] == [(None, None), (second.name, True)]
    assert Event.objects.count() == count + 1


def test_a_refusal_shows_its_cause_is_not_repeated_and_leaves_the_last_known(workload, kube):
    first = hosts_of(as_running(workload.cluster(approve_certificates=True)), "control_plane")[0]
    workload.only_allow("get", "list")
    workload.join(first)
    connection = workload.reconcile()["kubernetes"]
    assert (connection["status"], connection["stale"]) == ("degraded", False)
    assert "requests cannot be read" in connection["status_detail"] and "zone and region" in connection["status_detail"]
    assert len(wait_for(kube.writes)) == 1

    workload.only_allow("get")
    form = workload.reconcile()
    assert form["kubernetes"].items() >= {"status": "down", "stale": True, "last_seen": connection["last_seen"]}.items()
    assert "403" in form["kubernetes"]["status_detail"] and nodes_in(form)[0] == (first.name, True)


def test_only_a_request_for_what_our_records_give_the_machine_is_approved(workload, kube):
    first, second, _ = hosts_of(as_running(workload.cluster()), "control_plane")
    store_deployment(first, {"config_drive": {"network_data": {"networks": [{"ip_address": "192.0.2.11"}]}}})
    workload.report(second.name, addresses=[{"type": "InternalIP", "address": "192.0.2.12"}])
    workload.request_certificate("good", first.name, first.name, "192.0.2.11")
    workload.request_certificate("own-word", second.name, second.name, "192.0.2.12")
    workload.request_certificate("by-another", first.name, first.name, user="alice")
    assert not workload.join(first)["kubernetes"]["pending_certificates"] and not any(workload.verdicts().values())

    cluster_records.edit_cluster(SYSTEM, "k", {"approve_certificates": True})
    Restore.objects.create(backup_taken_at=timezone.now(), closed_operations=0, uncompared=[])
    assert "restored" in workload.reconcile()["kubernetes"]["status_detail"] and not any(workload.verdicts().values())
    Restore.objects.update(accepted_at=timezone.now())
    reasons = {each["name"]: each["reason"] for each in workload.reconcile()["kubernetes"]["pending_certificates"]}
    assert workload.verdicts() == {"good": ["Approved"], "own-word": [], "by-another": []}
    assert len(reasons) == 2 and "192.0.2.12" in reasons["own-word"] and "not a Node" in reasons["by-another"]
    workload.reconcile()
    assert "good of system:node:" in str(Event.objects.get(type="cluster.certificates_approved").changes)


def test_a_flood_of_requests_stops_approval_until_it_is_cleared(workload, kube):
    first = hosts_of(as_running(workload.cluster(approve_certificates=True)), "control_plane")[0]
    spec = serving_spec(signed_request("x", "x"))
    for number in range(103):
        kube.create(REQUESTS, {"metadata": {"name": f"flood-{number}", "labels": {"flood": "yes"}}, "spec": spec})
    workload.request_certificate("good", first.name, first.name)
    connection = workload.join(first)["kubernetes"]
    assert (connection["status"], connection["pending_certificate_count"]) == ("degraded", 104)
    assert "More than 103" in connection["status_detail"] and workload.verdicts()["good"] == []
    kube.delete(f"{REQUESTS}?labelSelector=flood")
    assert workload.reconcile()["kubernetes"]["status"] == "up" and workload.verdicts() == {"good": ["Approved"]}


def test_workers_wait_for_a_control_plane_that_reported_after_its_provision_and_so_does_a_retry(workload):
    made = workload.cluster(workers=1, **PLAIN)
    control_plane, (worker,) = hosts_of(made, "control_plane"), hosts_of(made, "worker")
    # Left from an earlier life.
    assert nodes_in(workload.join(control_plane[0], ahead=timedelta(minutes=-1)))[0] == (None, None)
    operation = ask("provision_cluster", made)
    assert "No worker has read its Nodes" in ironic_finishes(operation).detail
    workload.join(control_plane[1])
    detail = advance(operation).detail
    assert "for 3 Nodes to be Ready" in detail and f"{control_plane[2]} has no Node." in detail
    assert f"{control_plane[0]} has a Node whose kubelet has not reported" in detail
    assert "then retry" in run_out_of_time(operation) and not worker.operations.exists()

    again = retry_operation(SYSTEM, operation.pk)
    assert advance(again).name == "provision_control_plane"
    workload.join(*control_plane)
    assert ironic_finishes(again).name == "provision_workers"
    workload.join(worker, ready="False")
    detail = run_out_of_time(again)
    assert f"{worker} is not Ready: The kubelet says so." in detail and "no retry is needed" in detail


@pytest.mark.parametrize("kind", ["replace_machine", "scale_cluster"])
def test_an_old_machine_is_erased_only_after_the_new_one_serves_even_on_a_retry(workload, kind):
    made = as_running(workload.cluster(control_plane=1, workers=1, spread="best_effort", **PLAIN))
    (old,), before = hosts_of(made, "worker"), list(made.hosts.all())
    scaling = {"control_plane": 3, "workers": 0, "release": [str(old.pk)]}
    operation = ask(kind, made, deprovision=True, **(scaling if kind == "scale_cluster" else {"host": str(old.pk)}))
    ironic_finishes(operation)
    workload.join(*before)
    assert "No machine was released" in run_out_of_time(operation)

    again = retry_operation(SYSTEM, operation.pk)
    advance(again)
    workload.reconcile()
    assert "has no Node" in advance(again).detail and not old.operations.exists()
    workload.join(*(host for host in made.hosts.all() if host not in before))
    assert advance(again).name == "erase_workers"
    assert ironic_finishes(again) is None and fresh(old).cluster is None


def test_an_older_node_at_the_replacements_address_does_not_release_the_old_machine(workload):
    made = as_running(workload.cluster(control_plane=0, workers=1, **PLAIN))
    old = made.hosts.get()
    workload.report("squatter")
    operation = ask("replace_machine", made, host=str(old.pk))
    new = made.hosts.exclude(pk=old.pk)
    new.update(hardware={"nics": [{"ipv4": "192.0.2.7"}]})
    ironic_finishes(operation)
    workload.report("squatter", addresses=[{"type": "InternalIP", "address": "192.0.2.7"}])
    workload.reconcile()
    assert "only by an address" in advance(operation).detail

    workload.records.request("forget", new.get())
    with pytest.raises(OperationFailed, match="left the cluster"):
        advance(operation)
    assert fresh(old).cluster


def test_starting_waits_for_a_quorum_that_reported_after_power_on_and_stopping_waits_for_nothing(workload):
    made = as_running(workload.cluster(workers=1))
    control_plane, (worker,) = hosts_of(made, "control_plane"), hosts_of(made, "worker")
    # Their clocks are ahead, and nobody is left to mark them as not Ready once they are off.
    workload.join(*control_plane, ahead=timedelta(hours=1))
    stopping = ask("stop_cluster", made)
    ironic_finishes(stopping, "off")
    assert ironic_finishes(stopping, "off") is None

    starting = ask("start_cluster", made)
    ironic_finishes(starting)
    workload.join(control_plane[0])
    assert "for 2 of 3 Nodes" in advance(starting).detail and not open_operations()
    workload.join(control_plane[1])
    assert advance(starting).name == "start_workers" and list(open_operations()) == [worker.name]


def test_a_control_plane_node_counts_as_down_only_while_freshly_known_not_ready(workload):
    records = workload.records
    first, second, _ = hosts_of(as_running(workload.cluster()), "control_plane")
    assert workload.join(second, ready="False")["standing"]["control_plane"] == 2
    with pytest.raises(Conflict, match=f"{second} has a Node that is not Ready"):
        records.request("power", first, action="reboot")
    cancel_operation(SYSTEM, records.request("power", second, action="reboot").pk)

    ClusterConnection.objects.update(last_seen=timezone.now() - timedelta(minutes=2))
    assert shown()["kubernetes"]["stale"] and records.request("power", first, action="reboot")


def test_two_workers_run_one_loop_which_follows_changes_and_a_new_kubeconfig(kube, transactional_db, monkeypatch):
    # With no regular poll, only its watches can tell it of a change.
    monkeypatch.setattr("workflows.workload.loop.POLL_SECONDS", 3600)
    workload = Workload(kube)
    first = hosts_of(as_running(workload.cluster(approve_certificates=True)), "control_plane")[0]
    keepers = [workload_loops(SHORT), workload_loops(SHORT)]
    for keeper in keepers:
        keeper.start()
    try:
        wait_for(lambda: shown()["kubernetes"]["status"] == "up")
        workload.report(first.name)
        wait_for(lambda: nodes_in(shown())[0] == (first.name, True))
        workload.request_certificate("good", first.name, first.name)
        wait_for(lambda: workload.verdicts() == {"good": ["Approved"]})
        assert sorted(len(keeper._running) for keeper in keepers) == [0, 1]

        rejected = re.sub(r"lab-kubernetes-secret-\w+", "marker-token", kube.kubeconfig_for("ironyard"))
        cluster_records.edit_cluster(SYSTEM, "k", {"kubeconfig": rejected})
        assert "401" in wait_for(lambda: shown()["kubernetes"]["status_detail"])
        cluster_records.delete_cluster(SYSTEM, "k")
    finally:
        for keeper in keepers:
            keeper.stop(5)
    assert not Operation.objects.exists()
