"""Every name, UUID, MAC and serial of the large fleet holds its site's number, so one site's text gives any other's."""

import hashlib
import uuid


def site_name(site):
    return f"site{site:02}"


def site_number(name):
    return int(name.removeprefix("site").partition("-")[0])


def marks(site):
    """Return the strings by which a site's records differ from every other site's."""
    return site_name(site), f"-5173000000{site:02x}", f"52:d0:{site:02x}:", f"LAB{site:02}N"


def renamed(text, old_site, new_site):
    for old, new in zip(marks(old_site), marks(new_site), strict=True):
        text = text.replace(old, new)
    return text


def uuid_of(kind, site, number):
    """Return a UUID that begins at random, as a real one does, so that it is scattered over an index."""
    random = uuid.UUID(bytes=hashlib.sha256(f"{kind} {number}".encode()).digest()[:16], version=4)
    return uuid.UUID(str(random)[:23] + marks(site)[1])


def macs_of(site, number):
    return [f"{marks(site)[2]}{number.to_bytes(2).hex(':')}:{port:02x}" for port in (1, 2)]


def serial_of(site, number):
    return f"{marks(site)[3]}{number:05}"
