"""The simulated agent builds and removes software RAID by the rules of the real one. Call these inside `change`."""

from typing import Any

from deploy.lab import storage
from deploy.lab.errors import LabError
from deploy.lab.imaging import StepFailed
from deploy.lab.machine import Machine

GIB = 1024**3


def delete_arrays(machine: Machine) -> None:
    for volume in [each for each in machine.state.volumes if each.software]:
        storage.delete_volume(machine, volume)
        storage.record_change(machine, "delete", volume)


def create_arrays(machine: Machine, config: dict[str, Any]) -> dict[str, Any]:
    """Build the arrays, and return the step's result. With no software RAID in the configuration, it is empty."""
    wanted = config.get("logical_disks", [])
    software = [each.get("controller") == "software" for each in wanted]
    if not any(software):
        return {}
    if not all(software) or len(wanted) > 2:
        raise _failure("Software RAID takes one or two logical disks, all with the controller 'software'")
    if wanted[0]["raid_level"] != "1":
        raise _failure("The first logical disk of software RAID must be RAID-1")
    # The one that takes all the room that is left comes last.
    plan = [(each, _members(machine, each)) for each in sorted(wanted, key=lambda each: each["size_gb"] == "MAX")]
    in_arrays = {member for volume in machine.state.volumes for member in volume.drives}
    used = {disk for _, members in plan for disk in members if machine.state.disks[disk] or disk in in_arrays}
    if used:
        raise _failure(f"Partitions detected on devices {', '.join(sorted(used))} during RAID config")
    for each, members in plan:
        size = None if each["size_gb"] == "MAX" else each["size_gb"] * GIB
        try:
            volume = storage.create_volume(
                machine, each["raid_level"], members, size, each.get("volume_name", ""), True
            )
        except LabError as error:
            raise _failure(str(error)) from error
        storage.record_change(machine, "create", volume)
    return config


def _members(machine: Machine, logical_disk: dict[str, Any]) -> list[str]:
    disks = [disk for disk in storage.working_disks(machine) if not disk["name"].startswith("/dev/md")]
    if not logical_disk.get("physical_disks"):
        return [disk["name"] for disk in disks]

    # Slow to import, and most configurations have no hints.
    from ironic.common.utils import find_devices_by_hints

    members: list[str] = []
    for hints in logical_disk["physical_disks"]:
        try:
            found = [disk["name"] for disk in find_devices_by_hints([dict(disk) for disk in disks], dict(hints))]
        except ValueError as error:
            raise _failure(f"The hints {hints} are not valid: {error}") from error
        if not (left := [name for name in found if name not in members]):
            raise _failure(f"No candidates for physical disk {hints}")
        members.append(left[0])
    return members


def _failure(details: str) -> StepFailed:
    return StepFailed("SoftwareRAIDError", details)
