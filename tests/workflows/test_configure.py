"""`configure` and `burn_in` on a real Ironic. The machine's own journal says what was done to it."""

from collections import Counter

import pytest

from inventory.nodes.node_fields import CHANGING_DRIVER
from tests.support.waiting import wait_for

MIRROR = {"logical_disks": [{"raid_level": "1", "size_gb": 800}]}
WORK = ("flash", "bios_change", "volume_change", "disk_erase", "image_write", "burn_in")


def new_bios(fleet, version="2.5.0"):
    return [{"component": "bios", "version": version, "url": fleet.lab.firmware_url("bios", version)}]


def work_on(fleet, host, mark):
    return Counter(entry.kind for entry in fleet.lab.log(host.name, since=mark) if entry.kind in WORK)


def states(fleet, host):
    node = fleet.node(host)
    return fleet.fresh(host).state, node["provision_state"], node["maintenance"]


def test_a_running_host_gets_new_firmware_and_settings_keeps_its_disk_and_is_then_left_alone(fleet):
    (host,) = fleet.running(1)
    machine, mark = fleet.machine(host), fleet.lab.mark()
    system, wanted = machine.running(), {"firmware": new_bios(fleet), "bios": {"AcPwrRcvryUserDelay": "120"}}
    # As on a node that was enrolled before its Ironic had this interface.
    ironic, path = fleet.lab.ironics["ams-1"], f"nodes/{host.node_uuid}"
    held, patch = {"reason": CHANGING_DRIVER}, [{"op": "add", "path": "/firmware_interface", "value": "no-firmware"}]
    wait_for(lambda: ironic.request("PUT", f"{path}/maintenance", held).ok and ironic.request("PATCH", path, patch).ok)
    wait_for(lambda: ironic.request("DELETE", f"{path}/maintenance").ok)

    fleet.run("configure", host, **wanted)

    assert (machine.firmware()["bios"], machine.bios()["AcPwrRcvryUserDelay"]) == ("2.5.0", 120)
    assert work_on(fleet, host, mark) == {"flash": 1, "bios_change": 1}
    assert (states(fleet, host), machine.running()) == (("provisioned", "active", False), system)
    mark, changed_at = fleet.lab.mark(), fleet.node(host)["provision_updated_at"]

    fleet.run("configure", host, **wanted)

    assert (fleet.lab.log(host.name, since=mark), fleet.node(host)["provision_updated_at"]) == ([], changed_at)


def test_a_failed_flash_leaves_a_running_host_its_disk_and_a_way_back(fleet):
    (host,) = fleet.running(1)
    machine, mark = fleet.machine(host), fleet.lab.mark()
    system = machine.running()
    machine.fail_next("flash")

    signed = [entry | {"url": f"{entry['url']}?signature=marker"} for entry in new_bios(fleet)]

    failed = fleet.run("configure", host, firmware=signed, ends="failed")

    assert (failed.error_code, "disks are untouched" in failed.error_detail) == ("flash_failed", True)
    assert states(fleet, host)[:2] == ("provisioned", "service failed")
    assert "marker" not in failed.error_detail + fleet.fresh(host).fault_detail

    fleet.run("configure", host, parts=[])

    assert (states(fleet, host), machine.running()) == (("provisioned", "active", False), system)
    assert (work_on(fleet, host, mark), fleet.fresh(host).error_code) == ({}, "")


@pytest.mark.extended
def test_a_refused_setting_returns_a_free_host_to_available_and_a_change_by_hand_is_not_made_again(fleet):
    refusing, changed = fleet.hosts_in("available", 2)
    fleet.machine(refusing).bmc.spoil(400, "PATCH", "/Bios")
    fleet.machine(changed).set_bios(LogicalProc="Disabled")
    mark = fleet.lab.mark()

    first, second = (fleet.request("configure", host, bios={"LogicalProc": "Disabled"}) for host in (refusing, changed))

    assert fleet.finish(first, "failed").error_code == "apply_bios_failed"
    assert (states(fleet, refusing), work_on(fleet, refusing, mark)) == (("available", "available", False), {})
    fleet.finish(second)
    assert (states(fleet, changed), fleet.lab.log(changed.name, since=mark)) == (("available", "available", False), [])


@pytest.mark.extended
def test_raid_on_a_free_host_is_built_inspected_and_made_available_with_no_cleaning(fleet):
    host = fleet.host_in("available")
    machine = fleet.machine(host)
    machine.add_drives(2)
    fleet.run("inspect", host, method="agent")
    fleet.edit(host, root_device={"serialNumber": fleet.fresh(host).hardware["disks"][-1]["serial"]})
    mark = fleet.lab.mark()

    fleet.run("configure", host, raid=MIRROR, firmware=new_bios(fleet), bios={"SysProfile": "Performance"})

    host = fleet.fresh(host)
    assert [volume["level"] for volume in machine.volumes()] == ["1"]
    assert work_on(fleet, host, mark) == {"flash": 1, "bios_change": 1, "volume_change": 1}
    assert (states(fleet, host), machine.power()) == (("available", "available", False), "off")
    assert (len(host.hardware["disks"]), host.hardware_changes, host.root_device) == (len(machine.disks()), [], {})
    assert not fleet.run("configure", host, raid=MIRROR).plan["erases"]


@pytest.mark.extended
def test_a_burn_in_is_bounded_can_be_cancelled_and_fails_a_faulty_host(fleet):
    passing, faulty, cancelled = made = fleet.hosts_in("available", 3)
    fleet.machine(faulty).fail_next("burnin_memory")
    fleet.machine(cancelled).hold("burnin_cpu")
    mark = fleet.lab.mark()

    first, second, third = (fleet.request("burn_in", h, burn_in={"cpu_seconds": 5, "memory_seconds": 7}) for h in made)
    fleet.machine(cancelled).wait_until_held()
    info = fleet.node(cancelled)["driver_info"]
    fleet.cancel(third)

    assert (info["agent_burnin_cpu_timeout"], info["agent_burnin_vm_timeout"]) == (5, 7)
    ended = [fleet.finish(each, None).state for each in (first, second, third)]
    assert ended == ["succeeded", "failed", "cancelled"]
    assert [fleet.fresh(host).state for host in made] == ["available", "failed", "available"]
    assert work_on(fleet, passing, mark) == {"burn_in": 2}
    assert not [key for host in made for key in fleet.node(host)["driver_info"] if "burnin" in key]
