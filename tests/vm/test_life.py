"""One virtual machine's life, in order, through Ironyard's API. What is claimed of the guest is read inside it."""

import json
import socket

import pytest

from deploy.lab import loopback
from tests.support.installation import run_ironyard
from tests.vm import guests
from tests.vm.guests import GREETING, eventually, shell

KEPT_DATA = "the second disk's data"


def kinds_logged(lab, machine, since=0):
    return [
        entry.detail.get("into") or entry.kind for entry in lab.log(machine, since=since) if entry.kind != "bmc_write"
    ]


def test_a_machine_that_boots_the_real_agent_appears_in_the_inbox(discovered, machine):
    host = discovered.host
    assert host["hardware"]["serial"] == discovered.inside
    assert (host["name"], host["boot_mac"]) == (f"vms-{discovered.inside.lower()}", machine.boot_mac)
    assert host["hardware"]["hostname"] is None


def test_inspection_reports_the_hardware_that_the_guest_sees(inspected, machine):
    hardware = inspected.host["hardware"]
    assert {disk["serial"]: disk["size_bytes"] for disk in hardware["disks"]} == inspected.inside
    assert len(inspected.inside) == 2
    assert sorted(nic["mac"] for nic in hardware["nics"]) == machine.macs
    assert (hardware["boot_mode"], hardware["memory_mb"], hardware["cpu"]["count"]) == ("uefi", 2048, 1)
    assert not any("%" in nic["ipv6"] for nic in hardware["nics"])


def test_cleaning_removes_the_partitions_of_both_disks(cleaned):
    before, after = cleaned.inside
    assert (len(before), after, cleaned.host["state"]) == (2, [], "available")


def test_a_raw_image_boots_with_its_host_name_user_data_and_network_data(lab, provisioned, machine):
    assert (provisioned.host["state"], provisioned.host["image"]) == ("provisioned", "debian-vm-raw")
    assert json.loads(shell(machine, "cat /run/cloud-init/result.json"))["v1"]["errors"] == []
    assert shell(machine, "hostname") == "vm-1"
    assert shell(machine, "cloud-init query instance_id") == provisioned.host["id"]
    assert machine.run("cat /etc/greeting").stdout == GREETING
    assert guests.root_disk_serial(machine) == machine.hardware.disks[1]["serial"]
    nics = {nic["address"]: nic for nic in json.loads(shell(machine, "ip -json address"))}
    static = nics[machine.macs[1]]
    address = static["addr_info"][0]
    assert (address["local"], address["prefixlen"], static["mtu"]) == (str(guests.SEGMENT[1]), 24, 1400)
    # The first boot is the discovery. The second serves the inspection, the cleaning and the deployment.
    assert kinds_logged(lab, machine) == ["agent", "agent", "disk_erase", "image_write", "disk"]


def test_the_console_shows_the_agent_and_then_the_system(lab, provisioned, machine, tmp_path):
    (tmp_path / "lab").symlink_to(lab.directory)
    shown = run_ironyard("lab", "console", machine.name, "--data-dir", tmp_path).stdout
    assert shown.index("Starting ironic-python-agent") < shown.index("Cloud-init v.")
    assert "\x1b" not in shown


def test_a_guest_reaches_the_labs_ports_and_no_other(lab, provisioned, machine):
    def reaches(address, port):
        return machine.run(f"timeout 10 bash -c 'exec 3<>/dev/tcp/{address}/{port}'").status == 0

    assert reaches("lab", lab.ironics["vms-1"].url.rpartition(":")[2])
    with socket.create_server((loopback.IPV4, 0)) as ours:
        # Unless it is restricted, QEMU's network gives the second address to this computer's loopback.
        assert not any(reaches(address, ours.getsockname()[1]) for address in ("lab", "10.0.2.2"))
    assert shell(machine, "ip route show default; ip -6 route show default") == ""


