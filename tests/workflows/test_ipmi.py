"""Hosts whose BMC speaks IPMI, which Ironic drives with the real ipmitool."""

from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.operations.retry import retry_operation
from tests.support.waiting import wait_for


def power_commands(fleet):
    return [
        each.detail["body"]["command"] for each in fleet.log(kind="bmc_write") if each.detail["path"] == "chassis power"
    ]


def test_an_ipmi_host_is_enrolled_inspected_and_provisioned_over_the_network(fleet):
    host = fleet.host_in("new", ipmi=True, boot_mode="legacy")
    machine = fleet.machine(host)

    fleet.run("enroll", host)
    assert (fleet.node(host)["driver"], fleet.fresh(host).power, fleet.log()) == ("ipmi", "off", [])

    fleet.run("inspect", host)
    assert fleet.fresh(host).serial == machine.serial

    fleet.run("clean", host)
    fleet.run("provision", host, image=fleet.image())

    assert fleet.lab.images["debian-12"].url in machine.disks().values()
    assert [tuple(each.detail.values()) for each in fleet.log(kind="boot")] == [
        *[("agent", "Pxe", "Legacy")] * 3,
        ("disk", "Hdd", "Legacy"),
    ]


def test_each_power_action_reaches_an_ipmi_bmc_once(fleet):
    host = fleet.host_in("enrolled", ipmi=True)

    for action, power in [("on", "on"), ("on", "on"), ("reboot", "on"), ("soft_off", "off")]:
        fleet.run("power", host, action=action)
        assert (fleet.machine(host).power(), fleet.fresh(host).power) == (power, power)

    assert power_commands(fleet) == ["on", "off", "on", "soft"]


def test_a_wrong_ipmi_password_fails_with_what_to_check_and_can_be_corrected(fleet):
    host = fleet.host_in("new", ipmi=True, bmc_password="not-the-password")
    machine, advice = fleet.machine(host), f"the conductor reaches UDP port {host.bmc.port}"

    refused = fleet.run("enroll", host, ends="failed")
    fleet.edit(host, bmc_password=machine.bmc_password)
    fleet.finish(retry_operation(SYSTEM, refused.pk))
    machine.set_bmc_password("rotated-by-hand")
    unpowered = fleet.run("power", host, action="on", ends="failed")
    fleet.edit(host, bmc_password="wrong-again")
    edited = wait_for(Host.objects.filter(error_code="bmc_failed").first, "the new password to be tried")

    assert (refused.error_code, unpowered.error_code, fleet.log()) == ("bmc_failed", "power_failed", [])
    for failure in (refused, unpowered, edited):
        assert advice in failure.error_detail and "certificate" not in failure.error_detail
    fleet.edit(host, bmc_password="rotated-by-hand")
    fleet.run("power", host, action="on")
    assert machine.power() == "on"
