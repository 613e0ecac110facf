"""Failover and recovery, on real Ironics that really die."""

import pytest

from deploy.lab.distributions import STOCK_POWER_SYNC
from deploy.lab.plan import IronicPlan
from inventory.base.errors import Conflict
from inventory.models import Drift, Host, Ironic, Operation, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.ironics import ironic_records
from tests.support.proxy import HTML, Proxy
from tests.support.waiting import wait_for


def away(proxy):
    proxy.meddle = lambda call: (502, HTML)


def back(proxy):
    proxy.meddle = lambda call: None


def states(fleet, ironic):
    return {node["name"]: (node["provision_state"], node["maintenance"]) for node in fleet.nodes(ironic)}


def test_a_dead_ironics_hosts_are_rehomed_after_a_person_confirms_and_later_fail_back(fleet):
    primary, standby = fleet.pair()
    media = fleet.lab.images["rescue-live"].url
    running, forgotten, unreachable = fleet.running(3, media=media, boot_mode="UEFISecureBoot")
    available, deploying = fleet.hosts_in("available", 2)
    enrolled = fleet.host_in("enrolled", boot_mac=None)
    fleet.machine(deploying).hold("write_image")
    caught = fleet.request("provision", deploying, image=fleet.image())
    fleet.machine(deploying).wait_until_held()
    fleet.machine(unreachable).set_bmc_password("changed on the machine")
    fleet.lab.ironics["ams-1"].kill()
    fleet.wait_for_status("ams-1", "degraded")
    queued = fleet.request("power", running, action="reboot")
    mark = fleet.lab.mark()

    failover = fleet.run("failover", primary, ends="waiting")

    assert "is stopped" in failover.note
    assert (fleet.nodes("ams-2"), fleet.fresh(deploying).operation) == ([], caught)
    fleet.confirm(failover)
    failover = fleet.finish(failover, "failed")
    assert (failover.confirmed_by, failover.error_code) == (SYSTEM.name, "hosts_left")
    assert f"Not moved: {unreachable.name}." in failover.error_detail
    assert states(fleet, "ams-2") == {
        running.name: ("active", False),
        forgotten.name: ("active", False),
        available.name: ("available", False),
        enrolled.name: ("manageable", False),
        deploying.name: ("manageable", False),
    }
    assert (fleet.finish(caught, "failed").error_code, fleet.finish(queued, "failed").error_code) == (
        "interrupted",
        "superseded",
    )
    assert (fleet.fresh(deploying).state, fleet.fresh(deploying).error_code) == ("failed", "interrupted")
    assert dict(Ironic.objects.values_list("name", "accepts_hosts")) == {"ams-1": False, "ams-2": True}

    fleet.run("forget", forgotten)
    fleet.lab.ironics["ams-1"].start()
    wait_for(lambda: list(states(fleet, "ams-1")) == [unreachable.name], "the stale copies to go, and only those")
    assert fleet.machine(running).media() == media

    fleet.run("drain", standby, target="ams-1")

    assert (fleet.nodes("ams-2"), states(fleet, "ams-1")[running.name]) == ([], ("active", False))
    assert fleet.lab.log(since=mark) == []
    assert (Host.objects.count(), Drift.objects.count()) == (5, 0)
    assert Ironic.objects.get(accepts_hosts=True) == primary


@pytest.mark.timings(max_attempts=1)
def test_rule_2_a_webhook_must_answer_2xx_before_any_host_moves(fleet, proxy):
    fencer = Proxy("")
    try:
        primary, _ = fleet.pair(fencing="webhook", fencing_url=f"{fencer.url}/fence?token=marker")
        (host,) = fleet.running(1)
        away(proxy)
        fencer.meddle = lambda call: (500, b"{}")

        refused = fleet.run("failover", primary, ends="failed")

        assert "HTTP 500" in refused.error_detail and "marker" not in refused.error_detail
        assert fleet.nodes("ams-2") == []
        fencer.meddle = lambda call: (202, b"{}")
        fleet.run("failover", primary)
        assert (fencer.calls[-1].body["ironic"], states(fleet, "ams-2")) == ("ams-1", {host.name: ("active", False)})
    finally:
        fencer.close()


