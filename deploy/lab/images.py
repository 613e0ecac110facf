"""These are the lab's images. Those for simulated machines hold filler bytes, but their checksums are real."""

import hashlib
from dataclasses import dataclass

from deploy.lab.vm import system_image

FORMATS = {"ubuntu-24.04": "raw", "debian-12": "raw", "flatcar-stable": "raw", "rescue-live": "live-iso"}
AGENT_HEADER = b"Ironyard lab agent for "


@dataclass(frozen=True)
class Image:
    name: str
    url: str
    checksum: str
    format: str


def file_name(name: str) -> str:
    return f"{name}.{'iso' if FORMATS[name] == 'live-iso' else 'raw'}"


def image_content(name: str) -> bytes:
    return f"Ironyard lab image {name}\n".encode().ljust(256 * 1024, b"\0")


def catalogue(services_url: str) -> dict[str, Image]:
    return {
        name: Image(
            name, f"{services_url}/images/{file_name(name)}", hashlib.sha256(image_content(name)).hexdigest(), kind
        )
        for name, kind in FORMATS.items()
    }


def guest_catalogue(vm_files_url: str) -> dict[str, Image]:
    """Return the real Debian that virtual machines boot. Its checksums are in a file, as a distribution's are."""
    base = f"{vm_files_url}/system"
    return {
        f"debian-vm-{kind}": Image(f"debian-vm-{kind}", f"{base}/{file}", f"{base}/{system_image.CHECKSUMS}", kind)
        for kind, file in system_image.FILES.items()
    }


def agent_image_content(ironic: str) -> bytes:
    """Return the bytes of a simulated agent image. Like a real one, it names the Ironic to call."""
    return (AGENT_HEADER + ironic.encode() + b"\n").ljust(4096, b"\0")


def ironic_named_in(content: bytes) -> str | None:
    """Return the Ironic that an agent image names, or None if the content is no agent image."""
    if not content.startswith(AGENT_HEADER):
        return None
    return content.removeprefix(AGENT_HEADER).partition(b"\n")[0].decode()
