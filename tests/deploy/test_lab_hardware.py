"""The BIOS, firmware, storage and event log of the lab's BMCs, as sushy, Ironic's Redfish client, sees them."""

import json
from contextlib import closing
from functools import partial

import pytest
import requests
import sushy

from deploy.lab import agent_steps, flashing, storage
from deploy.lab.errors import LabError
from deploy.lab.hardware import Hardware
from deploy.lab.imaging import StepFailed
from deploy.lab.journal import Journal
from deploy.lab.machine import FlashTask, Machine
from deploy.lab.plan import MachinePlan
from tests.support.lab_calls import call, ironyard_lab
from tests.support.waiting import wait_for

GIB = 1024**3


def connect(machine):
    auth = sushy.auth.BasicAuth(machine.bmc_username, machine.bmc_password)
    return sushy.Sushy(f"{machine.redfish_address()}/redfish/v1", auth=auth)


def system_of(machine):
    return connect(machine).get_system(machine.system_path)


def details(bmcs, kind):
    return [entry.detail for entry in bmcs.log(kind=kind)]


def flash(machine, url, **more):
    return connect(machine).get_update_service().simple_update(url, **more)


def outcome(monitor):
    wait_for(lambda: not monitor.check_is_processing, "the task to end")
    task = monitor.get_task()
    return task.task_state.value, " ".join(each.message for each in task.messages)


def test_bios_settings_are_pending_until_a_boot_applies_or_refuses_them(bmcs):
    machine = bmcs.take()
    bios = system_of(machine).bios
    registry = {each.name: each for each in bios.get_attribute_registry().registry_entries.attributes}
    assert registry.keys() == bios.attributes.keys()
    assert (registry["AcPwrRcvryUserDelay"].upper_bound, registry["SystemModelName"].read_only) == (600, True)

    for bad in ({"Nope": 1}, {"LogicalProc": "On"}, {"AcPwrRcvryUserDelay": 601}, {"SystemModelName": "x"}):
        with pytest.raises(sushy.exceptions.BadRequestError, match=next(iter(bad))):
            bios.set_attributes(bad)
    bios.set_attributes({"LogicalProc": "Disabled"})
    assert (bios.pending_attributes, machine.bios()["LogicalProc"]) == ({"LogicalProc": "Disabled"}, "Enabled")
    machine.set_power("on")
    assert system_of(machine).bios.attributes["LogicalProc"] == "Disabled"

    bios.reset_bios()
    machine.fail_next("bios")
    system_of(machine).reset_system(sushy.ResetType.FORCE_RESTART)
    assert (machine.pending_bios(), machine.bios()["LogicalProc"]) == ({}, "Disabled")
    assert details(bmcs, "bios_change") == [{"settings": {"LogicalProc": "Disabled"}}]


def test_a_flash_takes_its_component_and_version_from_the_file(bmc_lab, bmcs):
    machine = bmcs.take()
    wanted = {"bios": "3.0 (beta)", "bmc": "1.9", "nic:NIC1": "23"}

    for component, version in wanted.items():
        assert outcome(flash(machine, bmc_lab.firmware_url(component, version))) == ("Completed", "")

    system = system_of(machine)
    [adapter] = system.chassis[0].network_adapters.get_members()
    read = system.bios_version, system.managers[0].firmware_version, adapter.controllers[0].firmware_package_version
    assert list(read) == list(wanted.values())
    assert {each["component"]: each["version"] for each in details(bmcs, "flash")} == wanted
    assert len(bmcs.log(machine, "bmc_write")) == 3


def test_a_flash_can_be_held_or_fail_and_then_changes_nothing(bmc_lab, bmcs):
    machine = bmcs.take()
    before, url = machine.firmware(), bmc_lab.firmware_url("bios", "9")
    assert "Cannot download" in outcome(flash(machine, bmc_lab.firmware_url("fan", "1")))[1]
    assert "is no firmware" in outcome(flash(machine, bmc_lab.images["debian-12"].url))[1]

    machine.hold("flash")
    monitor = flash(machine, url)
    machine.wait_until_held()
    assert monitor.get_task().task_state == sushy.TaskState.RUNNING
    machine.fail_next("flash")
    machine.release()

    assert outcome(monitor)[0] == "Exception"
    assert (machine.firmware(), details(bmcs, "flash")) == (before, [])


