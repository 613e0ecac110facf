"""Finds why a host cannot be given a configuration. A plan and a running operation both make these checks."""

from collections.abc import Iterator, Mapping
from typing import Any

from inventory.base.errors import Conflict
from inventory.models import Host, HostState, Ironic, Reading
from inventory.nodes.configuration_interfaces import bmc_interface, is_software, raid_interface
from inventory.policy.configuration import PART_TITLES, bios_value, compare

Wanted = Mapping[str, Any]

# The minor versions of Ironic's API that brought the firmware interface and servicing.
FIRMWARE_API, SERVICE_API = 86, 87
MOST_PROBLEMS_NAMED = 5
_FEWEST_DRIVES = {"0": 1, "1": 2, "5": 3, "6": 4, "1+0": 4, "5+0": 6, "6+0": 8}
# A failed host's node must be in one of these, since any other may hold a system.
_FREE_NODE_STATES = ("manageable", "available", "clean failed", "inspect failed")


def api_minor(ironic: Ironic) -> int:
    return int((ironic.api_version or "1.0").partition(".")[2])


def failed_host_refusal(host: Host) -> Conflict | None:
    if host.state == HostState.FAILED and host.node_state not in _FREE_NODE_STATES:
        return Conflict(
            f"{host} is failed, and its node is in {host.node_state or 'no known state'}. Resolve that failure first.",
            code="wrong_state",
        )
    return None


def pending_change_refusal(host: Host, node_state: str | None = None) -> Conflict | None:
    """Refuse to move a node that servicing has left unfinished. Taking it in may clear the jobs of its BMC."""
    if (state := node_state or host.node_state) in ("servicing", "service wait", "service hold", "service failed"):
        return Conflict(
            f"The node of {host} is in {state}, so a change may be pending on its BMC. Let that end, or "
            "configure the host, first.",
            code="pending_change",
        )
    return None


def parts_to_change(wanted: Wanted, reading: Reading | None) -> list[str]:
    """Return the parts that differ from the reading, or that it lacks, in the order of their application."""
    comparison = compare(wanted, reading)
    return [part for part in PART_TITLES if comparison.of(part) or part in comparison.unread]


def erasure_refusal(host: Host, work: str) -> Conflict | None:
    if host.running:
        return Conflict(f"{host} runs a system, and {work} erases disks. Deprovision it first.", code="wrong_state")
    if host.protected:
        return Conflict(f"{host} is protected, and {work} erases disks. Unprotect it first.", code="protected")
    return None


def configuration_refusal(host: Host, wanted: Wanted, reading: Reading | None) -> Conflict | None:
    """Return why what differs from the reading cannot be applied, or None."""
    parts = parts_to_change(wanted, reading)
    if "raid" in parts and (refused := erasure_refusal(host, "building RAID")):
        return refused
    for part in parts:
        if refused := support_refusal(host, part, wanted, reading):
            return refused
    if problems := list(_problems(wanted, reading)):
        others = len(problems) - MOST_PROBLEMS_NAMED
        named = " ".join(problems[:MOST_PROBLEMS_NAMED]) + (f" {others} more are wrong." if others > 0 else "")
        later = " If new firmware brings a setting, apply the firmware alone first." if "firmware" in parts else ""
        return Conflict(f"{host} cannot take this. {named} Correct what is asked for.{later}", code="invalid_setting")
    return None


def _problems(wanted: Wanted, reading: Reading | None) -> Iterator[str]:
    comparison = compare(wanted, reading)
    for difference in comparison.of("firmware"):
        if difference.wanted is not None and difference.read is None and reading and reading.firmware:
            yield f"The BMC reports no firmware for {difference.name}, only for {', '.join(reading.firmware)}."
    if "raid" in parts_to_change(wanted, reading):
        yield from filter(None, map(_hardware_volume_problem, wanted["raid"]["logical_disks"]))
    for difference in comparison.of("bios"):
        try:
            bios_value(difference.name, difference.wanted, reading)
        except ValueError as problem:
            yield str(problem)


def _hardware_volume_problem(volume: dict[str, Any]) -> str:
    """Return why Ironic would not build the volume over Redfish, which it says only after deleting the old ones."""
    level, named = volume["raid_level"], volume.get("physical_disks")
    if is_software([volume]):
        return ""
    if level not in _FEWEST_DRIVES:
        return f"Ironic cannot build the RAID level {level} over Redfish."
    if volume["size_gb"] == "MAX" and not named:
        return 'A hardware volume of size "MAX" needs its controller and physical_disks. Name them, or give a size.'
    if 0 < (len(named or ()) or volume.get("number_of_physical_disks", 0)) < _FEWEST_DRIVES[level]:
        return f"RAID {level} needs at least {_FEWEST_DRIVES[level]} disks."
    return ""


def support_refusal(host: Host, part: str, wanted: Wanted, reading: Reading | None) -> Conflict | None:
    """Return why the host's BMC or Ironic cannot change this part, or None."""
    if not (host.ironic and host.bmc):
        return Conflict(f"{host} has no node with a BMC. Set its BMC, and enroll it.", code="wrong_state")
    ironic, driver, title = host.ironic, host.bmc.needs.driver, PART_TITLES[part]
    offered, software = ironic.offers(driver, part), False
    if part == "raid":
        volumes, read = wanted["raid"]["logical_disks"], reading.raid if reading else None
        interface, software = raid_interface(volumes, read, offered), is_software(volumes or read or [])
    else:
        interface = bmc_interface(part, offered)
    if not interface and host.bmc.is_ipmi and not software:
        return Conflict(
            f"{title} cannot be changed over IPMI. Give {host} a Redfish address, or leave {part} out.",
            code="not_supported",
        )
    needed = SERVICE_API if host.running else FIRMWARE_API if part == "firmware" else 0
    if api_minor(ironic) < needed:
        work = "servicing a running host" if host.running else "flashing firmware"
        return Conflict(
            f"{ironic} offers API {ironic.api_version}, and {work} needs 1.{needed}. Upgrade it, or migrate {host}.",
            code="not_supported",
        )
    if not interface:
        return Conflict(
            f"{ironic} does not offer the {'agent' if software else 'redfish'} {part} interface for the {driver} "
            f"driver. Add it to enabled_{part}_interfaces there, or leave {part} out.",
            code="interface_missing",
        )
    return None
