"""Each operation, on a real Ironic."""

import json

import pytest

from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.bmc import SCHEMES
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.operations.retry import retry_operation
from tests.support.waiting import wait_for

CLOUD_CONFIG = "#cloud-config\nusers:\n  - name: ünï\n    passwd: marker-user-data\n"
NETWORK = {
    "links": [{"id": "eth0", "type": "phy", "ethernet_mac_address": "52:54:00:00:00:01"}],
    "networks": [],
    "services": [],
}


def holding(machine, content):
    return [disk for disk, held in machine.disks().items() if held == content]


def test_enrolling_verifies_the_bmc_and_writes_nothing_to_it(fleet):
    host = fleet.host_in("new")
    fleet.machine(host).install()

    operation = fleet.run("enroll", host)

    host, node = fleet.fresh(host), fleet.node(host)
    assert (host.state, host.power, node["provision_state"]) == ("enrolled", "on", "manageable")
    assert host.routing_reason == "ams-1 was the only Ironic in ams that could take it."
    assert node["extra"]["ironyard"]["host"] == str(host.pk)
    assert [(step.name, step.state) for step in operation.steps.all()] == [
        ("register", "succeeded"),
        ("verify", "succeeded"),
    ]
    assert fleet.log() == []


def test_a_wrong_bmc_password_fails_in_ironics_words_and_can_be_corrected(fleet):
    host = fleet.host_in("new", bmc_password="not-the-password")

    failed = fleet.run("enroll", host, ends="failed")

    assert failed.error_code == "bmc_failed"
    assert "401" in failed.error_detail
    assert (fleet.fresh(host).state, fleet.fresh(host).error_code) == ("new", "bmc_failed")
    fleet.edit(host, bmc_password=fleet.machine(host).bmc_password)
    fleet.finish(retry_operation(SYSTEM, failed.pk))
    assert [node["provision_state"] for node in fleet.nodes()] == ["manageable"]
    assert fleet.fresh(host).error_code == ""


@pytest.mark.timings(retry_pauses=(600,))
def test_a_real_ironic_accepts_our_node_for_every_bmc_scheme(fleet, proxy):
    # Nothing answers at the IPMI addresses, so every enrollment is kept before the first call of its second step.
    proxy.meddle = lambda call: "swallow" if call.verb == "manage" or "'/driver'" in str(call.body) else None
    made = {
        scheme: fleet.host(bmc_address=lambda machine, scheme=scheme: machine.bmc_url(scheme)) for scheme in SCHEMES
    }
    started = [fleet.request("enroll", host) for host in made.values()]
    for operation in started:
        wait_for(operation.steps.filter(name="register", state="succeeded").exists, f"{operation} to register")

    nodes = {scheme: fleet.node(host) for scheme, host in made.items()}

    assert {
        scheme: (node["driver"], node["boot_interface"], node["raid_interface"]) for scheme, node in nodes.items()
    } == {
        "ipmi": ("ipmi", "ipxe", "no-raid"),
        "libvirt": ("ipmi", "ipxe", "no-raid"),
        "redfish": ("redfish", "ipxe", "redfish"),
        "ilo5-redfish": ("redfish", "ipxe", "redfish"),
        "redfish-virtualmedia": ("redfish", "redfish-virtual-media", "redfish"),
        "ilo5-virtualmedia": ("redfish", "redfish-virtual-media", "redfish"),
        "redfish-uefihttp": ("redfish", "redfish-https", "redfish"),
        "idrac-redfish": ("idrac", "ipxe", "idrac-redfish"),
        "idrac-virtualmedia": ("idrac", "idrac-redfish-virtual-media", "idrac-redfish"),
    }
    for scheme, node in nodes.items():
        verdict = fleet.lab.ironics["ams-1"].request("GET", f"nodes/{node['uuid']}/validate").json()
        assert verdict["power"]["result"] and verdict["management"]["result"], (scheme, verdict)


def test_a_self_signed_bmc_is_refused_until_verification_is_turned_off(fleet):
    host = fleet.host_in("new", bmc_address=lambda machine: machine.bmc_url(tls=True, ipv6=fleet.lab.has_ipv6))

    assert "certificate" in fleet.run("enroll", host, ends="failed").error_detail.partition("said")[2]

    fleet.edit(host, bmc_verify_tls=False)
    fleet.run("enroll", host)
    assert fleet.node(host)["provision_state"] == "manageable"


