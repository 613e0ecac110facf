"""Decides whether two records describe the same machine, or the same BMC."""

import ipaddress
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeGuard, TypeVar

from inventory.machine.bmc import DEFAULT_PORTS, Bmc

# Supermicro's BMCs show every server a USB NIC with one of these.
SHARED_MACS = ("be:3a:f2:b6:05:9f", "b0:3a:f2:b6:05:9f")
# The names that Linux gives to a BMC's virtual NIC.
_BMC_NIC_NAMES = ("idrac", "usb", "bmc")
TELL_APART = "If they are two, give each its own system path, or its own port of one protocol, to tell them apart."

T = TypeVar("T")


class MachineIds(Protocol):
    @property
    def boot_mac(self) -> str | None: ...
    @property
    def macs(self) -> list[str]: ...
    @property
    def serial(self) -> str | None: ...


def own_macs(macs: Iterable[str | None]) -> list[str]:
    return [mac for mac in dict.fromkeys(macs) if mac and mac not in SHARED_MACS]


def macs_in(hardware: dict[str, Any]) -> list[str]:
    """Return the hardware's MACs that tell this machine from others."""
    return own_macs(
        nic["mac"] for nic in hardware["nics"] if nic["boot"] or not (nic["name"] or "").startswith(_BMC_NIC_NAMES)
    )


def same_machine(one: MachineIds, other: MachineIds) -> bool:
    """Return whether both are one machine. A single shared MAC may be a virtual NIC, so it needs a second sign."""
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
    """Return whether the BMC's host is an IP address that no other machine's agent would report too."""
    try:
        address = ipaddress.ip_address(bmc_host or "")
    except ValueError:
        return False
    return not (address.is_loopback or address.is_link_local)


def reported_bmc_ip(hardware: dict[str, Any] | None) -> str | None:
    """Return the BMC address that the agent reported, or None unless it tells the machine from others."""
    bmc_ip = (hardware or {}).get("bmc_ip")
    return bmc_ip if names_one_machine(bmc_ip) else None


def other_bmc_ips(one: str | None, other: str | None) -> bool:
    """Return whether the addresses are surely two BMCs. One BMC may have a DNS name, an IPv4 and an IPv6 address."""
    return names_one_machine(one) and names_one_machine(other) and (":" in one) == (":" in other) and one != other


def is_loopback(bmc_host: str) -> bool:
    try:
        return ipaddress.ip_address(bmc_host).is_loopback
    except ValueError:
        return bmc_host == "localhost"


def _transports_like(bmc: Bmc) -> list[str]:
    """Return the transports that may reach the same BMC.

    A real BMC answers them all. On loopback there are only emulators, and each speaks either IPMI or Redfish.
    """
    if not is_loopback(bmc.host):
        return list(DEFAULT_PORTS)
    return ["ipmi"] if bmc.is_ipmi else ["http", "https"]


def may_be_one_bmc(one: Bmc, other: Bmc) -> bool:
    """Return whether two addresses may reach one machine.

    At one host, only two different ports of a protocol, or two different systems, are surely two machines.
    """
    other_port = one.transport == other.transport and one.effective_port != other.effective_port
    paths = {one.system_path.lower(), other.system_path.lower()} - {""}
    return one.host == other.host and other.transport in _transports_like(one) and not other_port and len(paths) < 2


def same_bmc_service(one: Bmc, other: Bmc) -> bool:
    """Return whether two addresses reach one BMC, whichever of its systems each names.

    A BMC answers each protocol at its default port. Any other port may be forwarded to another BMC.
    """
    if one.host != other.host or other.transport not in _transports_like(one) or one.gateway_path != other.gateway_path:
        return False
    if (one.is_ipmi, one.effective_port) == (other.is_ipmi, other.effective_port):
        return True
    return all(bmc.effective_port == DEFAULT_PORTS[bmc.transport] for bmc in (one, other))


class BmcIndex(Generic[T]):
    """Finds what `may_be_one_bmc` would, without comparing each pair: a whole file may share one address."""

    def __init__(self) -> None:
        # By site, host, transport, port and path. None stands for any port, or any path.
        self._holders: dict[tuple[Hashable, str, str, int | None, str | None], list[T]] = defaultdict(list)

    def add(self, site: Hashable, bmc: Bmc, holder: T) -> None:
        for port in (bmc.effective_port, None):
            for path in (bmc.system_path.lower(), None):
                self._holders[site, bmc.host, bmc.transport, port, path].append(holder)

    def alike(self, site: Hashable, bmc: Bmc) -> Iterator[T]:
        for transport in _transports_like(bmc):
            port = bmc.effective_port if transport == bmc.transport else None
            for path in (bmc.system_path.lower(), "") if bmc.system_path else (None,):
                yield from self._holders.get((site, bmc.host, transport, port, path), ())
