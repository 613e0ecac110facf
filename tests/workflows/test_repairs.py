"""A host that will not boot: its logs, and a new board."""

import pytest

from inventory.base.errors import Conflict
from inventory.models import Drift
from inventory.policy.access import SYSTEM
from inventory.services.hosts import logs
from inventory.services.hosts.board_swap import swap_board
from inventory.services.hosts.host_records import edit_host
from inventory.services.hosts.snapshots import snapshot_of
from tests.support.waiting import wait_for
from workflows.ironic.client import IronicClient
from workflows.observer.host_logs import read_log


@pytest.fixture
def machine(bmcs):
    return bmcs.take()


@pytest.fixture
def host(records, machine):
    records.ironic("ams-1")
    login = {"bmc_username": machine.bmc_username, "bmc_password": machine.bmc_password}
    return records.host("a", bmc_address=machine.bmc_address, **login)


def event_log(host, timings):
    logs.request_logs(SYSTEM, host.pk)
    read_log(logs.claim_first(logs.due_logs(0)), timings)
    return logs.logs_of(host).event_log


def test_the_newest_events_are_read_wherever_the_bmc_keeps_them(host, machine, timings):
    for number in range(105):
        machine.add_event(f"Event {number}", severity="Critical")

    for place in ("system", "manager"):
        machine.bmc.configure(event_log=place)
        log = event_log(host, timings)
        assert [entry["message"] for entry in log.entries] == [f"Event {number}" for number in range(104, 4, -1)]
        assert (log.error_code, log.entries[0]["severity"], bool(log.entries[0]["time"])) == ("", "critical", True)

    machine.bmc.configure(event_log="none")
    assert event_log(host, timings).error_code == "bmc_unsupported"


def test_a_wrong_password_is_tried_once(host, machine, timings):
    machine.bmc.configure(lockout_threshold=2)
    edit_host(SYSTEM, host.pk, {"bmc_password": "a wrong one"})

    assert event_log(host, timings).error_code == "bmc_login_refused"
    assert not logs.due_logs(0)
    with pytest.raises(Conflict, match="could lock"):
        logs.request_logs(SYSTEM, host.pk)

    edit_host(SYSTEM, host.pk, {"bmc_password": machine.bmc_password})
    assert event_log(host, timings).error_code == ""


@pytest.mark.timings(log_after_failure=0)
def test_a_failure_brings_the_logs_that_explain_it(fleet):
    host = fleet.host_in("enrolled")
    fleet.machine(host).add_event("DIMM A1 failed.", severity="Critical")
    fleet.machine(host).fail_next("erase")

    fleet.run("clean", host, ends="failed")

    wait_for(lambda: host.logs.exclude(read_at=None).count() == 2, "both logs to be read")
    found = logs.logs_of(fleet.fresh(host))
    assert "DIMM A1 failed." in [entry["message"] for entry in found.event_log.entries]
    assert any(entry["severity"] == "critical" and "erase" in entry["message"] for entry in found.node_history.entries)


def test_rule_1_a_running_hosts_node_follows_a_new_board_and_the_machine_is_left_alone(fleet):
    (host,) = fleet.running(1)
    wait_for(lambda: snapshot_of(host).get("ports"), "a snapshot with the ports")
    (port,) = [port for port in snapshot_of(host)["ports"] if port["address"] == host.boot_mac]
    machine = fleet.machine(host)
    disks, new = machine.disks(), machine.swap_board()
    mark = fleet.lab.mark()

    swap_board(SYSTEM, host.pk, {"bmc_password": new.bmc_password, "boot_mac": new.boot_mac, "macs": new.macs})

    wait_for(lambda: not fleet.fresh(host).bmc_edited, "Ironic to read the new BMC")
    swapped, node = fleet.fresh(host), fleet.node(host)
    assert (swapped.error_code, swapped.replaced_macs, swapped.state) == ("", {}, "provisioned")
    assert (node["provision_state"], node["maintenance"]) == ("active", False)
    ports = {each["uuid"]: each["address"] for each in IronicClient(swapped.ironic).ports(node)}
    assert ports[port["uuid"]] == new.boot_mac and set(ports.values()) <= set(new.macs)
    assert {each["uuid"]: each["address"] for each in snapshot_of(host)["ports"]} == ports
    assert (fleet.lab.log(machine=machine.name, since=mark), machine.disks()) == ([], disks)
    assert not Drift.objects.filter(host=host).exists()


@pytest.mark.extended
def test_a_new_board_is_not_taken_to_have_the_old_ones_settings(fleet):
    host, wanted = fleet.host_in("available"), {"bios": {"LogicalProc": "Disabled"}}
    fleet.run("configure", host, **wanted)
    new = fleet.machine(host).swap_board()
    swap_board(SYSTEM, host.pk, {"bmc_password": new.bmc_password, "boot_mac": new.boot_mac, "macs": new.macs})

    fleet.run("configure", host, **wanted)

    assert new.bios()["LogicalProc"] == "Disabled"
