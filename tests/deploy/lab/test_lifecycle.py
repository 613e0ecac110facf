"""The simulated machines, as a real Ironic drives them."""

import pytest

from tests.support.raw_ironic import Node
from tests.support.waiting import wait_for


def test_a_machine_is_cleaned_deployed_and_cleaned_again(lab, machines):
    machine, image = machines.take("ams"), lab.images["debian-12"]
    machine.write_disk("/dev/sdb", "old data")
    node = Node(lab.ironics["ams-2"], machine)
    node.make_available()
    assert not any(machine.disks().values())

    node.set_image(image)
    drive = {"user_data": "#cloud-config\nhostname: één\n", "meta_data": {"a": 1}, "network_data": {"links": []}}
    node.move("active", "active", configdrive=drive)
    assert (machine.power(), machine.running(), machine.disks()["/dev/sda"]) == ("on", "disk", image.url)
    received = machine.config_drive()
    assert (received["user_data"], received["network_data"]) == (drive["user_data"], drive["network_data"])
    assert received["meta_data"]["a"] == 1

    node.move("deleted", "available")
    on_disks = [entry.kind for entry in machines.log(machine) if entry.kind in ("disk_erase", "image_write")]
    assert on_disks == ["disk_erase", "image_write", "disk_erase"]
    assert machines.log(machine, "bmc_write")
    assert machine.bmc_password not in repr(lab.log())


@pytest.mark.parametrize("boot", ["ipxe", "redfish-https"])
def test_a_network_boot_deploys_to_the_hinted_disk_in_any_site(lab, machines, boot):
    machine, image = machines.take("ams"), lab.images["debian-12"]
    node = Node(lab.ironics["fra-1"], machine, boot_interface=boot, automated_clean=False)
    node.make_available()
    node.set_image(image, root_device={"rotational": "true"})
    node.move("active", "active")
    assert {disk for disk, content in machine.disks().items() if content} == {"/dev/sdb"}
    assert machine.running() == "disk"


def test_a_wrong_checksum_or_a_disk_fault_fails_the_deploy_and_writes_nothing(lab, machines):
    machine, image = machines.take("ams"), lab.images["debian-12"]
    node = Node(lab.ironics["ams-1"], machine, automated_clean=False)
    node.make_available()
    node.set_image(image, image_checksum="0" * 64)
    node.move("active", "deploy failed")
    assert "checksum" in node.history()

    node.set_image(image)
    machine.fail_next("write_image")
    node.move("active", "deploy failed")
    assert "Input/output error" in node.history()
    assert not machines.log(machine, "image_write")


@pytest.mark.parametrize("boot", ["redfish-virtual-media", "ipxe"])
def test_a_live_iso_starts_no_agent(lab, machines, boot):
    machine = machines.take("ams")
    node = Node(lab.ironics["ams-1"], machine, boot_interface=boot, deploy_interface="ramdisk", automated_clean=False)
    node.make_available()
    node.set_instance(boot_iso=lab.images["rescue-live"].url)
    node.move("active", "active")
    assert [entry.detail["into"] for entry in machines.log(machine, "boot")] == ["live_iso"]


@pytest.mark.parametrize("method", ["agent", "redfish"])
def test_inspection_reports_the_hardware(lab, machines, method):
    machine = machines.take("ams")
    node = Node(lab.ironics["ams-1"], machine, inspect_interface=method)
    node.move("manage", "manageable")
    node.move("inspect", "manageable")
    found = node.call("GET", f"{node.path}/inventory")
    inventory = found["inventory"]
    assert inventory["system_vendor"]["serial_number"] == machine.serial
    assert inventory["cpu"]["count"] == machine.hardware.model.threads
    assert [nic["mac_address"] for nic in inventory["interfaces"]] == machine.macs
    assert [disk["serial"] for disk in inventory["disks"]] == [disk["serial"] for disk in machine.hardware.disks]
    if method == "agent":
        assert found["plugin_data"]["parsed_lldp"]["eno1"]["switch_system_name"] == f"ams-{machine.rack}-tor-a"


def test_a_held_agent_erases_nothing_until_released(lab, machines):
    machine = machines.take("ams")
    machine.install()
    machine.hold("erase")
    node = Node(lab.ironics["ams-1"], machine)
    node.move("manage", "manageable")
    node.begin("provide")
    machine.wait_until_held()
    wait_for(lambda: node.read()["provision_state"] == "clean wait")
    assert machine.disks()["/dev/sda"]

    machine.release()
    assert node.settle()["provision_state"] == "available"
    assert len(machines.log(machine, "disk_erase")) == 1


def test_each_bmc_has_its_own_password(lab, machines):
    changed, unchanged = machines.take("ams"), machines.take("ams")
    changed.set_bmc_password("rotated")
    assert "401" in Node(lab.ironics["ams-1"], changed).move("manage", "enroll")["last_error"]
    Node(lab.ironics["ams-1"], unchanged).move("manage", "manageable")


def test_an_ironics_session_outlives_its_password_until_it_is_ended(lab, machines):
    machine, ironic = machines.take("ams"), lab.ironics["ams-1"]
    node = Node(ironic, machine)
    node.move("manage", "manageable")
    assert machine.bmc.sessions() == ["admin"]

    def set_boot_device():
        return ironic.request("PUT", f"nodes/{node.read()['uuid']}/management/boot_device", {"boot_device": "pxe"})

    machine.bmc.put_account("admin", password="changed-under-it")
    wait_for(lambda: set_boot_device().ok, "the session to be used")
    machine.set_bmc_password("changed-under-it")
    wait_for(lambda: "401" in set_boot_device().text, "the ended session to be refused")


def test_a_bmc_answers_over_tls_with_a_certificate_that_nobody_trusts(lab, machines):
    strict, lenient = machines.take("ams"), machines.take("ams")

    def node(machine, **more):
        address = machine.redfish_address(tls=True, ipv6=lab.has_ipv6)
        return Node(lab.ironics["ams-1"], machine, {"redfish_address": address, **more})

    assert "certificate" in node(strict).move("manage", "enroll")["last_error"]
    node(lenient, redfish_verify_ca=False).move("manage", "manageable")


def test_the_power_button_is_no_bmc_write(machines):
    machine = machines.take("fra")
    machine.set_power("on")
    assert machine.power() == "on"
    assert [entry.kind for entry in machines.log(machine)] == ["boot"]
