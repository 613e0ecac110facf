"""Parses Metal3 BMC URLs, and says which driver and interfaces each needs from Ironic."""

import ipaddress
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs, urlsplit


@dataclass(frozen=True)
class Scheme:
    driver: str
    # Any one of these will do, the first for choice.
    boot: tuple[str, ...]
    # Asked for only where the Ironic offers them.
    optional_interfaces: dict[str, str] = field(default_factory=dict)


_NETWORK_BOOT = ("ipxe", "pxe")
_REDFISH = {"raid": "redfish", "firmware": "redfish"}
_IDRAC = dict.fromkeys(("bios", "management", "power", "vendor", "raid"), "idrac-redfish") | {"firmware": "redfish"}

SCHEMES = {
    "ipmi": Scheme("ipmi", _NETWORK_BOOT, {"raid": "no-raid"}),
    "libvirt": Scheme("ipmi", _NETWORK_BOOT, {"raid": "no-raid"}),
    "redfish": Scheme("redfish", _NETWORK_BOOT, _REDFISH),
    "ilo5-redfish": Scheme("redfish", _NETWORK_BOOT, _REDFISH),
    "redfish-virtualmedia": Scheme("redfish", ("redfish-virtual-media",), _REDFISH),
    "ilo5-virtualmedia": Scheme("redfish", ("redfish-virtual-media",), _REDFISH),
    "redfish-uefihttp": Scheme("redfish", ("redfish-https",), _REDFISH),
    "idrac-redfish": Scheme("idrac", _NETWORK_BOOT, _IDRAC),
    "idrac-virtualmedia": Scheme("idrac", ("idrac-redfish-virtual-media",), _IDRAC),
}
DEFAULT_PORTS = {"ipmi": 623, "http": 80, "https": 443}
PRIVILEGE_LEVELS = ("ADMINISTRATOR", "OPERATOR", "USER", "CALLBACK")
_HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_]([a-z0-9_-]*[a-z0-9])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9])?)*")


@dataclass(frozen=True, slots=True)
class Bmc:
    scheme: str
    transport: str
    host: str
    port: int | None
    system_path: str
    privilege_level: str = "ADMINISTRATOR"

    @property
    def needs(self) -> Scheme:
        return SCHEMES[self.scheme]

    @property
    def is_ipmi(self) -> bool:
        return self.transport == "ipmi"

    @property
    def effective_port(self) -> int:
        return self.port or DEFAULT_PORTS[self.transport]

    @property
    def identity(self) -> str:
        """Return a key that is equal for every spelling of one BMC."""
        return f"{bracketed(self.host)}:{self.effective_port}{self.system_path}"

    @property
    def gateway_path(self) -> str:
        """Return what precedes the Redfish service in the system's path, by which a gateway chooses the BMC."""
        prefix, found, _ = self.system_path.partition("/redfish/v1/")
        return prefix if found else ""

    @property
    def console_url(self) -> str:
        """Return where the BMC's own web interface usually is. It holds no credentials."""
        if self.is_ipmi:
            return f"https://{bracketed(self.host)}/"
        port = f":{self.port}" if self.port else ""
        return f"{self.transport}://{bracketed(self.host)}{port}{self.gateway_path}/"

    def service_root(self, driver_info: dict[str, Any]) -> str:
        """Return the path of a node's `redfish_address`, if it is still this BMC's.

        Ironic looks for the Redfish service there, as behind a gateway. A BMC URL has room only for the system's path.
        """
        _, slash, path = str(driver_info.get("redfish_address") or "").split("://", 1)[-1].partition("/")
        if not path:
            return ""
        earlier = address_of_node("redfish", "", driver_info)
        is_same_bmc = earlier is not None and parse_bmc(earlier).identity == self.identity
        return slash + path if is_same_bmc or self.system_path.startswith(f"/{path.rstrip('/')}/") else ""

    def driver_info(self, username: str, password: str, verify_tls: bool) -> dict[str, Any]:
        if self.is_ipmi:
            return {
                "ipmi_address": self.host,
                "ipmi_port": self.port or DEFAULT_PORTS["ipmi"],
                "ipmi_username": username,
                "ipmi_password": password,
                "ipmi_priv_level": self.privilege_level,
            }
        info: dict[str, Any] = {
            "redfish_address": f"{self.transport}://{bracketed(self.host)}" + (f":{self.port}" if self.port else ""),
            "redfish_username": username,
            "redfish_password": password,
        }
        if self.system_path:
            info["redfish_system_id"] = self.system_path
        if not verify_tls:
            info["redfish_verify_ca"] = False
        return info


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