def test_the_bmc_of_a_chassis_flashes_the_target_and_a_bmc_is_silent_after_its_own_flash(bmc_lab, bmcs):
    machine, other = bmcs.take(), bmcs.take()
    machine.bmc.configure(also_manages=[other.name], restart_seconds=600)
    outcome(flash(machine, bmc_lab.firmware_url("bios", "9"), targets=[other.system_path]))
    assert [entry.machine for entry in bmcs.log(kind="flash")] == [other.name]

    flash(machine, bmc_lab.firmware_url("bmc", "9"))
    wait_for(lambda: machine.firmware()["bmc"] == "9")
    with pytest.raises(requests.ConnectionError):
        call(machine, "GET", machine.system_path)
    machine.bmc.go_silent(0)
    assert call(machine, "GET", machine.system_path).ok


def test_a_volume_replaces_its_drives_and_destroys_only_their_data(bmcs):
    machine = bmcs.take()
    machine.add_drives(2)
    for disk in machine.disks():
        machine.write_disk(disk, "data")
    before = machine.disks()
    [controller] = system_of(machine).storage.get_members()
    drives = [{"@odata.id": drive.path} for drive in controller.drives[-2:]]
    request = {"RAIDType": "RAID1", "Name": "data", "CapacityBytes": 100 * GIB, "Links": {"Drives": drives}}

    machine.fail_next("volume")
    for refused in ({}, {"RAIDType": "RAID5"}, {"CapacityBytes": 1000 * GIB}):
        with pytest.raises(sushy.exceptions.BadRequestError):
            controller.volumes.create(request | refused)
    assert machine.disks() == before

    volume = controller.volumes.create(request)
    assert (volume.name, volume.raid_type.value, volume.capacity_bytes) == ("data", "RAID1", 100 * GIB)
    others = {disk["name"]: "data" for disk in machine.hardware.disks}
    assert machine.disks() == others | {"/dev/sdc": None}

    machine.write_disk("/dev/sdc", "more data")
    volume.delete()
    assert machine.disks() == others | {"/dev/sdc": None, "/dev/sdd": None}
    assert [each["action"] for each in details(bmcs, "volume_change")] == ["create", "delete"]


@pytest.mark.parametrize("place", ["system", "manager"])
def test_the_event_log_records_what_happens_and_comes_in_pages(bmcs, place):
    machine = bmcs.take()
    machine.bmc.configure(event_log=place)
    machine.lose("dimm")
    for number in range(50):
        machine.add_event(f"Fan {number} is slow.", "Warning")

    def get(path):
        return call(machine, "GET", path).json()

    parents = {"system": get(machine.system_path), "manager": get(f"/redfish/v1/Managers/{machine.uuid}")}
    assert [name for name, parent in parents.items() if "LogServices" in parent] == [place]
    [service] = get(parents[place]["LogServices"]["@odata.id"])["Members"]
    first = get(get(service["@odata.id"])["Entries"]["@odata.id"])
    last = get(first["Members@odata.nextLink"])
    assert (first["Members"][0]["Severity"], first["Members"][0]["Message"]) == ("Critical", "A memory module failed.")
    assert [each["Message"] for each in last["Members"]] == ["Fan 49 is slow."]
    assert "Members@odata.nextLink" not in last


@pytest.mark.parametrize(("enabled", "second_boot"), [("Once", "disk"), ("Continuous", "bios_setup")])
def test_a_boot_override_holds_once_or_for_good(bmcs, enabled, second_boot):
    machine = bmcs.take()
    machine.install()
    system = system_of(machine)

    system.set_system_boot_options(sushy.BootSource.BIOS_SETUP, enabled=sushy.BootSourceOverrideEnabled(enabled))
    assert system_of(machine).boot.enabled.value == enabled
    for _ in range(2):
        system.reset_system(sushy.ResetType.FORCE_RESTART)

    assert [each["into"] for each in details(bmcs, "boot")] == ["bios_setup", second_boot]


