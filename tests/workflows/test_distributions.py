"""Ironics with the settings of Metal3's ironic-image and of Bifrost, both of which force power states."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.lab.plan import IronicPlan
from inventory.models import Tombstone
from tests.support.raw_ironic import Node
from tests.support.waiting import wait_for
from workflows.ironic.client import IronicClient
from workflows.ironic.plain_verification import set_driver_aside

pytestmark = pytest.mark.extended

# A power sync comes only when a test asks for it.
ON_DEMAND = {"conductor": {"sync_power_state_interval": 3600}}
METAL3 = IronicPlan("metal3", "ams", distribution="ironic-image", options=ON_DEMAND)
BIFROST = IronicPlan("bifrost", "ams", auth="http_basic", distribution="bifrost", options=ON_DEMAND)


def run_on_all(fleet, kind, hosts, **params):
    for operation in [fleet.request(kind, host, **params) for host in hosts]:
        fleet.finish(operation)


def test_hosts_are_provisioned_and_moved_on_both_distributions_and_only_an_unfenced_one_powers_them(fleet):
    with ThreadPoolExecutor() as pool:
        old, _ = pool.map(fleet.lab.add_ironic, [METAL3, BIFROST])
    fleet.ironic("bifrost")
    primary = fleet.ironic("metal3", standby="bifrost")
    on_metal3 = [fleet.host(), fleet.host(ipmi=True)]
    on_bifrost = [fleet.host(), fleet.host(ipmi=True), fleet.host()]
    everyone = on_metal3 + on_bifrost
    image = fleet.image()

    run_on_all(fleet, "enroll", on_metal3, ironic="metal3")
    run_on_all(fleet, "enroll", on_bifrost, ironic="bifrost")
    run_on_all(fleet, "inspect", everyone)
    run_on_all(fleet, "clean", everyone)
    assert {fleet.machine(host).running() for host in everyone} == {"agent"}, "fast track leaves it running"
    # This one's agent still calls the Ironic that cleaned it.
    fleet.run("migrate", on_bifrost.pop(), target="metal3")
    run_on_all(fleet, "provision", everyone, image=image)

    for host in map(fleet.fresh, everyone):
        machine = fleet.machine(host)
        assert (host.serial, host.hardware["memory_mb"]) == (machine.serial, machine.hardware.model.memory_gib * 1024)
        assert machine.running() == "disk"
        assert fleet.lab.images[image].url in machine.disks().values()

    mark = fleet.lab.mark()
    run_on_all(fleet, "migrate", on_bifrost, target="metal3")
    assert fleet.lab.log(since=mark) == []

    old.freeze()
    fleet.confirm(failover := fleet.run("failover", primary, ends="waiting"))
    fleet.finish(failover)
    assert [node["provision_state"] for node in fleet.nodes("bifrost")] == ["active"] * 5
    assert fleet.lab.log(since=mark) == []

    # The old Ironic had only hung. With no tombstones, two of its copies are out of the clean-up's reach.
    run_on_all(fleet, "power", everyone, action="off")
    Tombstone.objects.filter(host_id__in=[host.pk for host in on_metal3]).delete()
    unfenced, mark = {host.name for host in on_metal3}, fleet.lab.mark()
    old.thaw()
    wait_for(lambda: {node["name"] for node in fleet.nodes("metal3")} == unfenced, "the clean-up")
    old.sync_power()
    wait_for(lambda: {entry.machine for entry in fleet.lab.log(kind="boot", since=mark)} == unfenced, "a forced power")
    assert {entry.machine for entry in fleet.lab.log(since=mark)} == unfenced


def test_ironic_image_deletes_an_idracs_jobs_for_other_clients_and_not_for_ironyard(fleet):
    real = fleet.lab.add_ironic(METAL3)
    control = fleet.machines.take()
    Node(real, control, driver="idrac", boot_interface="ipxe").move("manage", "manageable")
    assert [entry.detail["body"] for entry in fleet.log(control)] == [{"JobID": "JID_CLEARALL"}]
    mark = fleet.lab.mark()

    def dell(machine):
        return machine.bmc_url("idrac-virtualmedia")

    def driver(host):
        node = fleet.node(host)
        return {key: node[key] for key in node if key.endswith("_interface")} | {"driver": node["driver"]}, set(
            node["extra"]
        )

    standby = fleet.ironic("metal3", accepts_hosts=False)
    primary = fleet.ironic("ams-1", standby="metal3")
    moved, failed_over = fleet.running(2, bmc_address=dell, ironic="ams-1")
    before = driver(moved)
    new = fleet.host(bmc_address=dell, bmc_password="not-the-password")

    fleet.run("enroll", new, ironic="metal3", ends="failed")
    fleet.edit(new, bmc_password=fleet.machine(new).bmc_password)
    fleet.run("enroll", new, ironic="metal3")
    # A verification that was cut short leaves the plain driver, and the next edit or operation puts the own one back.
    assert (
        set_driver_aside(IronicClient(standby), fleet.node(new) | {"provision_state": "enroll"})["driver"] == "redfish"
    )
    fleet.edit(new, bmc_verify_tls=False)
    wait_for(lambda: fleet.node(new)["driver"] == "idrac", "the driver to be put back")
    fleet.run("drill", primary)
    fleet.run("migrate", moved, target="metal3")
    fleet.confirm(failover := fleet.run("failover", primary, ends="waiting"))
    fleet.finish(failover)

    assert fleet.lab.log(since=mark) == []
    assert driver(moved) == driver(failed_over) == before
    assert (fleet.node(new)["management_interface"], fleet.fresh(new).state) == ("idrac-redfish", "enrolled")
