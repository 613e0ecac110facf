"""A firmware file of the lab is one line of text that names a component and a version."""

import re

NIC = "NIC1"
# The keys are Ironic's names for the components.
FACTORY_VERSIONS = {"bios": "2.4.1", "bmc": "1.10.0", f"nic:{NIC}": "22.5.7"}


def file_content(component: str, version: str) -> bytes:
    return f"Ironyard lab firmware for {component} version {version}\n".encode()


def read_file(content: bytes) -> tuple[str, str] | None:
    """Return the component and the version in a firmware file, or None if the content is no such file."""
    found = re.match(r"Ironyard lab firmware for (\S+) version (.+)\n", content.decode(errors="replace"))
    return (found[1], found[2]) if found and found[1] in FACTORY_VERSIONS else None
