"""Converts a BareMetalHost's `spec.raid` to logical disks, and decides whether a host needs them built."""

from inventory.base.errors import InvalidInput
from inventory.machine.raid import SOFTWARE, Volume
from inventory.machine.root_device import ironic_hints
from inventory.metal3.hardware_details import Json, listed, mapping, without_empty
from inventory.models import Host, Reading
from inventory.serializers.base import validate
from inventory.serializers.configuration import RaidSerializer

HARDWARE_VOLUMES, SOFTWARE_VOLUMES = "hardwareRAIDVolumes", "softwareRAIDVolumes"
_SPEC_NAMES = {"raid_level": "level", "size_gb": "sizeGibibytes", "volume_name": "name", "controller": "controller"}
_SPEC_NAMES |= {"number_of_physical_disks": "numberOfPhysicalDisks", "physical_disks": "physicalDisks"}


def states_raid(raid: Json) -> bool:
    """Return whether either list is given. An empty one is, and null is not."""
    return any(isinstance(raid.get(key), list) for key in (HARDWARE_VOLUMES, SOFTWARE_VOLUMES))


def same_raid(one: Json, other: Json) -> bool:
    """Return whether both ask for the same, though Go leaves out what is empty or false."""

    def essence(raid: Json) -> object:
        hardware = [without_empty(mapping(each)) for each in listed(raid.get(HARDWARE_VOLUMES))]
        software = [{"rootVolume": False} | without_empty(mapping(each)) for each in listed(raid.get(SOFTWARE_VOLUMES))]
        return (hardware, software) if hardware or software else raid.get(HARDWARE_VOLUMES) == []

    return essence(one) == essence(other)


def volumes_to_build(raid: Json, applied: Json, host: Host, reading: Reading | None) -> list[Volume] | None:
    """Return the logical disks that must replace the host's, or None to keep those. An empty list deletes them.

    Raises ValueError if the spec cannot be applied.
    """
    if not states_raid(raid) or (applied and same_raid(raid, applied)):
        return None
    hardware, software = listed(raid.get(HARDWARE_VOLUMES)), listed(raid.get(SOFTWARE_VOLUMES))
    if hardware and software:
        raise ValueError(f"Give {HARDWARE_VOLUMES} or {SOFTWARE_VOLUMES}, and not both.")
    if hardware or software:
        return _validated([*map(_hardware_volume, map(mapping, hardware)), *map(_software_volume, software)])
    if raid.get(HARDWARE_VOLUMES) == [] and not (host.bmc and host.bmc.is_ipmi):
        return []
    if raid.get(SOFTWARE_VOLUMES) != []:
        return None
    # Asking for no volumes would delete hardware volumes too, so there must be proof that these are software.
    read = reading.raid if reading else None
    if read is None and applied.get(SOFTWARE_VOLUMES):
        raise ValueError(
            "Its Ironic has no record of the software volumes, so they are not deleted. Remove the empty list to keep "
            "them, or pause the resource and configure the host in Ironyard."
        )
    return [] if any(volume.get("controller") == SOFTWARE for volume in read or []) else None


def _hardware_volume(volume: Json) -> Volume:
    disks, count = volume.get("physicalDisks"), volume.get("numberOfPhysicalDisks")
    if disks and count not in (None, len(listed(disks))):
        raise ValueError("numberOfPhysicalDisks differs from the number of physicalDisks. Correct or remove it.")
    if not disks and not volume.get("sizeGibibytes"):
        # Ironic would refuse it only after deleting the old volumes.
        raise ValueError("Give each hardware volume sizeGibibytes, or else its controller and physicalDisks.")
    rotational = volume.get("rotational")
    return without_empty(
        {ours: volume.get(theirs) for ours, theirs in _SPEC_NAMES.items()}
        | {"size_gb": volume.get("sizeGibibytes") or "MAX"}
        | {"disk_type": None if rotational is None else "hdd" if rotational else "ssd"}
    )


def _software_volume(given: object) -> Volume:
    volume = mapping(given)
    disks = [
        ironic_hints({hint: value for hint, value in mapping(each).items() if value or value is False})
        for each in listed(volume.get("physicalDisks"))
    ]
    return without_empty(
        {"raid_level": volume.get("level"), "size_gb": volume.get("sizeGibibytes") or "MAX", "controller": SOFTWARE}
        | {"physical_disks": disks, "is_root_volume": volume.get("rootVolume") or None}
    )


def _validated(volumes: list[Volume]) -> list[Volume]:
    names = [str(volume["volume_name"]) for volume in volumes if "volume_name" in volume]
    if len(set(names)) < len(names):
        raise ValueError("Two volumes have the same name. Give each its own.")
    try:
        return [dict(each) for each in validate(RaidSerializer, {"logical_disks": volumes})["logical_disks"]]
    except InvalidInput as error:
        field, causes = next(iter(error.errors.items()))
        name = _SPEC_NAMES.get(field.rpartition(".")[2])
        raise ValueError(f"{name}: {causes[0]}" if name else causes[0]) from None
