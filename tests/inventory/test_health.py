import pytest

from inventory.policy.access import SYSTEM
from inventory.services.hosts import hardware, host_records

SYNC_FAILED = "During sync_power_state, max retries exceeded. Switching node to maintenance mode."


def agent_report(disks, memory_mb=65536):
    listed = [{"name": f"/dev/sd{'abc'[n]}", "size": 10**12, "serial": serial} for n, serial in enumerate(disks)]
    nics = [{"name": "eno1", "mac_address": "52:54:00:00:00:01"}]
    return {"inventory": {"hostname": "x", "disks": listed, "memory": {"physical_mb": memory_mb}, "interfaces": nics}}


def inspect(host, report):
    hardware.store_inventory(host, report, {})
    host_records.save_host(SYSTEM, host)
    return [change["detail"] for change in host.hardware_changes]


def test_a_lost_disk_is_named_by_its_serial_though_the_device_names_shift(records):
    host = records.host()
    inspect(host, agent_report(["A", "B", "C"]))

    assert inspect(host, agent_report(["A", "C"], 49152)) == [
        "Memory went from 65536 MiB to 49152 MiB.",
        "Disk /dev/sdb (1000 GB, serial B) is gone.",
    ]
    assert [problem["kind"] for problem in host.health_problems] == ["hardware_lost"]


def test_disks_with_no_serial_are_counted(records):
    host = records.host()
    inspect(host, agent_report(["", "", ""]))

    assert inspect(host, agent_report(["", ""])) == ["Disk /dev/sdc (1000 GB) is gone."]


def test_a_software_raid_is_no_part_and_hides_no_swapped_disk(records):
    host, with_array = records.host(), agent_report(["A", "B"])
    with_array["inventory"]["disks"].append({"name": "/dev/md0", "size": 10**11, "serial": None})
    inspect(host, agent_report(["A", "B"]))

    assert inspect(host, with_array) == []
    assert inspect(host, agent_report(["A", "C"])) == [
        "Disk /dev/sdb (1000 GB, serial B) is gone.",
        "Disk /dev/sdb (1000 GB, serial C) is new.",
    ]


def test_a_loss_stands_until_it_is_fixed_or_accepted(records):
    host = records.host()
    inspect(host, agent_report(["A", "B"]))
    lost = inspect(host, agent_report(["A"]))

    assert inspect(host, agent_report(["A"])) == lost
    assert inspect(host, agent_report(["A", "B"])) == []
    inspect(host, agent_report(["A"]))
    host = hardware.accept_hardware(SYSTEM, host.pk)
    assert (host.health_problems, inspect(host, agent_report(["A"]))) == ([], [])
    history = [bool(record.problems) for record in hardware.health_history(SYSTEM, host.pk)]
    assert history == [False, True, False, True]


def test_the_bmcs_view_is_not_compared_with_the_agents(records):
    host = records.host()
    inspect(host, agent_report(["RAID"]))

    assert inspect(host, {"inventory": {"disks": [{"name": "Bay 0", "size": 5}]}}) == []


@pytest.mark.parametrize(
    ("facts", "kinds"),
    [
        ({"health": "OK"}, []),
        ({"health": "Warning"}, ["bmc_health"]),
        ({"fault": "clean failure"}, []),
        ({"fault": "power failure", "fault_detail": SYNC_FAILED}, ["power_fault"]),
        ({"fault": "power failure", "fault_detail": f"{SYNC_FAILED} Error: 401 marker-password"}, ["bmc_unreachable"]),
    ],
)
def test_what_ironic_reports_becomes_a_problem(records, facts, kinds):
    host = records.host()
    vars(host).update(facts)

    host_records.save_host(SYSTEM, host)

    assert [problem["kind"] for problem in host.health_problems] == kinds
    assert "marker-password" not in str(host.health_problems)