def test_a_new_board_has_another_identity_and_the_same_disks_until_a_reset(bmcs):
    old = bmcs.take()
    old.install()
    old.set_firmware("bios", "9")
    disks = old.disks()

    new = old.swap_board()

    assert call(old, "GET", old.system_path).status_code == 401
    system = system_of(new)
    assert system.serial_number == new.serial != old.serial
    assert [nic.mac_address for nic in system.ethernet_interfaces.get_members()] == new.macs
    assert set(new.macs).isdisjoint(old.macs) and new.boot_mac in new.macs
    assert (new.disks(), new.hardware.disks, system.bios_version) == (disks, old.hardware.disks, "2.4.1")
    old.reset()
    assert system_of(old).serial_number == old.serial


def test_a_bad_order_is_refused_with_its_cause(bmcs):
    machine = bmcs.take()
    with pytest.raises(LabError, match=r"There is no drive Disk\.9"):
        machine.create_volume("1", ["Disk.0", "Disk.9"])
    with pytest.raises(LabError, match="room for 12 more drives"):
        machine.add_drives(13)


def test_the_commands_change_a_machine_and_cause_its_faults(bmc_lab, bmcs):
    machine = bmcs.take()

    def run(command, *arguments, status=0):
        result = ironyard_lab(bmc_lab, command, machine.name, *arguments)
        assert result.exit_code == status, result.output
        return result.output

    run("set-bios", "QuietBoot", "false")
    run("set-firmware", "bmc", "0.9")
    run("add-drives", "1")
    assert "cannot be 5" in run("set-bios", "AcPwrRcvryUserDelay", "5", status=1)
    shown = json.loads(run("hardware"))
    assert (shown["bios"]["QuietBoot"], shown["firmware"]["bmc"], shown["disks"]["/dev/sdc"]) == (False, "0.9", None)

    run("hold", "flash")
    run("fail", "flash")
    monitor = flash(machine, ironyard_lab(bmc_lab, "firmware-url", "bios", "9").output.strip())
    machine.wait_until_held()
    run("release")
    assert "a fault set in the lab" in outcome(monitor)[1]

    run("event", "A fan stopped.", "--severity", "critical")
    assert machine.events()[-1]["severity"] == "Critical"
    assert machine.bmc_password not in run("swap-board")
    assert machine.with_present_board().boot_mac in ironyard_lab(bmc_lab, "status").output
    run("silence", "600")
    with pytest.raises(requests.ConnectionError):
        call(machine, "GET", "/redfish/v1/")


@pytest.fixture
def start_machine(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        yield partial(Machine, Hardware(MachinePlan("m", "ams", "rack-1")), journal, 0, lambda *_: None)


def test_a_restarted_lab_has_the_same_hardware_and_finishes_a_flash(start_machine):
    before = start_machine()
    before.swap_board()
    with before.change() as state:
        storage.create_volume(before, "1", ["Disk.0", "Disk.1"])
        state.tasks.append(FlashTask("1", "", "bios", "9"))

    after = start_machine()

    assert (after.state, after.hardware.macs) == (before.state, before.hardware.macs)
    flashing.resume_flashes(after)
    wait_for(lambda: after.state.firmware["bios"] == "9")
    with after.changed:
        assert storage.disks(after) == storage.disks(before)


def test_software_raid_needs_blank_disks_and_leaves_its_members_in_sight(start_machine):
    machine = start_machine()
    members = list(machine.state.disks)
    wanted = {"logical_disks": [{"controller": "software", "raid_level": "1", "size_gb": "MAX"}]}

    def run(step):
        with machine.change():
            return agent_steps.run_step(machine, {"step": {"step": step}, "node": {"target_raid_config": wanted}})

    machine.install("a system", None)
    with pytest.raises(StepFailed, match="Partitions detected on devices /dev/sda"):
        run("create_configuration")
    run("erase_devices_metadata")
    assert run("create_configuration") == wanted
    assert list(machine.state.disks) == [*members, "/dev/md0"]
    assert run("erase_devices") == {"/dev/md0": None}
    run("delete_configuration")
    assert list(machine.state.disks) == members
