"""Reads an install-config's network plan, with the OpenShift installer's defaults, and checks it by its rules."""

import ipaddress
import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from inventory.formats import fields
from inventory.formats.findings import Section, list_of
from inventory.machine.macs import written_mac
from inventory.machine.names import name_problem

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MANAGED, UNMANAGED, DISABLED = "Managed", "Unmanaged", "Disabled"
_DEFAULT_MACHINE_NETWORK = ipaddress.ip_network("10.0.0.0/16")
_DEFAULT_PROVISIONING_NETWORK = ipaddress.ip_network("172.22.0.0/24")
# How far into the provisioning network each default lies.
_BOOTSTRAP_OFFSET, _CLUSTER_OFFSET, _DHCP_OFFSET = 2, 3, 10


def check_network_plan(document: Section, platform: Section) -> dict[str, Any]:
    """Check the network plan and return it as JSON. `platform` is the `baremetal` section.

    The plan has only values that parsed, so it holds no secret.
    """
    return _NetworkChecker(document, platform).check()


class _NetworkChecker:
    def __init__(self, document: Section, platform: Section) -> None:
        self.document, self.platform = document, platform
        # The keys whose values are the installer's defaults.
        self.defaults: list[str] = []
        # Addresses that one thing alone may have, and the key that gave each.
        self.taken: dict[Address, str] = {}
        # Empty if they have an error. No address is then checked against them.
        self.machine_networks = self._machine_networks(document.section("networking"))

    def check(self) -> dict[str, Any]:
        balancer = self.platform.section("loadBalancer").read("type", _balancer) or "OpenShiftManagedDefault"
        plan = {
            "base_domain": self.document.read("baseDomain", _domain),
            "machine_networks": self.machine_networks,
            "load_balancer": balancer,
            "api_vips": self._vips("apiVIP", external=balancer == "UserManaged"),
            "ingress_vips": self._vips("ingressVIP", external=balancer == "UserManaged"),
            **self._provisioning(),
            **self._bootstrap(),
            "defaults": self.defaults,
        }
        for key in ("bootstrapOSImage", "clusterOSImage"):
            self.platform.read(key, _image_url)
        return {key: list(map(str, value)) if isinstance(value, list) else str(value) for key, value in _set(plan)}

    def _machine_networks(self, networking: Section) -> list[Network]:
        if networking.has("machineNetwork"):
            found = []
            for entry in networking.sections("machineNetwork"):
                if not entry.has("cidr"):
                    entry.error("cidr", "This machine network has none. Give one, such as 192.0.2.0/24.")
                found.append(entry.read("cidr", _network))
        elif networking.has("machineCIDR"):
            found = [networking.read("machineCIDR", _network)]
        else:
            self.defaults.append("machineNetwork")
            found = [_DEFAULT_MACHINE_NETWORK]
        return [] if None in found else [each for each in found if each]

    def _machine_networks_named(self) -> str:
        default = ", the default where networking.machineNetwork is left out" * ("machineNetwork" in self.defaults)
        return ", ".join(map(str, self.machine_networks)) + default

    def _require_in_machine_network(self, key: str, address: Address, why: str = "") -> None:
        if self.machine_networks and not any(address in network for network in self.machine_networks):
            self.platform.error(
                key,
                f"{address} is in no machine network ({self._machine_networks_named()}){why}. "
                "Choose an address in one, or correct networking.machineNetwork.",
            )

    def _take(self, key: str, address: Address) -> None:
        if (holder := self.taken.setdefault(address, key)) != key:
            self.platform.error(key, f"{holder} is {address} too. Give each an address of its own.")

    def _vips(self, old_key: str, *, external: bool) -> list[Address]:
        """Read and check a list of VIPs. Those of an `external` load balancer may be anywhere, and may be the same."""
        key = f"{old_key}s"
        if not self.platform.has(key) and not self.platform.has(old_key):
            self.platform.error(key, "The file gives none, and Ironyard does not look it up in DNS. Add it.")
        vips, old = self.platform.read(key, list_of(_address, 2)) or [], self.platform.read(old_key, _address)
        if old and not self.platform.has(key):
            key, vips = old_key, [old]
        elif old and vips and old not in vips:
            self.platform.error(old_key, f"This is the old spelling of {key}, and the two disagree. Keep {key} alone.")
        families = [network.version for network in self.machine_networks]
        if len(vips) == 2 and vips[0].version == vips[1].version:
            self.platform.error(key, "Two are for dual stack. Give one IPv4 and one IPv6 address, or only one.")
        elif len(vips) == 1 and len(set(families)) == 2 and vips[0].version != families[0]:
            self.platform.error(
                key, f"A single VIP must be IPv{families[0]}, as the first machine network is. Add one that is."
            )
        for vip in () if external else vips:
            self._require_in_machine_network(key, vip)
            self._take(key, vip)
        return vips

    def _mode(self) -> str | None:
        external_dhcp = self.platform.read("provisioningDHCPExternal", fields.boolean)
        if self.platform.has("provisioningNetwork"):
            return self.platform.read("provisioningNetwork", _mode)
        if external_dhcp:
            return UNMANAGED
        self.defaults.append("provisioningNetwork")
        return MANAGED

    def _cluster_ip_key(self) -> str:
        key, old_key = "clusterProvisioningIP", "provisioningHostIP"
        if not self.platform.has(key):
            return old_key if self.platform.has(old_key) else key
        if self.platform.has(old_key) and self.platform.read(old_key, _address) != self.platform.read(key, _address):
            self.platform.error(old_key, f"This is the old spelling of {key}, and the two disagree. Keep {key} alone.")
        return key

    def _provisioning(self) -> dict[str, Any]:
        mode = self._mode()
        network = self._provisioning_network(mode) if mode in (MANAGED, UNMANAGED) else None
        dhcp_range = self._dhcp_range(network, mode) if network else None
        plan: dict[str, Any] = {
            "provisioning_network": mode,
            "provisioning_cidr": network,
            "provisioning_interface": self.platform.read("provisioningNetworkInterface", _interface),
            "dhcp_range": dhcp_range,
        }
        for field, key, offset in (
            ("bootstrap_provisioning_ip", "bootstrapProvisioningIP", _BOOTSTRAP_OFFSET),
            ("cluster_provisioning_ip", self._cluster_ip_key(), _CLUSTER_OFFSET),
        ):
            address = self.platform.read(key, _address)
            if network and not self.platform.has(key):
                address = self._default_in(network, key, offset)
            if address and mode == DISABLED:
                self._require_in_machine_network(key, address, ", as it must be with no provisioning network")
            elif address and network:
                self._check_provisioning_ip(key, address, network, dhcp_range)
            if address:
                self._take(key, address)
            plan[field] = address
        if mode == DISABLED and self.platform.has("provisioningDHCPRange"):
            self.platform.warn("provisioningDHCPRange", "It has no effect with no provisioning network. Remove it.")
        if "provisioningNetwork" in self.defaults and network:
            self.platform.warn(
                "provisioningNetwork",
                f"The file leaves this out, so the installer takes a Managed network on {network}, and so does this "
                "plan. If there is no such network, set it to Disabled and make the Ignition files again.",
            )
        return plan

    def _provisioning_network(self, mode: str) -> Network | None:
        key = "provisioningNetworkCIDR"
        network = self.platform.read(key, _network)
        if not self.platform.has(key):
            self.defaults.append(key)
            network = _DEFAULT_PROVISIONING_NETWORK
        if network is None:
            return None
        if any(network.version == other.version and network.overlaps(other) for other in self.machine_networks):
            self.platform.error(
                key,
                f"{self._named(key, network)} overlaps a machine network ({self._machine_networks_named()}). "
                "Give it a range of its own, or set provisioningNetwork to Disabled.",
            )
        if mode == MANAGED and network.version == 6 and network.prefixlen < 64:
            self.platform.error(key, f"{network} is too large for a managed IPv6 network. Use /64 or longer.")
        return network

    def _named(self, key: str, value: object) -> str:
        return f"The default, {value}," if key in self.defaults else str(value)

    def _default_in(self, network: Network, key: str, offset: int) -> Address | None:
        if offset >= network.num_addresses - 1:
            self.platform.error(key, f"{network} is too small for the default. Give one, or a larger network.")
            return None
        self.defaults.append(key)
        return network[offset]

    def _dhcp_range(self, network: Network, mode: str | None) -> list[Address] | None:
        key = "provisioningDHCPRange"
        if not self.platform.has(key):
            start = self._default_in(network, key, _DHCP_OFFSET) if mode == MANAGED else None
            return [start, network[-2]] if start else None
        ends = self.platform.read(key, _range)
        if ends and (outside := [end for end in ends if end not in network]):
            self.platform.error(key, f"{outside[0]} is outside the provisioning network, {network}. Keep it inside.")
            return None
        return ends

    def _check_provisioning_ip(self, key: str, address: Address, network: Network, dhcp: list[Address] | None) -> None:
        if address not in network:
            self.platform.error(key, f"{address} is outside the provisioning network, {network}. Choose one in it.")
        elif dhcp and int(dhcp[0]) <= int(address) <= int(dhcp[1]):
            self.platform.error(
                key,
                f"{self._named(key, address)} is in the DHCP range, {dhcp[0]} to {dhcp[1]}, so a host could be given "
                "it. Choose another, or change provisioningDHCPRange.",
            )

    def _bootstrap(self) -> dict[str, Any]:
        external, provisioning = (self.platform.read(f"{key}MACAddress", _mac) for key in ("external", "provisioning"))
        if external and external == provisioning:
            self.platform.error("provisioningMACAddress", "externalMACAddress is the same. Give each its own.")
        if address := self.platform.read("bootstrapExternalStaticIP", _address):
            self._take("bootstrapExternalStaticIP", address)
        return {
            "bootstrap_external_mac": external,
            "bootstrap_provisioning_mac": provisioning,
            "bootstrap_external_ip": address,
            "bootstrap_external_gateway": self.platform.read("bootstrapExternalStaticGateway", _address),
        }


