"""Whether two records are of one machine."""

import ipaddress
from collections.abc import Iterable
from typing import Any, Protocol, TypeGuard

from inventory.bmc import Bmc

# Supermicro's BMCs show every server a USB NIC with one of these.
_SHARED_MACS = {"be:3a:f2:b6:05:9f", "b0:3a:f2:b6:05:9f"}
# The names that Linux gives to a BMC's virtual NIC.
_BMC_NIC_NAMES = ("idrac", "usb", "bmc")


class Machine(Protocol):
    @property
    def boot_mac(self) -> str | None: ...
    @property
    def macs(self) -> list[str]: ...
    @property
    def serial(self) -> str | None: ...


def own_macs(macs: Iterable[str | None]) -> list[str]:
    return [mac for mac in dict.fromkeys(macs) if mac and mac not in _SHARED_MACS]


def macs_in(hardware: dict[str, Any]) -> list[str]:
    """Those that tell this machine from others."""
    return own_macs(
        nic["mac"] for nic in hardware["nics"] if nic["boot"] or not (nic["name"] or "").startswith(_BMC_NIC_NAMES)
    )


def same_machine(one: Machine, other: Machine) -> bool:
    """One shared MAC may be a virtual NIC that we do not know as such, so it needs a second sign."""
    ours, theirs = (set(own_macs([each.boot_mac, *each.macs])) for each in (one, other))
    shared = ours & theirs
    if len(shared) != 1:
        return bool(shared)
    if shared & {one.boot_mac, other.boot_mac}:
        return True
    if one.serial and other.serial:
        return one.serial == other.serial
    return shared in (ours, theirs)


def names_one_machine(bmc_host: str | None) -> TypeGuard[str]:
    """Whether it is an IP address, as an agent reports them, that no other machine's BMC would report too."""
    try:
        address = ipaddress.ip_address(bmc_host or "")
    except ValueError:
        return False
    return not (address.is_loopback or address.is_link_local)


def may_be_one_bmc(one: Bmc, other: Bmc) -> bool:
    """At one address, only two different ports of a protocol, or two different systems, are surely two machines."""
    other_port = one.transport == other.transport and one.identity.partition("/")[0] != other.identity.partition("/")[0]
    other_system = bool(one.system_path and other.system_path) and one.system_path != other.system_path
    return one.host == other.host and not (other_port or other_system)