def test_rule_1_the_workload_runs_on_through_a_migration_a_failover_a_recovery_and_a_drain(
    api, lab, provisioned, machine
):
    host, first, second, mark = provisioned.host, lab.ironics["vms-1"], lab.ironics["vms-2"], lab.mark()

    def ask(kind, ironic, **params):
        return api.call("POST", "operations/", {"kind": kind, "ironic": ironic.name, "params": params}, 202)

    def still_counts_under(owner):
        node = owner.request("GET", f"nodes/{host['node_uuid']}").json()
        assert (node["provision_state"], node["maintenance"]) == ("active", False)
        assert api.get(f"hosts/{host['id']}/")["ironic"] == owner.name
        so_far = len(guests.counts(machine))
        eventually(lambda: len(guests.counts(machine)) > so_far, "the count to go on")
        counts = guests.counts(machine)
        assert counts == [(provisioned.inside, number) for number in range(1, len(counts) + 1)]
        assert shell(machine, "cat /proc/sys/kernel/random/boot_id") == provisioned.inside
        assert lab.log(machine, since=mark) == []

    api.run("migrate", [host], target=second.name)
    still_counts_under(second)

    second.kill()
    failover = ask("failover", second, target=first.name)
    eventually(lambda: api.get(f"operations/{failover['id']}/")["state"] == "waiting", "the fence")
    api.call("POST", f"operations/{failover['id']}/confirm/", {}, 202)
    api.finish(failover)
    still_counts_under(first)

    first.wipe()
    eventually(lambda: api.get(f"ironics/{first.name}/")["lost_database"], "the loss to be noticed")
    api.finish(ask("recover", first))
    still_counts_under(first)

    second.start()
    eventually(lambda: not second.request("GET", "nodes").json()["nodes"], "the stale copy to be deleted")
    eventually(lambda: api.get(f"ironics/{second.name}/")["status"] == "up", "the Ironic to be up")
    api.finish(ask("drain", first, target=second.name))
    still_counts_under(second)


@pytest.mark.long
def test_the_new_owner_reboots_it_into_its_own_system(api, lab, provisioned, machine):
    mark = lab.mark()
    shell(machine, "sync")

    api.run("power", [provisioned.host], action="reboot")

    guests.booted(machine, other_than=provisioned.inside)
    assert guests.counts(machine)[0] == (provisioned.inside, 1)
    assert kinds_logged(lab, machine, mark) == ["disk"]


def test_rule_10_a_rebuild_that_is_bound_to_fail_leaves_the_guest_running(api, lab, provisioned, machine):
    mark, boot_id, image = lab.mark(), guests.booted(machine), lab.images["debian-vm-qcow2"]
    api.create("images", name="unlisted", url=image.url, checksum=f"{image.checksum}.missing", format="qcow2")

    rebuild = api.request("rebuild", provisioned.host, image="unlisted")

    error = eventually(lambda: api.get(f"operations/{rebuild['id']}/")["error"], "the refusal")
    assert "checksum" in error["detail"]
    assert (guests.booted(machine), lab.log(machine, since=mark)) == (boot_id, [])


@pytest.mark.long
def test_a_rebuild_onto_a_qcow2_image_replaces_the_system_and_keeps_the_other_disk(api, lab, provisioned, machine):
    data_disk, mark, boot_id = guests.device_of(machine.hardware.disks[0]), lab.mark(), guests.booted(machine)
    shell(machine, f"echo ,8M | sfdisk {data_disk} && udevadm settle")
    shell(machine, f'echo "{KEPT_DATA}" | dd of={data_disk}-part1 conv=fsync')

    api.run("rebuild", [provisioned.host], image="debian-vm-qcow2", user_data=guests.counting_user_data("rebuilt"))

    boot_id = guests.booted(machine, other_than=boot_id)
    assert shell(machine, f"head -n 1 {data_disk}-part1") == KEPT_DATA
    assert guests.root_disk_serial(machine) == machine.hardware.disks[1]["serial"]
    assert (shell(machine, "cat /etc/greeting"), guests.counts(machine)[0]) == ("rebuilt", (boot_id, 1))
    # The network data was left out, so the host keeps what it had.
    assert f"{guests.SEGMENT[1]}/24" in shell(machine, "ip -brief address").split()
    assert shell(machine, "hostname") == "vm-1"
    assert kinds_logged(lab, machine, mark) == ["agent", "image_write", "disk"]
    assert lab.log(machine, "image_write")[-1].detail["url"].endswith(".qcow2")


@pytest.mark.long
def test_a_deprovision_leaves_no_partition(api, provisioned, machine):
    assert len(guests.partitions(machine)) >= 3

    api.run("deprovision", [provisioned.host])

    # With fast track, the agent still runs.
    assert guests.partitions(machine) == []
    assert shell(machine, "wipefs /dev/sda /dev/sdb") == ""
    assert api.get(f"hosts/{provisioned.host['id']}/")["state"] == "available"


@pytest.mark.long
def test_a_reset_from_inside_the_guest_is_logged_as_a_boot(lab, provisioned, machine):
    mark = lab.mark()
    shell(machine, "setsid --fork sh -c 'sleep 1; echo b >/proc/sysrq-trigger' >/dev/null 2>&1")
    assert [entry.kind for entry in eventually(lambda: lab.log(machine, since=mark), "a boot")] == ["boot"]
