"""Ironic 2023.1, the oldest release that Ironyard supports, alone and beside the newest."""

import json

import pytest

from deploy.lab.plan import IronicPlan
from inventory.models import Drift, Host
from tests.support.raw_ironic import Node
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

OLD, NEW = "old", "ams-1"


def add_old(fleet, **plan):
    real = fleet.lab.add_ironic(IronicPlan(OLD, "ams", release="oldest", **plan))
    assert fleet.ironic(OLD).api_version == "1.82"
    return real


def run_all(fleet, kind, hosts, **params):
    for operation in [fleet.request(kind, host, **params) for host in hosts]:
        fleet.finish(operation)


def expect_running(fleet, ironic, hosts):
    """It has these nodes and no others. A stale copy that a power sync had locked is deleted a little later."""
    wait_for(lambda: len(fleet.nodes(ironic)) <= len(hosts), f"the stale copies to go from {ironic}")
    found = {node["name"]: (node["provision_state"], node["maintenance"]) for node in fleet.nodes(ironic)}
    assert found == {host.name: ("active", False) for host in hosts}


def fail_over(fleet, source, target):
    fleet.lab.ironics[source].kill()
    failover = fleet.run("failover", fleet.wait_for_status(source, "degraded"), target=target, ends="waiting")
    fleet.confirm(failover)
    fleet.finish(failover)


def test_redfish_and_ipmi_hosts_move_between_the_oldest_and_the_newest_release_with_no_bmc_write(fleet):
    began_old = [fleet.host(), fleet.host(ipmi=True)]
    began_new = [fleet.host(bmc_address=lambda machine: machine.bmc_url("redfish")), fleet.host(ipmi=True)]
    everyone = began_old + began_new
    old = add_old(fleet)
    fleet.ironic(NEW)
    run_all(fleet, "enroll", began_old, ironic=OLD)
    run_all(fleet, "enroll", began_new, ironic=NEW)
    run_all(fleet, "clean", everyone)
    run_all(fleet, "provision", everyone, image=fleet.image(), user_data="#cloud-config\n{}\n")
    expect_running(fleet, OLD, began_old)
    expect_running(fleet, NEW, began_new)
    for machine in map(fleet.machine, everyone):
        assert fleet.lab.images["debian-12"].url in machine.disks().values()
        assert (machine.running(), machine.config_drive()["user_data"]) == ("disk", "#cloud-config\n{}\n")
        assert fleet.log(machine, "bmc_write"), "The log would not show a write to this BMC."
    provisioned = fleet.lab.mark()

    run_all(fleet, "migrate", began_old, target=NEW)
    run_all(fleet, "migrate", began_new, target=OLD)
    expect_running(fleet, OLD, began_new)
    expect_running(fleet, NEW, began_old)

    fleet.run("drill", fleet.ironic(OLD), target=NEW)
    fail_over(fleet, OLD, NEW)
    expect_running(fleet, NEW, everyone)
    old.start()
    expect_running(fleet, OLD, [])
    fleet.wait_for_status(OLD, "up")

    fleet.run("drill", fleet.ironic(NEW), target=OLD)
    fail_over(fleet, NEW, OLD)
    expect_running(fleet, OLD, everyone)

    assert fleet.lab.log(since=provisioned) == []
    assert set(Host.objects.values_list("ironic__name", "state", "error_code")) == {(OLD, "provisioned", "")}
    wait_for(lambda: not Drift.objects.exists(), "no drift to be left")

    run_all(fleet, "power", began_old, action="reboot")
    run_all(fleet, "rebuild", began_new, image=fleet.image("ubuntu-24.04"))
    assert [fleet.machine(host).running() for host in everyone] == ["disk"] * 4
    for host in began_new:
        assert fleet.lab.images["ubuntu-24.04"].url in fleet.machine(host).disks().values()


def store_inventory(old, node_uuid, serial):
    """Add the row that Ironic 2023.1 adds whenever ironic-inspector has inspected the node."""
    inventory = json.dumps({"hostname": "a", "system_vendor": {"serial_number": serial}, "memory": {"physical_mb": 1}})
    with old.database() as database:
        database.execute(
            "INSERT INTO node_inventory (version, inventory_data, plugin_data, node_id) "
            "SELECT '1.0', ?, '{}', id FROM nodes WHERE uuid = ?",
            (inventory, str(node_uuid)),
        )


def test_a_node_that_the_oldest_release_inspected_twice_can_be_adopted_and_inspected(fleet):
    old = add_old(fleet, auth="keystone", tls=True)
    node = Node(old, fleet.machines.take(), name="twice")
    node.move("manage", "manageable")
    for serial in ("first", "second"):
        store_inventory(old, node.uuid, serial)
    assert old.request("GET", f"{node.path}/inventory").status_code == 500
    host = wait_for(Host.objects.filter(name="twice", state="enrolled").first)

    adoption = fleet.run("adopt", host)
    inspection = fleet.run("inspect", host, method="redfish")

    for step in (adoption.steps.get(name="take_charge"), inspection.steps.get(name="store_hardware")):
        assert "inspected more than once" in step.detail
    assert fleet.fresh(host).hardware["memory_mb"] == int(node.read()["properties"]["memory_mb"])


def test_a_redfish_inspection_in_the_oldest_release_does_not_pass_off_the_agents_old_report_as_new(fleet):
    old = add_old(fleet)
    node = Node(old, fleet.machines.take(), name="once")
    node.move("manage", "manageable")
    store_inventory(old, node.uuid, "first")
    host = wait_for(Host.objects.filter(name="once", state="enrolled").first)
    fleet.run("adopt", host)
    assert fleet.fresh(host).hardware["memory_mb"] == 1

    inspection = fleet.run("inspect", host, method="redfish")

    host = fleet.fresh(host)
    assert (host.hardware["memory_mb"], host.serial) == (int(node.read()["properties"]["memory_mb"]), "first")
    assert "keeps no inventory from the redfish interface" in inspection.steps.get(name="store_hardware").detail


def test_work_beyond_the_concurrency_limit_of_the_oldest_release_waits_for_a_slot(fleet):
    add_old(fleet, options={"conductor": {"max_concurrent_deploy": 1}})
    first, second = fleet.hosts_in("available", 2)
    fleet.machine(first).hold("write_image")
    ahead = fleet.request("provision", first, image=fleet.image())
    fleet.machine(first).wait_until_held()

    behind = fleet.request("provision", second, image=fleet.image())

    wait_for(behind.steps.filter(name="deploy", detail__contains="concurrent action limit").exists)
    fleet.machine(first).release()
    fleet.finish(ahead)
    fleet.finish(behind)
    assert len(fleet.log(fleet.machine(second), "image_write")) == 1
