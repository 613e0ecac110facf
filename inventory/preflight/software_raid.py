"""This check finds the root disk of a node with software RAID, whose agent lists each array and also its members."""

from dataclasses import replace
from typing import Any

from inventory.machine.hardware import is_software_raid
from inventory.nodes.node_fields import Node
from inventory.preflight.findings import refused
from inventory.preflight.hint_matching import Disk, matches, operator_and_values
from inventory.preflight.root_disk import SMALLEST_DEFAULT_DISK, RootDisk, choose_root_disk, listed

# An array has none of these.
_HINTS_FOR_DRIVES = {
    "serial",
    "wwn",
    "wwn_with_extension",
    "wwn_vendor_extension",
    "hctl",
    "by_path",
    "model",
    "vendor",
}


def root_disk_on_software_raid(hints: dict[str, Any], disks: list[Disk], node: Node) -> RootDisk | None:
    """Predict the root disk of a node with software RAID. Return None for any other, or if too little is known."""
    built = _software_volumes(node.get("raid_config"))
    # A move carries only the target, which by itself does not show that anything was built.
    volumes = built or _software_volumes(node.get("target_raid_config"))
    arrays = [disk for disk in disks if is_software_raid(disk)]
    if volumes and arrays:
        return _among_inspected_disks(hints, disks, arrays, volumes)
    if any(not volume.get("physical_disks") for volume in built) and _selects_a_drive(hints):
        return RootDisk(
            refused(
                "The root device hints select a drive, and every drive is a member of the software RAID. "
                'Give hints for an array, such as {"deviceName": "/dev/md0"}, or none.'
            )
        )
    return None


def _software_volumes(raid: dict[str, Any] | None) -> list[dict[str, Any]]:
    return [volume for volume in (raid or {}).get("logical_disks", []) if volume.get("controller") == "software"]


def _selects_a_drive(hints: dict[str, Any]) -> bool:
    sign, names = operator_and_values(str(hints.get("name", "/dev/md")).strip())
    by_name = sign in ("s==", "<or>") and not any(name.startswith("/dev/md") for name in names)
    return by_name or not _HINTS_FOR_DRIVES.isdisjoint(hints)


def _among_inspected_disks(
    hints: dict[str, Any], disks: list[Disk], arrays: list[Disk], volumes: list[dict[str, Any]]
) -> RootDisk | None:
    chosen = choose_root_disk(hints, disks)
    drives = [disk for disk in disks if disk not in arrays]
    if members := [disk for disk in chosen.candidates if any(disk in _members(volume, drives) for volume in volumes)]:
        return RootDisk(
            refused(
                f"The agent could write the image over a member of the software RAID: {listed(members)}. "
                f"Give root device hints that match only an array. The agent last reported {listed(arrays)}."
            )
        )
    # An array's number can change between boots, so a name that matches nothing now may match later.
    if not chosen.candidates:
        return None
    if not hints and sum(array["size"] >= SMALLEST_DEFAULT_DISK for array in arrays) > 1:
        return replace(chosen, warning="The agent forgets is_root_volume when it reboots. Give a hint for the array.")
    return chosen


def _members(volume: dict[str, Any], drives: list[Disk]) -> list[Disk]:
    """Return the drives that are sure to belong to the volume. The agent takes one for each hint, or else all."""
    if not (wanted := volume.get("physical_disks")):
        return drives
    found = [drive for drive in drives if any(isinstance(hints, dict) and matches(drive, hints) for hints in wanted)]
    return found if len(found) <= len(wanted) else []
