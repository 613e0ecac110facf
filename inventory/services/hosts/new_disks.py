"""Brings a host's records up to date with the disks that rebuilding its RAID has made."""

from typing import Any

from inventory.machine.hardware import reporter_of
from inventory.machine.root_device import ironic_hints
from inventory.models import Host, HostArchive, Reading
from inventory.nodes.configuration_interfaces import is_software
from inventory.preflight.hint_matching import GIB, Disk, matches
from inventory.preflight.records import Records

Json = dict[str, Any]

_IDENTITIES = {"serial", "wwn", "wwn_with_extension", "wwn_vendor_extension", "model"}


def expire_moved_raid(host: Host) -> None:
    """Have the next reading drop volumes that are known only from before a move, since they may have been deleted."""
    Reading.objects.filter(host=host).update(raid_epoch=host.epoch)


def accept_new_disks(host: Host, volumes: list[Json]) -> str:
    """Take the disks that were just inspected as the baseline, fit the root device hints to them, and say what changed.

    The caller holds the host's lock, and saves it.
    """
    archive = HostArchive.objects.get(host=host)
    reporter = reporter_of(archive.inventory) if archive.inventory else None
    if reporter in archive.baselines:
        archive.baselines[reporter] |= {"disks": archive.latest_hardware[reporter]["disks"]}
    if reporter != "agent":
        # The agent saw the old volumes. A BMC sees the drives, which are still the same.
        archive.baselines.pop("agent", None)
        archive.latest_hardware.pop("agent", None)
    archive.save(update_fields=["baselines", "latest_hardware"])
    host.hardware_changes = [
        change
        for change in host.hardware_changes
        if change["part"] != "disk" or change["seen_by"] not in (reporter, "agent")
    ]

    before, hints = host.root_device, _fitting_hints(host.root_device, Records(host).disks, volumes)
    if hints == before:
        return ""
    if host.resource:
        return f"Check that the rootDeviceHints of {host.resource} name the new root volume."
    host.root_device = hints
    return f"The root device hints were {_in_words(before)}, and are now {_in_words(hints)}."


def _fitting_hints(hints: Json, disks: list[Disk], volumes: list[Json]) -> Json:
    """Return the hints if they still fit, or else hints for the root volume, or none."""
    root = next((volume for volume in volumes if volume.get("is_root_volume")), None)
    if is_software(volumes):
        # A hint that names one of its member disks would break the array.
        return hints if "/dev/md" in ironic_hints(hints).get("name", "") else _array_hints(volumes, root or volumes[0])
    if not disks:
        # A BMC does not list volumes as Linux sees them. No drive's own identity shows through a volume.
        return {} if volumes and ironic_hints(hints).keys() & _IDENTITIES else hints
    if hints and any(matches(disk, ironic_hints(hints)) is not False for disk in disks):
        return hints
    size = root["size_gb"] if root and root["size_gb"] != "MAX" else None
    sized = [disk for disk in disks if size and abs(disk["size"] / GIB - size) <= max(1, size // 100)]
    return {"serialNumber": sized[0]["serial"]} if len(sized) == 1 and sized[0].get("serial") else {}


def _array_hints(volumes: list[Json], root: Json) -> Json:
    # An array with a name gets another number at the next boot.
    if root.get("volume_name"):
        return {}
    # The agent builds a volume of size MAX last.
    return {"deviceName": f"/dev/md{sorted(volumes, key=lambda volume: volume['size_gb'] == 'MAX').index(root)}"}


def _in_words(hints: Json) -> str:
    return ", ".join(f"{hint} {value}" for hint, value in hints.items()) or "empty"
