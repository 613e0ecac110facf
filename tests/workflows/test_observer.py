"""Reaching Ironics of different kinds, and following them."""

import pytest

from deploy.embedded.ports import free_port
from deploy.lab.plan import IronicPlan
from inventory.base.errors import Conflict
from inventory.models import Drift, Event, Host, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.waiting import wait_for
from workflows.ironic import client
from workflows.runtime.sharding import WorkerShard

SPARSE_AND_OLD = {
    "DEFAULT": {
        "pin_release_version": "21.4",
        "enabled_hardware_types": "redfish",
        "enabled_boot_interfaces": "redfish-virtual-media",
        "enabled_raid_interfaces": "no-raid",
        "enabled_firmware_interfaces": "no-firmware",
    }
}


def wait_for_sweeps(name, count=2):
    for _ in range(count):
        seen = Ironic.objects.get(name=name).last_seen
        wait_for(Ironic.objects.filter(name=name, last_seen__gt=seen).exists, "another sweep")


def create_node(fleet, machine=None, **fields):
    ironic = fleet.lab.ironics["ams-1"]
    document = {"driver": "fake-hardware"}
    if machine:
        document = {"driver": "redfish", "driver_info": machine.driver_info, "boot_interface": "redfish-virtual-media"}
    node = ironic.request("POST", "nodes", document | fields).json()
    if machine:
        ironic.request("POST", "ports", {"node_uuid": node["uuid"], "address": machine.boot_mac})
    return node


def test_a_private_ca_and_basic_auth_are_each_needed_and_each_named_when_wrong(fleet):
    real = fleet.lab.ironics["ams-2"]
    assert "not trusted" in fleet.ironic("ams-2", status="degraded", ca_certificate="", password="wrong").status_detail

    ironic_records.edit_ironic(SYSTEM, "ams-2", {"ca_certificate": real.ca_certificate})
    wait_for(Ironic.objects.filter(status_detail__contains="refused our credentials").exists)
    ironic_records.edit_ironic(SYSTEM, "ams-2", {"password": real.password})

    ironic = fleet.wait_for_status("ams-2", "up")
    assert [(c.hostname, c.alive, "redfish" in c.drivers) for c in ironic.conductors.all()] == [("ams-2", True, True)]
    assert fleet.node(fleet.host_in("enrolled"))["provision_state"] == "manageable"


def test_an_old_ironic_behind_keystone_is_asked_only_for_what_it_offers(fleet, monkeypatch):
    real = fleet.lab.add_ironic(IronicPlan("old", "ams", auth="keystone", options=SPARSE_AND_OLD))
    assert "Keystone of old refused" in fleet.ironic("old", status="degraded", password="wrong").status_detail
    ironic_records.edit_ironic(SYSTEM, "old", {"password": real.password})
    assert fleet.wait_for_status("old", "up").api_version == "1.82"

    host = fleet.host_in("enrolled")
    fleet.run("inspect", host, method="redfish")
    fleet.run("clean", host)
    fleet.run("provision", host, image=fleet.image())
    assert (fleet.node(host)["raid_interface"], fleet.machine(host).running()) == ("no-raid", "disk")

    waiting = fleet.request("enroll", fleet.host(bmc_address=lambda machine: machine.bmc_url("ipmi")))
    wait_for(Operation.objects.filter(pk=waiting.pk, note__contains="old does not offer the ipmi driver").exists)

    monkeypatch.setattr(client, "OLDEST_API", (1, 90))
    assert "needs 1.90" in fleet.wait_for_status("old", "degraded").status_detail


def test_an_ironic_that_refuses_connections_goes_from_degraded_to_down(fleet):
    fleet.ironic(status="degraded", url=f"http://127.0.0.1:{free_port()}")

    # The silence counts from the Ironic's creation, so a short limit from the start could pass before the first poll.
    Ironic.objects.update(down_after_seconds=1)
    fleet.wait_for_status("ams-1", "down")

    assert Ironic.objects.get().status_detail == "Cannot connect to ams-1: Connection refused."
    assert [
        event.type for event in Event.objects.filter(object="ironic").exclude(type="ironic.updated").order_by("pk")
    ] == [
        "ironic.created",
        "ironic.degraded",
        "ironic.down",
    ]