def test_rule_2_after_a_passive_failover_a_host_caught_at_work_is_held_until_its_old_node_is_fenced(fleet, proxy):
    primary, _ = fleet.pair(fencing="passive")
    (idle,) = fleet.running(1)
    busy = fleet.host_in("enrolled")
    fleet.machine(busy).hold("boot")
    fleet.request("inspect", busy, method="agent")
    fleet.machine(busy).wait_until_held()
    away(proxy)

    fleet.run("failover", primary)

    assert states(fleet, "ams-2") == {idle.name: ("active", False), busy.name: ("manageable", True)}
    with pytest.raises(Conflict, match="held until"):
        fleet.request("clean", busy)
    proxy.calls.clear()
    back(proxy)
    wait_for(lambda: not fleet.fresh(busy).maintenance and not fleet.node(busy)["maintenance"], "the hold to lift")
    wait_for(lambda: fleet.nodes("ams-1") == [])
    fenced = [call.path for call in proxy.writes() if call.method == "PUT"]
    assert fenced == [f"/v1/nodes/{host.node_uuid}/maintenance" for host in (busy, idle)], "waiting nodes go first"


def test_rule_2_a_stale_copy_that_is_the_hosts_only_node_is_fenced_and_kept(fleet, proxy):
    primary, standby = fleet.pair(fencing="passive")
    (host,) = fleet.running(1)
    away(proxy)
    fleet.run("failover", primary)
    fleet.lab.ironics["ams-2"].request(
        "PATCH", f"nodes/{host.node_uuid}", [{"op": "add", "path": "/protected", "value": False}]
    )
    fleet.lab.ironics["ams-2"].request("PUT", f"nodes/{host.node_uuid}/maintenance", {})
    assert fleet.lab.ironics["ams-2"].request("DELETE", f"nodes/{host.node_uuid}").ok

    back(proxy)

    wait_for(Tombstone.objects.exclude(fenced_at=None).exists)
    proxy.calls.clear()
    wait_for(lambda: sum(str(host.node_uuid) in call.path for call in proxy.calls) >= 2, "more rounds of clean-up")
    assert states(fleet, "ams-1") == {host.name: ("active", True)}
    fleet.run("recover", standby)
    wait_for(lambda: fleet.nodes("ams-1") == [])
    assert fleet.log() == []


@pytest.mark.timings(max_attempts=1000)
def test_a_failover_replaces_the_half_made_copy_of_a_migration_and_survives_the_old_ironics_return(
    fleet, proxy, tmp_path
):
    real, ca_file = fleet.lab.ironics["ams-2"], tmp_path / "ca.pem"
    ca_file.write_text(real.ca_certificate)
    fleet.ironic("ams-2", accepts_hosts=False, max_operations=1, url=(standby := Proxy(real.url, ca_file)).url)
    try:
        primary, _ = fleet.pair(fencing="passive")
        moving, *others = fleet.running(3)
        standby.meddle = lambda call: "swallow" if call.verb == "adopt" else None
        migration = fleet.request("migrate", moving, target="ams-2")
        wait_for(lambda: "adopt" in standby.verbs())
        away(proxy)

        failover = fleet.request("failover", primary)
        fleet.finish(migration, "failed")
        back(standby)
        wait_for(Host.objects.filter(ironic__name="ams-2").exists)
        back(proxy)

        fleet.finish(failover)
        wait_for(lambda: states(fleet, "ams-2") == {host.name: ("active", False) for host in (moving, *others)})
        wait_for(lambda: fleet.nodes("ams-1") == [])
        assert (fleet.log(), Host.objects.count()) == ([], 3)
    finally:
        fleet.worker.stop()
        standby.close()


def test_automatic_failover_acts_once_the_ironic_is_down(fleet, proxy):
    fleet.pair(fencing="passive", auto_failover=True, down_after_seconds=2)
    (host,) = fleet.running(1)

    away(proxy)

    failover = fleet.finish(wait_for(Operation.objects.filter(kind="failover").first))
    assert (failover.created_at - Ironic.objects.get(name="ams-1").last_seen).total_seconds() >= 2
    assert (states(fleet, "ams-2"), fleet.log()) == ({host.name: ("active", False)}, [])


def test_an_emptied_ironic_is_reported_and_recovered_from_every_stable_state(fleet):
    ironic = fleet.ironic()
    (running,) = fleet.running(1, media=fleet.lab.images["rescue-live"].url, boot_mode="UEFISecureBoot")
    available, inspected = fleet.host_in("available"), fleet.host_in("enrolled", boot_mac=None)
    fleet.run("inspect", inspected, method="redfish")
    real = fleet.lab.ironics["ams-1"]

    def ports():
        return sorted((port["uuid"], port["address"]) for port in real.request("GET", "ports").json()["ports"])

    before, mark = (states(fleet, "ams-1"), ports()), fleet.lab.mark()
    real.wipe()
    wait_for(Ironic.objects.filter(lost_database=True, status="up").exists)
    assert fleet.nodes() == []

    fleet.run("recover", ironic)

    assert ((states(fleet, "ams-1"), ports()), fleet.lab.log(since=mark)) == (before, [])
    assert fleet.node(running)["protected"]
    wait_for(lambda: not Drift.objects.exists() and not Ironic.objects.get().lost_database)
    fleet.run("provision", available, image=fleet.image())
    assert fleet.machine(available).running() == "disk"