def _set(plan: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, value) for key, value in plan.items() if value is not None]


def _address(value: Any) -> Address:
    try:
        # Python would take any text after a % as a zone.
        return ipaddress.ip_address(fields.text(value).replace("%", " "))
    except ValueError:
        raise ValueError("This is not an IP address. Write one such as 192.0.2.5, with no prefix or port.") from None


def _network(value: Any) -> Network:
    try:
        written, prefix = fields.text(value).split("/")
        address = _address(written)
        network = ipaddress.ip_network((address, int(prefix)), strict=False)
    except ValueError:
        raise ValueError("This is not a network. Write one such as 192.0.2.0/24.") from None
    if address != network.network_address:
        raise ValueError(
            f"{address}/{network.prefixlen} is a host's address. If you mean its network, write {network}."
        )
    return network


def _range(value: Any) -> list[Address]:
    try:
        start, end = map(_address, fields.text(value).split(","))
    except ValueError:
        raise ValueError("Write two addresses with a comma between, such as 192.0.2.10,192.0.2.99.") from None
    if start.version == end.version and int(start) > int(end):
        raise ValueError(f"It ends before it starts. Write {end},{start}.")
    return [start, end]


def _one_of(value: Any, *words: str) -> str:
    if word := next((each for each in words if each.lower() == str(value).strip().lower()), None):
        return word
    raise ValueError(f"Use one of {', '.join(words)}.")


def _mode(value: Any) -> str:
    return _one_of(value, MANAGED, UNMANAGED, DISABLED)


def _balancer(value: Any) -> str:
    return _one_of(value, "OpenShiftManagedDefault", "UserManaged")


def _mac(value: Any) -> str | None:
    return written_mac(fields.text(value))


def _domain(value: Any) -> str:
    domain = fields.text(value).removesuffix(".")
    if name_problem(domain):
        raise ValueError("Give a domain in lower case, such as example.com.")
    return domain


def _interface(value: Any) -> str:
    if not re.fullmatch(r"[\w.-]{1,15}", name := fields.text(value)):
        raise ValueError("Give an interface's name, such as eno1.")
    return name


def _image_url(value: Any) -> None:
    """Validate an image's URL without keeping it, as it may hold a password or a signature."""
    try:
        url = urlsplit(fields.text(value, 4000))
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("Give a whole URL that starts with http:// or https://.")
    if not re.fullmatch(r"[0-9a-fA-F]{64}", parse_qs(url.query).get("sha256", [""])[0]):
        raise ValueError("The URL lacks the image's checksum. End it with ?sha256= and 64 hexadecimal digits.")
