"""The lab's images. They hold filler bytes and no operating system, but their checksums are real."""

import hashlib
from dataclasses import dataclass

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


def agent_image_content(ironic: str) -> bytes:
    """Like a real agent image, it names the Ironic to call."""
    return (AGENT_HEADER + ironic.encode() + b"\n").ljust(4096, b"\0")


def ironic_named_in(content: bytes) -> str | None:
    """None unless the content is an agent image."""
    if not content.startswith(AGENT_HEADER):
        return None
    return content.removeprefix(AGENT_HEADER).partition(b"\n")[0].decode()