def test_rule_2_split_brain_a_returning_ironic_powers_a_host_off_unless_we_clean_up(fleet):
    """One old Ironic holds both cases: its clean-up is kept from the control host alone."""
    old = fleet.lab.add_ironic(IronicPlan("old", "ams", options=STOCK_POWER_SYNC))
    fleet.ironic("ams-2", accepts_hosts=False)
    primary = fleet.ironic("old", standby="ams-2")
    guarded, control = fleet.running(2)
    for host in (guarded, control):
        fleet.run("power", host, action="off")
    old.kill()
    fleet.confirm(failover := fleet.run("failover", primary, ends="waiting"))
    fleet.finish(failover)
    for host in (guarded, control):
        fleet.run("power", host, action="on")
    Tombstone.objects.filter(host_id=control.pk).delete()
    mark = fleet.lab.mark()

    old.start()

    # If the clean-up is slower than the old Ironic's own sync, which comes after a minute, both machines go off.
    wait_for(lambda: len(fleet.nodes("old")) < 2, "the clean-up")
    old.sync_power()
    wait_for(lambda: fleet.machine(control).power() == "off", "the old Ironic to force its stale power state")
    assert (fleet.machine(guarded).power(), fleet.lab.log(fleet.machine(guarded), since=mark)) == ("on", [])
    assert [node["name"] for node in fleet.nodes("old")] == [control.name]


def test_hosts_of_a_group_with_no_conductor_are_reported_and_moved_to_another(fleet):
    real = fleet.lab.add_ironic(IronicPlan("rows", "ams", options={"conductor": {"conductor_group": "row-a"}}))
    fleet.ironic("rows")
    (host,) = fleet.running(1, conductor_group="row-a")
    real.configure({"conductor": {"conductor_group": "row-b"}})
    real.restart()

    # A sweep during the restart may find no live conductor at all, and report the group with no other beside it.
    stranded = [{"conductor_group": "row-a", "hosts": 1, "live_groups": ["row-b"]}]
    wait_for(lambda: Ironic.objects.get().assessment.get("groups") == stranded, f"the report {stranded}")

    ironic_records.regroup(SYSTEM, "rows", {"conductor_group": "row-a", "to": "row-b"})
    wait_for(lambda: fleet.node(host)["conductor_group"] == "row-b")
    fleet.run("power", host, action="off")
    assert fleet.machine(host).power() == "off"


def test_rule_1_a_failover_does_not_forget_what_was_done_behind_our_back(fleet, proxy):
    primary, _ = fleet.pair(fencing="passive")
    real = fleet.lab.ironics["ams-1"]
    deployed, unstamped, doubled = fleet.host_in("enrolled"), *fleet.running(2)
    spare = fleet.host_in("available")
    real.request("PUT", f"nodes/{deployed.node_uuid}/states/provision", {"target": "adopt"})
    real.request("PATCH", f"nodes/{unstamped.node_uuid}", [{"op": "add", "path": "/extra", "value": {}}])
    real.request("PATCH", f"nodes/{spare.node_uuid}", [{"op": "add", "path": "/automated_clean", "value": None}])
    fleet.ironic("fra-1")
    fleet.lab.ironics["fra-1"].request("POST", "nodes", {"driver": "fake-hardware", "uuid": str(doubled.node_uuid)})
    wait_for(lambda: Drift.objects.count() == 2 and snapshot_of(spare)["node"]["automated_clean"] is None)
    wait_for(Host.objects.filter(pk=deployed.pk, node_state="active").exists)
    away(proxy)

    assert f"Not moved: {doubled.name}." in fleet.run("failover", primary, ends="failed").error_detail

    assert fleet.run("clean", deployed, ends="failed").error_code == "drift"
    assert (fleet.node(spare)["provision_state"], fleet.node(spare)["automated_clean"]) == ("available", None)
    back(proxy)
    wait_for(lambda: states(fleet, "ams-1") == {unstamped.name: ("active", True), doubled.name: ("active", False)})
    wait_for(Drift.objects.filter(host=unstamped, kind="duplicate").exists)
    assert fleet.log() == []