# An import and a sweep pass over all their addresses several times, so a cache that holds fewer would never be hit.
@lru_cache(maxsize=100_000)
def parse_bmc(text: str) -> Bmc:
    """Parse a BMC URL, or raise ValueError with the cause. No message repeats the URL, which might hold a password."""
    text = text.strip()
    if not text.isascii() or not text.isprintable() or " " in text:
        raise ValueError("A BMC address has no spaces and only ASCII characters.")
    if "@" in text:
        raise ValueError("Leave the user name and password out of the address; they have fields of their own.")
    if "://" not in text:
        text = f"ipmi://[{text}]" if _is_ipv6(text) else f"ipmi://{text}"
    try:
        url = urlsplit(text)
    except ValueError:
        raise ValueError("The brackets must hold one IPv6 address, as in redfish://[2001:db8::1].") from None

    scheme, transport = _scheme_and_transport(url.scheme)
    if url.netloc.count(":") > 1 and not url.netloc.startswith("["):
        raise ValueError("Put an IPv6 address in brackets, as in redfish://[2001:db8::1].")
    if not re.fullmatch(r"(\[[^\]]*\]|[^:\[\]]*)(:0*[1-9]\d{0,4})?", url.netloc) or _port(url.netloc) > 65535:
        raise ValueError("The port after the colon must be a number from 1 to 65535.")
    host = _canonical_host(url.hostname or "")
    path = re.sub("/+", "/", url.path).rstrip("/")
    known_query = r"(privilegelevel=[^&;]*)?" if transport == "ipmi" else ""
    if url.fragment or not re.fullmatch(known_query, url.query):
        raise ValueError(
            "Leave out what follows the ? or #. Only IPMI has an option, ?privilegelevel=; "
            "the user name and password have fields of their own."
        )
    if transport != "ipmi":
        return Bmc(scheme, transport, host, url.port, "" if path == "/redfish/v1" else path)

    if path and scheme == "ipmi":
        raise ValueError("An IPMI address has no path. For Redfish, start the address with redfish://.")
    level = parse_qs(url.query).get("privilegelevel", ["ADMINISTRATOR"])[0].upper()
    if level not in PRIVILEGE_LEVELS:
        raise ValueError(f"privilegelevel must be one of {', '.join(PRIVILEGE_LEVELS)}.")
    return Bmc(scheme, transport, host, url.port, "", level)


def address_of_node(driver: str, boot_interface: str, driver_info: dict[str, Any]) -> str | None:
    """Return the BMC URL of a node that someone else built, or None if no scheme describes it."""
    if driver == "ipmi":
        port = driver_info.get("ipmi_port")
        address = f"ipmi://{bracketed(str(driver_info.get('ipmi_address') or '').strip('[]'))}"
        address += f":{port}" if port else ""
        if level := driver_info.get("ipmi_priv_level"):
            address += "" if level == "ADMINISTRATOR" else f"?privilegelevel={level}"
    else:
        fitting = [name for name, scheme in SCHEMES.items() if scheme.driver == driver]
        if not fitting:
            return None
        scheme = next((name for name in fitting if boot_interface in SCHEMES[name].boot), fitting[0])
        transport, _, rest = str(driver_info.get("redfish_address") or "").rpartition("://")
        system_path = str(driver_info.get("redfish_system_id") or "").lstrip("/")
        address = f"{scheme}{'+http' if transport == 'http' else ''}://{rest.split('/')[0]}/{system_path}".rstrip("/")
    try:
        parse_bmc(address)
    except ValueError:
        return None
    return address if len(address) <= 500 else None


def _port(netloc: str) -> int:
    digits = re.search(r":(\d+)$", netloc)
    return int(digits[1]) if digits else 0


def _scheme_and_transport(written: str) -> tuple[str, str]:
    scheme, plus, transport = written.partition("+")
    if scheme not in SCHEMES:
        raise ValueError(f"The scheme is not known. Use one of {', '.join(SCHEMES)}.")
    if SCHEMES[scheme].driver == "ipmi":
        if plus:
            raise ValueError(f"{scheme} takes no +http or +https.")
        return scheme, "ipmi"
    if plus and transport not in ("http", "https"):
        raise ValueError(f"Only +http or +https may follow {scheme}.")
    return scheme, transport or "https"


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


def _canonical_host(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        name = host.removesuffix(".")
        if not _HOST_NAME.fullmatch(name) or re.fullmatch(r"[\d.]+", name):
            raise ValueError("The address needs a valid host name or IP address.") from None
        return name
