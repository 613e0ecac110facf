"""This check finds the disk that the agent will write, from the hints and from the disks that it last reported."""

import re
from dataclasses import dataclass
from typing import Any

from inventory.preflight.findings import Finding, not_checked, refused
from inventory.preflight.hint_matching import GIB, Disk, matches, operator_and_values

SMALLEST_DEFAULT_DISK = 4 * GIB
MOST_DISKS_LISTED = 8
_BY_PATH = "/dev/disk/by-path/"
_PARTITION = re.compile(r"/dev/((sd|vd|xvd|hd)[a-z]+\d+|(nvme\d+n|mmcblk)\d+p\d+)|/dev/disk/by-path/.+-part\d+")


@dataclass(frozen=True)
class RootDisk:
    finding: Finding
    # The agent writes one of these. There is none if that is not known, or is refused.
    candidates: tuple[Disk, ...] = ()
    warning: str = ""


def choose_root_disk(hints: dict[str, Any], disks: list[Disk], unknown_because: str = "") -> RootDisk:
    """Predict the root disk from hints in Ironic's form. `unknown_because` says why the agent may see other disks."""
    if fault := _never_matches(hints, disks):
        return RootDisk(refused(fault))
    warning = ""
    if "name" in hints and len(disks) != 1:
        warning = "Names such as /dev/sda can change between boots. A serialNumber or wwn hint cannot."
    if unknown_because:
        return RootDisk(not_checked(f"which disk will be written, because {unknown_because}."), warning=warning)
    if not hints:
        return _default_disk(disks)

    answers = [matches(disk, hints) for disk in disks]
    if None in answers:
        why = "which disk will be written, because the inventory does not show all that the hints are compared with."
        return RootDisk(not_checked(why), warning=warning)
    found = tuple(disk for disk, answer in zip(disks, answers, strict=True) if answer)
    if not found:
        exact_size = " A size must be exact; minSizeGigabytes need not be." if str(hints.get("size")).isdigit() else ""
        return RootDisk(
            refused(
                f"No disk matches the root device hints ({_spelled(hints)}). The agent last reported {listed(disks)}."
                f"{exact_size} Correct the hints, or inspect the host if its disks have changed."
            )
        )
    if len(found) > 1:
        text = f"The hints match {len(found)} disks, and the agent writes the first that it finds: {listed(found)}."
        return RootDisk(Finding(text), found, "Their order can change between boots. Give a serialNumber or wwn hint.")
    return RootDisk(Finding(f"The root disk is {_described(found[0])}."), found, warning)


def _default_disk(disks: list[Disk]) -> RootDisk:
    large = sorted((d for d in disks if d["size"] >= SMALLEST_DEFAULT_DISK), key=lambda d: (d["size"], d["name"]))
    if not large:
        return RootDisk(
            refused(
                f"With no root device hints the agent needs a disk of 4 GiB or more, and it last reported "
                f"{listed(disks)}. Give a hint, or inspect the host if its disks have changed."
            )
        )
    warning = ""
    if len(large) > 1 and large[1]["size"] == large[0]["size"]:
        warning = (
            "Another disk has the same size, so their names decide, and those can change between boots. "
            "Give a serialNumber or wwn hint."
        )
    return RootDisk(
        Finding(f"The root disk is {_described(large[0])}, the smallest of 4 GiB or more."), (large[0],), warning
    )


def _never_matches(hints: dict[str, Any], disks: list[Disk]) -> str | None:
    for hint, expression in hints.items():
        sign, values = operator_and_values(str(expression).strip())
        if sign == "<all-in>":
            return f"The root device hint {hint} uses <all-in>, which the agent cannot apply to a disk. Use <in>."
        if hint in ("name", "by_path") and sign in ("s==", "<or>"):
            faults = [_path_fault(hint, path, disks) for path in values]
            if all(faults):
                return faults[0]
    return None


def _path_fault(hint: str, path: str, disks: list[Disk]) -> str | None:
    never = f"The root device hint {path} can never match, because"
    if _PARTITION.fullmatch(path):
        return f"{never} it is a partition. Name the whole disk."
    if hint == "by_path" and not path.lower().startswith(_BY_PATH):
        return f"{never} by_path is compared with the whole link. Start it with {_BY_PATH}."
    if hint == "name" and path.startswith(_BY_PATH):
        return f"{never} it is given as a name. Give it as by_path."
    if hint == "name" and path.count("/") > 2:
        return f"{never} the agent knows only names such as /dev/sda, and links in {_BY_PATH}. {_instead(path, disks)}"
    return None


def _instead(link: str, disks: list[Disk]) -> str:
    name = link.rpartition("/")[2]
    if wwn := re.fullmatch(r"wwn-(0x[0-9a-f]+)|nvme-(eui\.[0-9a-f]+)", name):
        return f'Use {{"wwn": "{wwn[1] or wwn[2]}"}}.'
    serials = [disk["serial"] for disk in disks if disk.get("serial") and name.endswith(disk["serial"])]
    return f'Use {{"serialNumber": "{max(serials, key=len)}"}}.' if serials else "Use a serialNumber or wwn hint."


def _spelled(hints: dict[str, Any]) -> str:
    return ", ".join(f"{hint} {str(value).removeprefix('s== ')}" for hint, value in hints.items())


def _described(disk: Disk) -> str:
    facts = (f"{disk['size'] / GIB:.1f} GiB", disk.get("model"), disk.get("serial") and f"serial {disk['serial']}")
    return f"{disk['name']} ({', '.join(filter(None, facts))})"


def listed(disks: list[Disk] | tuple[Disk, ...]) -> str:
    others = len(disks) - MOST_DISKS_LISTED
    return ", ".join(map(_described, disks[:MOST_DISKS_LISTED])) + (f" and {others} more" if others > 0 else "")