def test_other_peoples_nodes_are_listed_followed_and_dropped(fleet, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    fleet.ironic()
    real, machine = fleet.lab.ironics["ams-1"], fleet.machines.take()
    machine.install()
    node = create_node(fleet, machine, name="metal3~worker-0")
    nameless = [create_node(fleet)["uuid"] for _ in range(3)]
    real.request("PUT", f"nodes/{node['uuid']}/states/provision", {"target": "manage"})

    host = wait_for(Host.objects.filter(state="enrolled", boot_mac=machine.boot_mac).first)

    assert (host.name, host.managed, host.power) == ("metal3~worker-0", False, "on")
    assert (host.bmc_address, host.has_bmc_credentials) == (machine.bmc_address, False)
    wait_for(lambda: Host.objects.filter(name__in=nameless, state="new").count() == 3)
    real.request("DELETE", f"nodes/{nameless[0]}")
    wait_for(lambda: Host.objects.count() == 3)


def test_power_health_and_maintenance_changed_elsewhere_are_followed(fleet):
    host = fleet.host_in("enrolled")
    machine = fleet.machine(host)

    machine.set_power("on")
    machine.set_health("Critical")
    fleet.lab.ironics["ams-1"].sync_power()

    wait_for(Host.objects.filter(power="on", health="Critical").exists, "Ironic's power sync")
    fleet.lab.ironics["ams-1"].request("PUT", f"nodes/{host.node_uuid}/maintenance", {"reason": "by hand"})
    wait_for(Host.objects.filter(maintenance=True, maintenance_reason="by hand").exists)


def test_an_unchanged_sweep_writes_no_host_and_no_event(fleet):
    host = fleet.host_in("enrolled")
    create_node(fleet, name="theirs")
    wait_for(lambda: Host.objects.count() == 2)
    fleet.lab.ironics["ams-1"].request("PUT", f"nodes/{host.node_uuid}/maintenance", {})  # so that no sync changes it
    wait_for(Host.objects.filter(maintenance=True).exists)
    wait_for_sweeps("ams-1")
    before = list(Host.objects.values_list("pk", "version").order_by("pk")), Event.objects.count()

    wait_for_sweeps("ams-1", 3)

    assert (list(Host.objects.values_list("pk", "version").order_by("pk")), Event.objects.count()) == before


def test_a_node_that_clashes_with_a_host_is_drift_and_blocks_its_enrollment(fleet):
    fleet.ironic()
    by_name, by_mac = fleet.host(), fleet.host()
    create_node(fleet, name=by_name.name)
    rival = create_node(fleet, fleet.machine(by_mac), name="rival")

    wait_for(
        lambda: set(Drift.objects.values_list("host", "kind")) == {(by_name.pk, "name_clash"), (by_mac.pk, "duplicate")}
    )
    # A poll that came before the rival had its port found only the BMC in common.
    wait_for(Drift.objects.filter(host=by_mac, detail__contains="has the MAC").exists)

    assert Host.objects.count() == 2
    assert fleet.run("enroll", by_name, ends="failed").error_code == "node_conflict"
    with pytest.raises(Conflict, match="may be one machine"):
        fleet.request("enroll", by_mac, ironic=fleet.ironic("ams-2").name)
    fleet.lab.ironics["ams-1"].request("DELETE", f"nodes/{rival['uuid']}")
    wait_for(lambda: Drift.objects.count() == 1)


def test_a_node_deleted_behind_our_back_is_reported_and_not_recreated(fleet):
    host = fleet.host_in("enrolled")

    fleet.lab.ironics["ams-1"].request("DELETE", f"nodes/{host.node_uuid}")

    assert wait_for(Drift.objects.first).kind == "missing"
    assert fleet.run("power", host, action="on", ends="failed").error_code == "node_missing"
    assert (fleet.nodes(), fleet.fresh(host).state) == ([], "enrolled")


def test_workers_share_the_ironics_out_and_take_over_from_one_that_left(transactional_db):
    first, second, everything = WorkerShard(), WorkerShard(), {1, 2, 3, 4}
    try:
        assert first.claim(everything, set()) == everything
        assert second.claim(everything, set()) == set()
        kept = first.claim(everything, at_work={1})
        assert 1 in kept and len(kept) == 2
        assert second.claim(everything, set()) == everything - kept
        first.close()
        wait_for(lambda: second.claim(everything, set()) == everything)
    finally:
        first.close()
        second.close()
