"""Chooses the interfaces through which Ironic changes a machine's firmware, BIOS settings and RAID."""

from collections.abc import Sequence
from typing import Any

from inventory.machine.raid import SOFTWARE

AGENT = "agent"
_OUT_OF_BAND = ("idrac-redfish", "redfish")


def bmc_interface(part: str, offered: Sequence[str], own: str | None = None) -> str | None:
    """Return the interface that changes this part through the BMC, which is the node's own if that does."""
    if own in offered and own not in (f"no-{part}", AGENT, "fake"):
        return own
    return next((name for name in _OUT_OF_BAND if name in offered), None)


def raid_interface(
    wanted: list[dict[str, Any]], read: list[dict[str, Any]] | None, offered: Sequence[str], own: str | None = None
) -> str | None:
    """Return the interface that builds the wanted volumes or, if none is wanted, that deletes those that were read."""
    hardware, software = bmc_interface("raid", offered, own), AGENT if AGENT in offered else None
    if volumes := wanted or read:
        return software if is_software(volumes) else hardware
    return hardware or software


def is_software(volumes: list[dict[str, Any]]) -> bool:
    return any(volume.get("controller") == SOFTWARE for volume in volumes)
