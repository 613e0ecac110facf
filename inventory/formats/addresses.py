"""Builds a Metal3 BMC URL from the parts that other tools keep apart: driver, host, port and system."""

import re

from inventory.formats.collector import Draft
from inventory.formats.fields import says_nothing
from inventory.formats.templates import variable_in
from inventory.machine.bmc import SCHEMES, bracketed

# Part of a driver's name, to the scheme that reaches the same BMC. The order matters: pxe_drac, idrac-redfish.
_FAMILIES = {"ipmi": "ipmi", "drac": "idrac-redfish", "redfish": "redfish", "ilo": "redfish", "irmc": "redfish"}


def family_of(driver: str) -> str | None:
    return next((family for family in _FAMILIES if family in driver.lower()), None)


def scheme_for(driver: str, boot_interface: str = "") -> str | None:
    if driver.lower().partition("+")[0] in SCHEMES:
        scheme = driver.lower()
    elif family := family_of(driver):
        scheme = _FAMILIES[family]
    else:
        return None
    if "virtual-media" in boot_interface:
        return {"redfish": "redfish-virtualmedia", "idrac-redfish": "idrac-virtualmedia"}.get(scheme, scheme)
    return "redfish-uefihttp" if (scheme, boot_interface) == ("redfish", "redfish-https") else scheme


def set_bmc_address(draft: Draft, scheme: str, address: str, port: str = "", system: str = "") -> None:
    """Set the draft's BMC URL from its parts. `scheme` counts only if `address` has no Metal3 scheme of its own."""
    if says_nothing(address):
        return
    if variable := next(filter(None, (variable_in("bmc_address", part) for part in (address, port, system))), None):
        draft.set(bmc_address=variable)
        return
    try:
        draft.set(bmc_address=_joined(scheme, address, port, system))
    except ValueError as error:
        draft.error(f"bmc_address: {error}")


def _joined(scheme: str, address: str, port: str, system: str) -> str:
    written, _, rest = address.rpartition("://")
    if written.lower() in ("http", "https"):
        if scheme in ("ipmi", "libvirt"):
            raise ValueError("A web address does not say how to manage the BMC. Start it with redfish:// or ipmi://.")
        scheme = scheme.partition("+")[0] + ("+http" if written.lower() == "http" else "")
    elif written:
        scheme = written
    rest, mark, query = rest.partition("?")
    host, slash, path = rest.partition("/")
    path = slash + path
    if host.count(":") > 1 and not host.startswith("["):
        host = bracketed(host)
    if port := port.removesuffix(".0"):
        own = re.search(r":([0-9]+)$", host)
        if own and own[1] != port:
            raise ValueError("The address and the port field give different ports. Keep one.")
        host += "" if own else f":{port}"
    if system:
        system = "/" + system.lstrip("/") if "/" in system else f"/redfish/v1/Systems/{system}"
        if not f"{system}/".startswith(path.rstrip("/") + "/"):
            raise ValueError("The address and the system field give different paths. Keep one.")
        path = system
    return f"{scheme}://{host}{path.rstrip('/')}{mark}{query}"
