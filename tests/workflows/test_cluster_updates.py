"""Updates of a cluster that go wrong, on real Ironics. tests/e2e has one that succeeds."""

from inventory.base.errors import OperationFailed
from inventory.models import Host, Rollout
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from inventory.services.rollouts.cluster_updates import request_update
from inventory.services.rollouts.rollout_requests import cancel_rollout
from tests.support.waiting import wait_for
from workflows.steps.step_run import StepRun


def running_cluster(fleet):
    """Three control-plane machines over two Ironics, and a worker, which are to get another image."""
    hosts = fleet.running(2, protected=False) + fleet.running(2, site="fra", protected=False)
    roles = ["control_plane"] * 3 + ["worker"]
    machines = [{"host": str(host.pk), "role": role} for host, role in zip(hosts, roles, strict=True)]
    asked = {"name": "k", "machines": machines, "image": fleet.image(), "boot_seconds": 0}
    cluster_records.create_cluster(SYSTEM, asked | {"control_plane_user_data": "join", "worker_user_data": "work"})
    wait_for(lambda: all(fleet.node(host)["protected"] for host in hosts[:3]), "the nodes to be protected")
    return hosts


def update(**options):
    return request_update(SYSTEM, "k", {"rebuild_control_plane": True, "include_unknown": True} | options)


def reaches(rollout, state):
    return wait_for(lambda: Rollout.objects.filter(pk=rollout.pk, state=state).first(), f"it to be {state}", 120)


def test_a_bad_image_stops_at_the_canary_and_the_next_update_repairs_that_machine_first(fleet):
    canary, *others = running_cluster(fleet)
    # Nothing can tell that the checksum is wrong until the agent has downloaded the image.
    cluster_records.edit_cluster(SYSTEM, "k", {"image": fleet.image("ubuntu-24.04", checksum="0" * 64)})

    stopped = reaches(update(max_failures=10, max_unavailable=4), "waiting")

    assert stopped.waits_for == "gate_failed" and canary.name in stopped.note
    assert [fleet.fresh(host).state for host in (canary, *others)] == ["failed"] + ["provisioned"] * 3
    assert [fleet.log(host.name) for host in others] == [[], [], []]
    assert fleet.fresh(canary).protected and all(fleet.node(host)["protected"] for host in others[:2])

    reaches(cancel_rollout(SYSTEM, stopped.pk), "cancelled")
    cluster_records.edit_cluster(SYSTEM, "k", {"image": "debian-12"})
    reaches(update(include_unknown=False), "succeeded")

    assert fleet.machine(canary).config_drive()["user_data"] == "join" and fleet.node(canary)["protected"]
    assert [entry.machine for entry in fleet.log(kind="image_write")] == [canary.name]


def test_a_node_is_protected_again_if_its_rebuild_never_starts_and_someone_elses_protection_holds(fleet, monkeypatch):
    canary, *_ = running_cluster(fleet)

    def give_up(run, node, *_, **__):
        raise OperationFailed(f"Protected: {node['protected']}.", code="expired")

    with monkeypatch.context() as patched:
        patched.setattr(StepRun, "transition", give_up)
        stopped = reaches(update(), "waiting")
    assert "Protected: False." in stopped.note
    wait_for(lambda: fleet.node(canary)["protected"], "the node to be protected again")
    reaches(cancel_rollout(SYSTEM, stopped.pk), "cancelled")

    theirs = [{"op": "add", "path": "/protected_reason", "value": "Ask Ada first."}]
    wait_for(lambda: fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{canary.node_uuid}", theirs).ok)

    row = reaches(update(), "waiting").hosts.get(state="failed")

    assert row.error_code == "protected" and "Ask Ada first." in row.error_detail
    wait_for(lambda: (host := Host.objects.get(pk=canary.pk)).generation == host.observed_generation)
    assert fleet.node(canary)["protected_reason"] == "Ask Ada first." and fleet.log() == []


def test_a_rebuild_soon_after_a_deployment_does_not_take_the_system_for_the_agent_of_a_fast_track(fleet):
    host = fleet.host_in("available", site="fra")
    for kind in ("provision", "rebuild"):
        fleet.run(kind, host, image="debian-12")

    assert len(fleet.log(kind="image_write")) == 2 and "fast_track" not in fleet.node(host)["driver_info"]
