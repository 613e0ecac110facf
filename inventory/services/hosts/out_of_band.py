"""Stores the hardware that Ironyard has read from a BMC itself.

A BMC sees less than the agent, and Ironic reads it by rules of its own. So each reading is compared only with the one
before it, and replaces nothing that the agent found.
"""

from typing import Any

from django.utils import timezone

from inventory.models import Host, HostArchive
from inventory.policy.health import hardware_changes

Json = dict[str, Any]

BASELINE = "out_of_band"


def store_bmc_hardware(host: Host, read: Json, *, is_on: bool) -> None:
    """Store a reading in its normal form. The caller holds the host's lock, and saves it."""
    archive = HostArchive.objects.filter(host=host).first() or HostArchive(host=host)
    # A BMC may list only some of the parts of a machine that is off.
    if is_on:
        whole = _filled(read, archive.latest_hardware.get(BASELINE))
        changes = hardware_changes(_filled(archive.baselines.get(BASELINE, whole), whole), whole)
        others = [change for change in host.hardware_changes if change.get("baseline") != BASELINE]
        host.hardware_changes = others + [change | {"seen_by": "bmc", "baseline": BASELINE} for change in changes]
        archive.latest_hardware[BASELINE] = whole
        if not any(change["change"] == "lost" for change in changes):
            archive.baselines[BASELINE] = whole
        archive.save()

    known = host.hardware
    if known and (not is_on or "agent" in archive.latest_hardware or known.get("hostname")):
        host.hardware = _filled(known, read)
        host.hardware["firmware_version"] = read["firmware_version"] or known.get("firmware_version")
    else:
        host.hardware, host.inspected_at = _filled(read, known), timezone.now()
    host.serial = host.hardware["serial"]


def _filled(hardware: Json, other: Json | None) -> Json:
    """Return the hardware, with the other's values for whatever it does not report."""
    filled = hardware | {key: value for key, value in (other or {}).items() if not hardware.get(key)}
    if other and isinstance(other.get("cpu"), dict):
        filled["cpu"] = _filled(filled["cpu"], other["cpu"])
    return filled
