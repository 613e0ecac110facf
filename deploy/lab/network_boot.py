"""Stands in for DHCP and iPXE: reads the boot script that an Ironic wrote for a MAC."""

import re
from contextlib import suppress
from dataclasses import dataclass

from deploy.lab.manifest import Manifest


@dataclass(frozen=True)
class BootOffer:
    agent_for: str | None  # the Ironic whose agent this is; None for any other live system


def find_boot_offer(manifest: Manifest, macs: list[str]) -> BootOffer | None:
    scripts = []
    for ironic in list(manifest.ironics):
        for mac in macs:
            path = manifest.ironic_directory(ironic) / "http" / "pxelinux.cfg" / mac.replace(":", "-")
            with suppress(FileNotFoundError):
                scripts.append((path.stat().st_mtime, ironic, path.read_text()))
    if not scripts:
        return None
    # An Ironic that lost the machine may have left an older script behind.
    _, ironic, script = max(scripts)
    match re.findall(r"^goto (\w+)", script, re.MULTILINE)[:1]:
        case ["deploy"]:
            return BootOffer(ironic)
        case ["boot_ramdisk" | "boot_iso"]:
            return BootOffer(None)
    return None
