"""Finds what is wrong with a machine, from Ironic's reports and from the difference between two inspections."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from inventory.base.encryption import redact
from inventory.machine.hardware import is_software_raid
from inventory.models import Host

Json = dict[str, Any]

POWER_FAILURE = "power failure"
MAX_DETAIL = 500


def problems_of(host: Host) -> list[Json]:
    problems = []
    if host.split_brain_at:
        old = host.split_brain_with
        detail = f"Its power changes unasked, and {old} has an unfenced node for it. Make sure that {old} is stopped."
        problems.append(_problem("split_brain", "critical", detail))
    if (health := (host.health or "").lower()) in ("warning", "critical"):
        problems.append(_problem("bmc_health", health, f"The BMC reports the health {host.health}."))
    if host.fault == POWER_FAILURE:
        # Ironic adds the error if it could not ask the BMC, and none if the BMC answered and did not obey.
        _, unreachable, cause = redact(host.fault_detail, [host.bmc_password]).partition(" Error: ")
        if unreachable:
            problems.append(_problem("bmc_unreachable", "critical", f"Ironic cannot read the BMC. {cause}"))
        else:
            problems.append(_problem("power_fault", "critical", "The machine does not take the power state asked."))
    if losses := [change["detail"] for change in host.hardware_changes if change["change"] == "lost"]:
        problems.append(_problem("hardware_lost", "warning", " ".join(losses)))
    return problems


def _problem(kind: str, severity: str, detail: str) -> Json:
    return {"kind": kind, "severity": severity, "detail": detail[:MAX_DETAIL]}


def hardware_changes(before: Json, after: Json) -> list[Json]:
    """List the parts that were lost or added. What an inspection does not report at all is unknown, not lost."""
    changes = _amount("memory", before["memory_mb"], after["memory_mb"], "Memory went from {} MiB to {} MiB.")
    changes += _amount("cpu", before["cpu"]["count"], after["cpu"]["count"], "CPU threads went from {} to {}.")
    old, new = ([disk for disk in each["disks"] if not is_software_raid(disk)] for each in (before, after))
    by_serial = all(disk["serial"] for disk in (*old, *new))
    # Device names shift when a disk goes, so they identify nothing.
    disk_key = (lambda disk: disk["serial"]) if by_serial else (lambda disk: (disk["size_bytes"], disk["model"]))
    if after["disks"] or after["hostname"] or after["nics"]:
        changes += _parts("disk", old, new, disk_key, _disk_in_words)
    if after["nics"]:
        changes += _parts("nic", before["nics"], after["nics"], lambda nic: nic["mac"], lambda nic: f"NIC {nic['mac']}")
    return changes


def _amount(part: str, before: int | None, after: int | None, words: str) -> list[Json]:
    if not before or not after or before == after:
        return []
    return [{"part": part, "change": "lost" if after < before else "added", "detail": words.format(before, after)}]


def _parts(
    part: str, before: list[Json], after: list[Json], key: Callable[[Json], object], words: Callable[[Json], str]
) -> list[Json]:
    changes = []
    for change, these, others, verb in (("lost", before, after, "is gone"), ("added", after, before, "is new")):
        unmatched = Counter(map(key, others))
        for each in these:
            unmatched[key(each)] -= 1
            if unmatched[key(each)] < 0:
                changes.append({"part": part, "change": change, "detail": f"{words(each)} {verb}."})
    return changes


def _disk_in_words(disk: Json) -> str:
    size = f"{disk['size_bytes'] / 1e9:.0f} GB" if disk["size_bytes"] else None
    facts = ", ".join(filter(None, (size, disk["model"], disk["serial"] and f"serial {disk['serial']}")))
    return " ".join(filter(None, ("Disk", disk["name"], facts and f"({facts})")))
