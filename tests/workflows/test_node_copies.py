"""What a node has that a copy could silently lack, on real Ironics."""

import json

from deploy.lab.loopback import direct_session
from inventory.models import Drift, Host
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from tests.support.proxy import Proxy, ironic_error
from tests.support.waiting import wait_for
from tests.workflows.foreign_nodes import call


def stored(fleet, host, column):
    """The value as the host's Ironic holds it, with nothing masked."""
    with fleet.lab.ironics[fleet.fresh(host).ironic.name].database() as database:
        found = database.execute(f"SELECT {column} FROM nodes WHERE uuid = ?", [str(host.node_uuid)])
        return json.loads(found.fetchone()[0])


def change(fleet, host, path, value):
    ironic, patch = fleet.lab.ironics[fleet.fresh(host).ironic.name], [{"op": "add", "path": path, "value": value}]
    wait_for(lambda: ironic.request("PATCH", f"nodes/{host.node_uuid}", patch).ok)


def adopted(fleet, name, **document):
    ironic = fleet.lab.ironics["ams-1"]
    node = call(ironic, "POST", "nodes", {"name": name, **document})["uuid"]
    wait_for(lambda: ironic.request("PUT", f"nodes/{node}/states/provision", {"target": "manage"}).ok)
    wait_for(lambda: not call(ironic, "GET", f"nodes/{node}")["target_provision_state"])
    assert not call(ironic, "GET", f"nodes/{node}")["last_error"]
    host = wait_for(Host.objects.filter(name=name, node_state="manageable").first)
    fleet.run("adopt", host)
    return fleet.fresh(host)


def blocked(ironic="ams-1"):
    return {host.name: " ".join(problems) for host, problems in get_readiness(SYSTEM, ironic).blocked}


def test_rule_10_a_vif_on_a_port_group_stops_a_move(fleet):
    fleet.pair()
    source, (host,) = fleet.lab.ironics["ams-1"], fleet.running(1)
    call(source, "POST", "portgroups", {"node_uuid": str(host.node_uuid), "name": "bond0"})
    with source.database() as database:
        database.execute("UPDATE portgroups SET internal_info = ?", [json.dumps({"tenant_vif_port_id": "vif-1"})])

    assert "Neutron port" in fleet.run("migrate", host, target="ams-2", ends="failed").error_detail
    assert ("Neutron port" in blocked()[host.name], fleet.nodes("ams-2")) == (True, [])


def test_child_nodes_are_listed_and_neither_they_nor_their_parents_move(fleet):
    fleet.pair()
    source, (parent, child) = fleet.lab.ironics["ams-1"], fleet.running(2)
    card = {"driver": "fake-hardware", "parent_node": str(parent.node_uuid)}
    # This one is reached through its parent's BMC, which does not make it a second node of that machine.
    call(source, "POST", "nodes", card | {"driver": "redfish", "driver_info": fleet.machine(parent).driver_info})
    change(fleet, child, "/parent_node", str(parent.node_uuid))

    assert "child nodes" in fleet.run("migrate", parent, target="ams-2", ends="failed").error_detail
    call(source, "POST", "nodes", card | {"name": "dpu-1"})
    wait_for(lambda: "child of another" in blocked().get(child.name, "") and Host.objects.filter(name="dpu-1").exists())
    assert ("child nodes" in blocked()[parent.name], list(Drift.objects.all())) == (True, [])


def test_a_value_with_a_mask_inside_is_restored_or_lost_and_never_written(fleet, proxy):
    fleet.pair()
    host, url = fleet.host_in("available"), f"{fleet.lab.images['rescue-live'].url}?image_token=abc&type=x"
    fleet.run("provision", host, image=fleet.image("rescue-live", url=url))
    change(fleet, host, "/driver_info/kernel_append_params", "quiet token=abc")

    proxy.spoil(ironic_error(400, "No."), lambda call: call.verb == "rebuild")
    fleet.run("rebuild", host, image=fleet.image(), ends="failed")
    after_the_undo = stored(fleet, host, "instance_info")["boot_iso"]
    move = fleet.run("migrate", host, target="ams-2")

    assert (after_the_undo, stored(fleet, host, "instance_info")["boot_iso"]) == (url, url)
    assert "kernel_append_params" not in stored(fleet, host, "driver_info")
    lost = move.steps.get(name="preflight").detail
    assert ("kernel_append_params" in lost, "boot_iso" in lost, "abc" in lost) == (True, False, False)

    change(fleet, host, "/instance_info/boot_iso", url.replace("?", "?by=hand&"))
    assert "boot_iso" in fleet.run("migrate", host, target="ams-1", ends="failed").error_detail


def test_a_password_is_asked_for_and_passed_on_whatever_the_driver_is_called(fleet):
    fleet.ironic("ams-1")
    machine = fleet.machines.take(ipmi=True)
    interfaces = {"power_interface": "ipmitool", "management_interface": "ipmitool"}
    host = adopted(fleet, "odd-1", driver="fake-hardware", driver_info=machine.driver_info, **interfaces)
    assert (host.bmc_address, host.recoverable) == (None, False)

    # As an earlier release recorded it.
    Host.objects.update(node_has_password=False)
    wait_for(lambda: not fleet.fresh(host).recoverable)
    machine.set_bmc_password("rotated")
    fleet.edit(host, bmc_password="rotated")

    wait_for(lambda: stored(fleet, host, "driver_info")["ipmi_password"] == "rotated")
    assert fleet.fresh(host).recoverable


def test_a_bmc_behind_a_gateway_keeps_its_service_root_through_an_edit_and_a_move(fleet):
    fleet.pair()
    machine = fleet.machines.take()
    with direct_session() as session:
        root = session.get(f"{machine.redfish_address()}/redfish/v1/").content
    gateway = Proxy(machine.redfish_address())
    gateway.meddle = lambda call: {"/bmc7/redfish/v1/": (200, root), "/redfish/v1/": (404, b"{}")}.get(call.path)
    address = f"{gateway.url}/bmc7/redfish/v1/"
    try:
        host = adopted(fleet, "far-1", driver="redfish", driver_info=machine.driver_info | {"redfish_address": address})
        fleet.edit(host, bmc_password=machine.bmc_password)
        wait_for(lambda: not fleet.fresh(host).bmc_edited)
        assert (fleet.node(host)["driver_info"]["redfish_address"], fleet.fresh(host).error_code) == (address, "")

        fleet.run("migrate", host, target="ams-2")

        assert fleet.node(host)["driver_info"]["redfish_address"] == address
    finally:
        gateway.close()
