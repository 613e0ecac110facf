"""Compares and describes RAID layouts, each a list of logical disks in Ironic's form."""

from typing import Any

Volume = dict[str, Any]

LEVELS = ("JBOD", "0", "1", "2", "5", "6", "1+0", "5+0", "6+0")
SOFTWARE = "software"
# The agent reports these, and a Redfish BMC reports only the first.
_COMPARED_IF_REPORTED = ("controller", "number_of_physical_disks", "disk_type", "interface_type")


def same_layout(wanted: list[Volume], read: list[Volume]) -> bool:
    """Return whether the volumes pair off, in any order. Names are not compared, since some BMCs choose their own."""
    holders: dict[int, Volume] = {}

    def place(volume: Volume, tried: set[int]) -> bool:
        # A volume of size MAX fits many, so it gives way to one that fits only its place.
        for index, candidate in enumerate(read):
            if index not in tried and _fits(volume, candidate):
                tried.add(index)
                if index not in holders or place(holders[index], tried):
                    holders[index] = volume
                    return True
        return False

    return len(wanted) == len(read) and all(place(volume, set()) for volume in wanted)


def _fits(wanted: Volume, read: Volume) -> bool:
    disks = wanted.get("physical_disks"), read.get("physical_disks")
    return (
        wanted["raid_level"] == str(read.get("raid_level"))
        and (wanted.get("controller") == SOFTWARE) == (read.get("controller") == SOFTWARE)
        and _size_fits(wanted["size_gb"], read.get("size_gb"))
        and all(wanted[key] == read[key] for key in _COMPARED_IF_REPORTED if key in wanted and key in read)
        and (not all(disks) or _same_disks(*disks))
    )


def _same_disks(wanted: Any, read: Any) -> bool:
    return len(wanted) == len(read) and all(disk in read for disk in wanted)


def _size_fits(wanted: int | str, read: Any) -> bool:
    if isinstance(wanted, str):
        return True
    # A controller rounds to its stripes, and Ironic rounds down to whole GiB.
    return isinstance(read, int) and abs(wanted - read) <= max(1, wanted // 100)


def describe_layout(volumes: list[Volume]) -> str:
    return "; ".join(map(describe_volume, volumes)) or "no volumes"


def describe_volume(volume: Volume) -> str:
    size, controller = volume.get("size_gb"), volume.get("controller")
    words = [f"{'software ' if controller == SOFTWARE else ''}RAID {volume.get('raid_level')}"]
    words.append("of all free space" if size == "MAX" else f"of {size} GiB")
    if disks := volume.get("physical_disks"):
        words.append(f"over {', '.join(map(str, disks))}")
    elif count := volume.get("number_of_physical_disks"):
        words.append(f"over {count} disks")
    if kinds := [str(volume[key]).upper() for key in ("interface_type", "disk_type") if key in volume]:
        words.append(f"({' '.join(kinds)})")
    if controller and controller != SOFTWARE:
        words.append(f"on {controller}")
    return " ".join(words)