def test_the_agent_and_redfish_give_hardware_in_one_form(fleet):
    by_agent, by_redfish = fleet.hosts_in("enrolled", 2, boot_mac=None)

    for operation in [
        fleet.request("inspect", by_agent, method="agent"),
        fleet.request("inspect", by_redfish, method="redfish"),
    ]:
        fleet.finish(operation)

    by_agent, by_redfish = fleet.fresh(by_agent), fleet.fresh(by_redfish)
    for host in (by_agent, by_redfish):
        machine = fleet.machine(host)
        assert sorted(nic["mac"] for nic in host.hardware["nics"]) == sorted(machine.macs)
        assert [disk["size_bytes"] for disk in host.hardware["disks"]] == [
            disk["size"] for disk in machine.hardware.disks
        ]
        assert host.hardware["memory_mb"] > 1024
        assert (host.state, host.hardware["cpu"]["architecture"]) == ("enrolled", "x86_64")
    assert by_agent.hardware.keys() == by_redfish.hardware.keys()
    assert by_agent.serial == fleet.machine(by_agent).serial
    assert all(nic["switch_port"] for nic in by_agent.hardware["nics"] if nic["ipv4"])
    assert fleet.log(fleet.machine(by_redfish)) == []


def test_inspecting_an_available_host_leaves_it_available_and_erases_nothing(fleet):
    host = fleet.host_in("available")
    mark = fleet.lab.mark()

    fleet.run("inspect", host, method="agent")

    node = fleet.node(host)
    assert (fleet.fresh(host).state, node["provision_state"], node["automated_clean"]) == (
        "available",
        "available",
        True,
    )
    assert fleet.lab.log(kind="disk_erase", since=mark) == []


def test_provision_rebuild_and_deprovision_touch_the_disks_that_they_name(fleet):
    host = fleet.host_in(
        "available", boot_mode="legacy", root_device=lambda m: {"serialNumber": m.hardware.disks[1]["serial"]}
    )
    machine = fleet.machine(host)
    data_disk, root_disk = (disk["name"] for disk in machine.hardware.disks[:2])

    fleet.run(
        "provision", host, image=fleet.image(), user_data=CLOUD_CONFIG, network_data=NETWORK, meta_data={"rack": "a"}
    )

    assert holding(machine, fleet.lab.images["debian-12"].url) == [root_disk]
    drive = machine.config_drive()
    assert (drive["user_data"], drive["network_data"]) == (CLOUD_CONFIG, NETWORK)
    assert {"rack": "a", "uuid": str(host.pk), "local-hostname": host.name}.items() <= drive["meta_data"].items()
    assert (machine.running(), fleet.log(machine, "boot")[-1].detail["mode"]) == ("disk", "Legacy")
    assert (fleet.fresh(host).state, fleet.fresh(host).image_name) == ("provisioned", "debian-12")

    machine.write_disk(data_disk, "customer data")
    fleet.edit(host, root_device={"deviceName": data_disk})
    mark = fleet.lab.mark()
    fleet.run("rebuild", host, image=fleet.image("ubuntu-24.04"))

    assert holding(machine, fleet.lab.images["ubuntu-24.04"].url) == [root_disk]
    assert holding(machine, "customer data") == [data_disk]
    assert machine.config_drive()["user_data"] == CLOUD_CONFIG
    assert fleet.lab.log(kind="disk_erase", since=mark) == []

    fleet.run("deprovision", host)

    assert set(machine.disks().values()) == {None}
    assert (fleet.fresh(host).state, fleet.fresh(host).image_name, fleet.node(host)["provision_state"]) == (
        "available",
        None,
        "available",
    )


def test_ignition_reaches_a_network_booted_machine_from_its_sites_mirror(fleet):
    host = fleet.host_in("available", "fra", bmc_address=lambda machine: machine.bmc_url("redfish"))
    real = fleet.lab.images["flatcar-stable"]
    image = fleet.image("flatcar-stable", url=real.url + ".elsewhere", mirrors={"fra": real.url})
    ignition = {"ignition": {"version": "3.4.0"}, "passwd": {"users": [{"name": "core"}]}}

    fleet.run("provision", host, image=image, user_data=ignition)

    assert json.loads(fleet.machine(host).config_drive()["user_data"]) == ignition
    assert holding(fleet.machine(host), real.url)


def test_a_live_iso_boots_with_no_image_written_and_can_be_rebuilt_onto_disk(fleet):
    host = fleet.host_in("available", boot_mode="UEFISecureBoot")
    machine = fleet.machine(host)

    fleet.run("provision", host, image=fleet.image("rescue-live"))

    assert machine.running() == "live_iso"
    assert fleet.log(kind="image_write") == []
    assert any(entry.detail["body"] == {"SecureBootEnable": True} for entry in fleet.log(kind="bmc_write"))

    fleet.run("rebuild", host, image=fleet.image())

    assert machine.running() == "disk"
    assert len(fleet.log(kind="image_write")) == 1
    with pytest.raises(InvalidInput, match="cannot rebuild a running host onto a live ISO"):
        fleet.request("rebuild", host, image="rescue-live")


