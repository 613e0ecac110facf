"""This module stands in for DHCP and iPXE, by following the boot scripts that an Ironic wrote."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from deploy.lab.hardware import Hardware
from deploy.lab.manifest import Manifest


@dataclass(frozen=True)
class BootOffer:
    agent_for: str | None  # the Ironic whose agent this is; None for any other live system
    # The Ironic had no script for the machine, and sent it the agent that inspects unknown ones.
    to_inspect: bool = False


FindOffer = Callable[[Hardware, str | None], BootOffer | None]


def find_boot_offer(manifest: Manifest, hardware: Hardware, server: str | None) -> BootOffer | None:
    """Return what the machine boots from the network, or None if it goes on to its disk.

    `server` is the Ironic that DHCP points at. With none, any Ironic's script for one of the machine's MACs counts.
    """
    ironics = dict(manifest.ironics)
    scripts = []
    for ironic in [server] if server else ironics:
        for mac in hardware.macs:
            path = manifest.ironic_directory(ironic) / "http" / "pxelinux.cfg" / mac.replace(":", "-")
            with suppress(FileNotFoundError):
                scripts.append((path.stat().st_mtime, ironic, path.read_text()))
    if not scripts:
        near = [server] if server else [name for name, plan in ironics.items() if plan.site == hardware.plan.site]
        return next((BootOffer(name, to_inspect=True) for name in near if _has_fallback(manifest, name)), None)
    # An Ironic that lost the machine may have left an older script behind.
    _, ironic, script = max(scripts)
    match re.findall(r"^goto (\w+)", script, re.MULTILINE)[:1]:
        case ["deploy"]:
            return BootOffer(ironic)
        case ["boot_ramdisk" | "boot_iso"]:
            return BootOffer(None)
    return None


def _has_fallback(manifest: Manifest, ironic: str) -> bool:
    """Say whether the Ironic's first script chains to `[pxe] ipxe_fallback_script` for a MAC that it does not know."""
    with suppress(FileNotFoundError):
        script = (manifest.ironic_directory(ironic) / "http" / "boot.ipxe").read_text()
        return bool(re.search(r"^:loop_done\s+chain ", script, re.MULTILINE))
    return False
