"""Rescue, one-time boots, power in maintenance and out-of-band inspection, on real Ironics."""

import json

import pytest

from inventory.models import Drift, Event, Operation
from inventory.serializers.hosts import HostSerializer
from inventory.services.hosts.snapshots import snapshot_of
from tests.support.waiting import wait_for

SECRET = "only-for-this-rescue"


def disk_work(fleet, host):
    return fleet.log(fleet.machine(host), "disk_erase") + fleet.log(fleet.machine(host), "image_write")


def shown(fleet, host):
    return HostSerializer(fleet.fresh(host)).data["rescue"]


def stored_in_the_open(host):
    operations = list(Operation.objects.values("params", "note", "error_detail", "steps__detail", "steps__intents"))
    return json.dumps([operations, list(Event.objects.values()), snapshot_of(host)], default=str)


def test_a_protected_host_is_rescued_and_comes_back_also_after_a_move(fleet):
    fleet.pair()
    stays, moves = hosts = fleet.running(2)
    for rescue in [fleet.request("rescue", stays, password=SECRET), fleet.request("rescue", moves)]:
        fleet.finish(rescue)
    assert [fleet.machine(host).running() for host in hosts] == ["rescue"] * 2
    assert "fast_track" not in fleet.node(stays)["driver_info"]
    assert shown(fleet, stays) == {"state": "ready", "user": "rescue", "address": "127.0.0.1"}

    assert "rescue" in fleet.run("migrate", moves, target="ams-2").note
    assert (fleet.node(moves)["provision_state"], fleet.machine(moves).running()) == ("active", "rescue")
    assert shown(fleet, moves)["state"] == "moved"
    for unrescue in [fleet.request("unrescue", host) for host in hosts]:
        fleet.finish(unrescue)

    for host in hosts:
        wait_for(lambda: fleet.machine(host).running() == "disk", "its disk to boot")  # noqa: B023
        assert (shown(fleet, host), fleet.node(host)["protected"], disk_work(fleet, host)) == (None, True, [])
    assert SECRET not in stored_in_the_open(stays)
    assert not Drift.objects.exists()


@pytest.mark.extended
def test_a_failed_or_cancelled_rescue_is_ended_with_nothing_erased(fleet):
    fails, cancelled = hosts = fleet.running(2)
    fleet.machine(fails).fail_next("rescue")
    fleet.machine(cancelled).hold("boot")
    failing, waiting = (fleet.request("rescue", host) for host in hosts)
    wait_for(lambda: fleet.node(cancelled)["provision_state"] == "rescue wait")
    assert "Unrescue boots the disk" in fleet.finish(fleet.cancel(waiting), "cancelled").error_detail
    assert "fast_track" not in fleet.node(cancelled)["driver_info"]
    fleet.machine(cancelled).release()
    assert "Unrescue boots the disk" in fleet.finish(failing, "failed").error_detail

    for host in hosts:
        wait_for(lambda: (shown(fleet, host) or {}).get("state") == "failed")  # noqa: B023
    for unrescue in [fleet.request("unrescue", host) for host in hosts]:
        fleet.finish(unrescue)
    for host in hosts:
        wait_for(lambda: fleet.machine(host).running() == "disk", "its disk to boot")  # noqa: B023
        assert (fleet.fresh(host).state, fleet.node(host)["protected"]) == ("provisioned", True)
        assert disk_work(fleet, host) == []


def test_an_iso_boots_once_in_maintenance_and_the_next_reboot_ejects_it(fleet):
    (host,) = fleet.running(1, protected=False)
    machine, url = fleet.machine(host), fleet.lab.images["rescue-live"].url
    fleet.run("maintenance", host, on=True, reason="A new DIMM")
    mark = fleet.lab.mark()
    missing = fleet.run("boot_once", host, url=f"{url}.gone?sig={SECRET}", in_maintenance=True, ends="failed")
    assert (missing.error_code, fleet.lab.log(host.name, since=mark)) == ("image_missing", [])

    fleet.run("boot_once", host, url=f"{url}?sig={SECRET}", in_maintenance=True)
    assert (machine.boot_override(), fleet.fresh(host).booted_once) == (("Hdd", "Continuous"), "iso")
    assert machine.media()
    fleet.run("power", host, action="reboot", in_maintenance=True)

    wait_for(lambda: machine.running() == "disk", "its disk to boot")
    boots = [entry.detail["into"] for entry in fleet.lab.log(host.name, since=mark) if entry.kind == "boot"]
    assert len(boots) == 2 and boots[0] != "disk"
    assert (machine.media(), fleet.fresh(host).booted_once) == (None, "")
    assert fleet.node(host)["maintenance_reason"] == "A new DIMM"
    assert SECRET not in stored_in_the_open(host)


def test_a_running_host_is_inspected_with_no_write_to_its_bmc_or_its_node(fleet):
    (host,) = fleet.running(1)
    machine, before, mark = fleet.machine(host), fleet.node(host), fleet.lab.mark()

    fleet.run("inspect_out_of_band", host)

    hardware = fleet.fresh(host).hardware
    assert hardware["memory_mb"] and hardware["cpu"]["count"]
    assert (len(hardware["disks"]), hardware["serial"]) == (len(machine.disks()), machine.serial)
    assert machine.boot_mac in [nic["mac"] for nic in hardware["nics"]]
    assert fleet.lab.log(host.name, since=mark) == []
    assert fleet.node(host)["provision_updated_at"] == before["provision_updated_at"]