def test_a_dead_image_url_fails_the_host_until_it_is_provisioned_again(fleet):
    host = fleet.host_in("available")
    good = fleet.lab.images["debian-12"].url
    images.edit_image(SYSTEM, fleet.image(), {"url": good + ".gone"})

    failed = fleet.run("provision", host, image="debian-12", user_data=CLOUD_CONFIG, skip_checks=True, ends="failed")

    assert "404" in failed.error_detail
    assert fleet.fresh(host).state == "failed"
    images.edit_image(SYSTEM, "debian-12", {"url": good})
    fleet.finish(retry_operation(SYSTEM, failed.pk))
    assert fleet.machine(host).config_drive()["user_data"] == CLOUD_CONFIG
    assert (fleet.fresh(host).state, fleet.fresh(host).error_code) == ("provisioned", "")


def test_a_host_whose_cleaning_failed_is_cleaned_by_asking_again(fleet):
    host = fleet.host_in("enrolled")
    fleet.machine(host).fail_next("erase")

    assert fleet.run("clean", host, ends="failed").error_code == "erase_failed"
    assert fleet.fresh(host).state == "failed"

    fleet.run("clean", host)
    assert (fleet.node(host)["provision_state"], len(fleet.log(kind="disk_erase"))) == ("available", 1)


def test_each_power_action_reaches_the_machine_once(fleet):
    host = fleet.host_in("enrolled")
    machine = fleet.machine(host)

    for action, power in [
        ("on", "on"),
        ("on", "on"),
        ("reboot", "on"),
        ("soft_off", "off"),
        ("on", "on"),
        ("off", "off"),
    ]:
        fleet.run("power", host, action=action)
        assert (machine.power(), fleet.fresh(host).power) == (power, power)

    assert len(fleet.log(kind="boot")) == 3


def test_a_bmc_that_refuses_a_power_action_fails_it_and_a_new_password_reaches_the_node(fleet):
    host = fleet.host_in("enrolled")
    fleet.machine(host).set_bmc_password("rotated-by-hand")

    assert "401" in fleet.run("power", host, action="on", ends="failed").error_detail
    assert fleet.fresh(host).state == "enrolled"

    fleet.edit(host, bmc_password="rotated-by-hand")
    fleet.run("power", host, action="on")
    assert fleet.machine(host).power() == "on"


def test_maintenance_reaches_the_node_and_refuses_other_operations(fleet):
    host = fleet.host_in("enrolled")

    fleet.run("maintenance", host, on=True, reason="new DIMM")

    assert (fleet.node(host)["maintenance"], fleet.node(host)["maintenance_reason"]) == (True, "new DIMM")
    with pytest.raises(Conflict, match="new DIMM"):
        fleet.request("power", host, action="on")
    fleet.run("maintenance", host, on=False)
    assert (fleet.node(host)["maintenance"], fleet.fresh(host).maintenance) == (False, False)


def test_edits_to_a_running_host_reach_its_node_and_never_its_machine(fleet):
    host = fleet.host_in("provisioned")
    machine, mark = fleet.machine(host), fleet.lab.mark()

    fleet.edit(
        host, name="renamed", protected=True, bmc_address=machine.bmc_url("redfish", tls=True), bmc_verify_tls=False
    )

    node = wait_for(lambda: (node := fleet.node(host))["protected"] and node)
    assert (node["name"], node["boot_interface"], node["deploy_interface"]) == ("renamed", "ipxe", "direct")
    assert node["driver_info"]["redfish_address"] == machine.redfish_address(tls=True)
    assert (node["provision_state"], node["maintenance"]) == ("active", False)
    assert fleet.lab.log(since=mark) == []

    fleet.edit(host, protected=False)
    fleet.run("deprovision", host)
    assert fleet.node(host)["provision_state"] == "available"


def test_forgetting_a_running_host_removes_its_node_and_leaves_the_machine(fleet):
    host = fleet.host_in("provisioned")
    fleet.edit(host, protected=True)
    wait_for(lambda: fleet.node(host)["protected"])
    mark = fleet.lab.mark()

    operation = fleet.request("forget", host)

    assert not Host.objects.exists()
    fleet.finish(operation)
    wait_for(lambda: fleet.nodes() == [], "the node to be deleted")
    assert (fleet.lab.log(since=mark), fleet.machine(host).running()) == ([], "disk")
    assert Operation.objects.filter(subject_id=str(host.pk)).count() == 1
