"""Clusters on real Ironics, when things go wrong. tests/e2e has a cluster's whole life."""

import pytest

from inventory.models import Cluster, Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches.cluster_phases import PHASES
from inventory.services.clusters import cluster_records
from inventory.services.operations import operation_requests
from inventory.services.operations.retry import retry_operation
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import Pending


@pytest.fixture(autouse=True)
def every_step_runs_twice(monkeypatch):
    """As after a crash between a step's work and its record."""
    repeated = set()

    def twice(function):
        def step(run):
            detail = function(run)
            if (run.id, run.name) not in repeated:
                repeated.add((run.id, run.name))
                raise Pending(seconds=0)
            return detail

        return step

    for name in (*PHASES, "release_machines", "halt_machines"):
        monkeypatch.setitem(STEP_FUNCTIONS, name, twice(STEP_FUNCTIONS[name]))


def ask(kind, **params):
    return operation_requests.request_operation(SYSTEM, {"kind": kind, "cluster": "k", "params": params})


def disk_work(fleet, host):
    return [entry.kind for entry in fleet.log(host.name) if entry.kind in ("disk_erase", "image_write")]


def test_workers_wait_for_a_control_plane_that_failed_or_was_cancelled_and_deleting_erases_them_first(fleet):
    fleet.hosts_in("available", 2)
    asked = {"name": "k", "sites": ["ams"], "image": "debian-12", "control_plane": 1, "workers": 1}
    cluster_records.create_cluster(SYSTEM, asked | {"control_plane_user_data": "founder={{ machine.founder }}"})
    first, worker = Host.objects.order_by("role")

    fleet.machine(first).fail_next("write_image")
    failed = fleet.finish(ask("provision_cluster"), "failed")
    assert first.name in failed.error_detail and Cluster.objects.get().state == "reserved"

    fleet.machine(worker).hold("write_image")
    again = retry_operation(SYSTEM, failed.pk)
    fleet.machine(worker).wait_until_held()
    assert fleet.machine(first).config_drive()["user_data"] == "founder=True"
    fleet.cancel(again)
    fleet.machine(worker).release()
    fleet.finish(again, "cancelled")
    assert not Operation.objects.filter(state__in=["queued", "running"]).exists()
    assert worker.operations.count() == 1 and fleet.fresh(first).protected and Cluster.objects.get().founded

    fleet.finish(ask("delete_cluster", deprovision=True))
    assert [entry.machine for entry in fleet.log(kind="disk_erase")] == [worker.name, first.name]
    assert disk_work(fleet, first) == ["image_write", "disk_erase"]
    assert set(Host.objects.values_list("state", "cluster", "protected", "uncleaned")) == {
        ("available", None, False, False)
    }
    assert not Cluster.objects.exists()


def test_rule_1_adopting_a_cluster_touches_no_machine_and_a_worker_that_stays_on_holds_up_the_stop(fleet):
    (managed,) = fleet.running(1, protected=False)
    unmanaged = fleet.host()
    fleet.machine(unmanaged).install()
    machines = [{"host": str(unmanaged.pk), "role": "control_plane"}, {"host": str(managed.pk), "role": "worker"}]

    cluster_records.create_cluster(SYSTEM, {"name": "k", "machines": machines})
    fleet.finish(ask("adopt_cluster"))

    assert fleet.log() == [] and fleet.node(unmanaged)["protected"]
    assert fleet.fresh(unmanaged).state == "provisioned"
    fleet.run("maintenance", managed, on=True)
    assert managed.name in fleet.finish(ask("stop_cluster"), "failed").error_detail
    assert fleet.log() == []
    fleet.finish(ask("stop_cluster", force=True), "failed")
    assert [fleet.machine(host).power() for host in (unmanaged, managed)] == ["off", "on"]
    assert Cluster.objects.get().state == "stopped"
