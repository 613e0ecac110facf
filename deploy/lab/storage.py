"""A machine's drives and RAID volumes decide which disks its agent sees."""

import hashlib
import secrets
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

from deploy.lab.errors import LabError
from deploy.lab.hardware import GB, MANUFACTURER, DiskModel
from deploy.lab.machine import Machine, Volume

Disk = dict[str, Any]

FEWEST_DRIVES = {"0": 1, "1": 2, "5": 3, "6": 4, "1+0": 4}
MOST_ADDED_DRIVES = 12
ADDED_DRIVE = DiskModel("", 960 * GB, "ATA", "Data SSD 960", False, None, "", "sata")
# A volume leaves this much of each drive to the array's own metadata.
METADATA_BYTES = 1024**2


def drives(machine: Machine) -> dict[str, Disk]:
    """Return the physical drives by their IDs on the controller, each as the agent would report it outside a volume."""
    found = list(machine.hardware.disks)
    for letter in ascii_lowercase[2 : 2 + machine.state.added_drives]:
        bay = len(found)
        place = f"pci-0000:3b:00.0-scsi-0:0:{bay}:0"
        model = replace(ADDED_DRIVE, name=f"/dev/sd{letter}", hctl=f"1:0:{bay}:0", path=place)
        found.append(machine.hardware.describe_disk(bay, model))
    return {f"Disk.{bay}": disk for bay, disk in enumerate(found)}


def working_drives(machine: Machine) -> dict[str, Disk]:
    return {name: disk for name, disk in drives(machine).items() if disk["name"] not in machine.state.lost}


def disks(machine: Machine) -> list[Disk]:
    """Return the block devices. A hardware volume hides its drives, and a software volume does not."""
    volumes, physical = machine.state.volumes, drives(machine)
    found = []
    for name, drive in physical.items():
        holding = [volume for volume in volumes if name in volume.drives]
        found += [_describe(volume, drive) for volume in holding if volume.drives[0] == name] if holding else [drive]
    by_name = {disk["name"]: disk for disk in found}
    return found + [_describe(volume, by_name[volume.drives[0]]) for volume in volumes if volume.software]


def working_disks(machine: Machine) -> list[Disk]:
    return [disk for disk in disks(machine) if disk["name"] not in machine.state.lost]


def _describe(volume: Volume, first_drive: Disk) -> Disk:
    disk = first_drive | {"name": volume.device, "size": volume.size_bytes}
    if volume.software:
        unknown = ("vendor", "serial", "wwn", "wwn_with_extension", "hctl", "by_path", "tran")
        return disk | dict.fromkeys(unknown) | {"model": ""}
    serial, target = hashlib.sha256(volume.id.encode()).hexdigest()[:15], ascii_lowercase.find(volume.device[-1])
    return disk | {
        "vendor": MANUFACTURER,
        "model": "RAID Volume",
        "serial": serial,
        "wwn": f"0x6{serial}",
        "wwn_with_extension": f"0x6{serial}",
        "hctl": f"1:2:{target}:0",
        "by_path": f"/dev/disk/by-path/pci-0000:3b:00.0-scsi-0:2:{target}:0",
        "tran": None,
    }


def add_drives(machine: Machine, count: int) -> None:
    with machine.change() as state:
        if not 0 < count <= MOST_ADDED_DRIVES - state.added_drives:
            raise LabError(f"{machine.name} has room for {MOST_ADDED_DRIVES - state.added_drives} more drives.")
        state.added_drives += count
        _update_disks(machine, destroyed=[])


def create_volume(
    machine: Machine, level: str, members: list[str], size: int | None = None, name: str = "", software: bool = False
) -> Volume:
    """Make a volume of the given size, or of all the room that is left. Call this inside `change`.

    The members of a hardware volume are drives by ID, and those of a software volume are disks by name.
    """
    state = machine.state
    usable = {disk["name"]: disk for disk in working_disks(machine)} if software else working_drives(machine)
    if unknown := set(members) - usable.keys():
        raise LabError(f"There is no drive {', '.join(sorted(unknown))}. There are: {', '.join(usable)}.")
    if level not in FEWEST_DRIVES:
        raise LabError(f"There is no RAID level {level}. There are: {', '.join(FEWEST_DRIVES)}.")
    if len(set(members)) < max(len(members), FEWEST_DRIVES[level]):
        raise LabError(f"RAID {level} needs at least {FEWEST_DRIVES[level]} drives, each named once.")
    room = min(usable[member]["size"] - _taken(machine, member) for member in members) - METADATA_BYTES
    room *= _data_drives(level, len(members))
    size = room if size is None else size
    if not 0 < size <= room:
        raise LabError(f"The drives have room for {max(room, 0)} more bytes at RAID {level}.")
    unused = [usable[member]["name"] for member in members if not _taken(machine, member)]
    if software:
        names = [f"/dev/md{number}" for number in range(len(state.volumes) + 1)]
    else:
        # The last letters are no drive's.
        names = [f"/dev/sd{letter}" for letter in ascii_lowercase[2 + MOST_ADDED_DRIVES :]]
        names = [each for each in unused if each.startswith("/dev/sd")] + names
    if not (free := [each for each in names if all(each != volume.device for volume in state.volumes)]):
        raise LabError("The controller can hold no more volumes.")
    identity = secrets.token_hex(4)
    volume = Volume(identity, name or f"Volume {identity}", level, size, members, free[0], software)
    if not software:
        _drop_software_volumes(machine, unused)
    state.volumes.append(volume)
    _update_disks(machine, destroyed=[*unused, volume.device])
    return volume


def delete_volume(machine: Machine, volume: Volume) -> None:
    """Delete the volume with its data. Call this inside `change`."""
    machine.state.volumes.remove(volume)
    _drop_software_volumes(machine, [volume.device])
    _update_disks(machine, destroyed=[volume.device])


def record_change(machine: Machine, action: str, volume: Volume) -> None:
    """Enter a volume's creation or deletion in the lab's log. Call this inside `change`."""
    facts = {"name": volume.name, "level": volume.level, "drives": volume.drives, "software": volume.software}
    machine.record("volume_change", action=action, **facts)
    if not volume.software:
        machine.add_event(f"The RAID {volume.level} volume {volume.name} was {action}d.")


def _data_drives(level: str, count: int) -> int:
    return {"0": count, "1": 1, "5": count - 1, "6": count - 2, "1+0": count // 2}[level]


def _taken(machine: Machine, member: str) -> int:
    holding = [volume for volume in machine.state.volumes if member in volume.drives]
    return sum(volume.size_bytes // _data_drives(volume.level, len(volume.drives)) for volume in holding)


def _drop_software_volumes(machine: Machine, gone: list[str]) -> None:
    machine.state.volumes = [volume for volume in machine.state.volumes if not set(gone) & set(volume.drives)]


def _update_disks(machine: Machine, destroyed: list[str]) -> None:
    kept = {name: content for name, content in machine.state.disks.items() if name not in destroyed}
    machine.state.disks = {disk["name"]: kept.get(disk["name"]) for disk in disks(machine)}
