"""Maps the names that people give to columns and keys to the fields of a host."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_interface
from typing import Any

from inventory.formats import fields, netbox, static_addresses
from inventory.formats.addresses import family_of, scheme_for, set_bmc_address
from inventory.formats.collector import Collector, Draft
from inventory.formats.marks import RUNNING_STATES, key_of, looks_like_a_mark
from inventory.formats.records import ASSET_LABELS, Unreadable
from inventory.machine.bmc import bracketed
from inventory.machine.infiniband import infiniband_address

_BMCS = ("bmc", "ipmi", "redfish", "idrac", "drac", "ilo", "oob", "pm")


def _of_bmc(*endings: str) -> str:
    return " ".join(bmc + ending for bmc in _BMCS for ending in endings)


# For each field, its other names: first those that can mean nothing else, then those that give way to them.
# A bare "ip", "address" or "management ip" is in neither, because it is as often the operating system's.
_OTHER_NAMES = {
    "name": ("hostname servername nodename machinename", "host server node machine fqdn"),
    "site": ("sitename", "datacenter datacentre dc"),
    "failure_domain": ("faultdomain", "rack zone availabilityzone az"),
    "bmc_address": (
        _of_bmc("address", "addr", "url", "ip", "ipaddress", "host", "hostname"),
        "bmc ipmi redfish idrac drac ilo oob",
    ),
    "bmc_username": (_of_bmc("username", "user", "login"), "username user login"),
    "bmc_password": (_of_bmc("password", "pass", "passwd", "pwd"), "password pass passwd pwd"),
    "bmc_verify_tls": ("verifytls verifyssl verifyca redfishverifyca", ""),
    "bmc_insecure": ("disablecertificateverification", "insecure"),
    "bmc_protocol": ("bmctype bmcdriver bmcscheme pmtype", "protocol driver"),
    "bmc_port": (_of_bmc("port"), ""),
    "bmc_system": (_of_bmc("systemid"), ""),
    "boot_mac": ("bootmacaddress pxemac pxemacaddress provisioningmac", "mac macaddress macaddr"),
    "boot_mode": ("", ""),
    "root_device": ("rootdevicehints rootdisk bootdisk installdisk", ""),
    "conductor_group": ("", ""),
    "labels": ("", "label"),
    "protected": ("isprotected", ""),
    "running": ("externallyprovisioned provisioned isrunning", "inservice inuse deployed"),
    "state": ("provisionstate provisioningstate", "status"),
    "role": ("", ""),
    "serial": ("serialnumber serialno", "servicetag"),
    "asset_tag": ("", ""),
    "tenant": ("", ""),
    "device_role": ("", ""),
    "interfaces": ("", ""),
    "host_address": ("hostip osip primaryip staticip", ""),
    "ipv4_address": ("primaryipv4 primaryip4", "ipv4"),
    "ipv6_address": ("primaryipv6 primaryip6", "ipv6"),
    "netmask": ("subnetmask prefixlength ipv4subnetmask", "mask prefix"),
    "gateway": ("defaultgateway ipv4gateway", "gw"),
    "ipv6_gateway": ("gateway6", ""),
    "nameservers": ("nameserver dnsservers dnsserver", "dns"),
    "vlan": ("vlanid", ""),
    "mtu": ("", ""),
    "client_id": ("dhcpclientid", ""),
}
_NAMES = {
    name: (field, rank)
    for field, others in _OTHER_NAMES.items()
    for rank, names in reversed(list(enumerate((field.replace("_", ""), *others))))
    for name in names.split()
} | {field.replace("_", ""): (field, 0) for field in _OTHER_NAMES}
# They are the operating system's only where the table has the BMC's address too, or a MAC and a netmask.
_BARE_ADDRESSES = {"ipaddress": ("host_address", 2), "ip": ("host_address", 3)}
_OF_NETBOX = {"role": ("device_role", 1)}
# They describe a host without making a table one of hosts.
_SECONDARY = {*static_addresses.PARTS, *ASSET_LABELS, "interfaces", "client_id"}
# What the API and `validate` add to a host.
_READ_ONLY = re.compile(
    "id|managed|ironic|routingreason|node(uuid|state)|power|health.*|fault|stale|lastseen|maintenance(reason)?"
    "|hasbmccredentials|recoverable|image|hardware.*|inspectedat|operation|error|cluster|version|where|verbatim"
    "|allocation"
)
_EKS_ANYWHERE = {"hostname", "mac", "ipaddress", "netmask"}
_EKS_UNUSED = {"vendor"}
_NOT_RUNNING = {"", "new", "discovered", "enroll", "enrolled", "manageable", "available", "ready", "failed"}


def fields_named(titles: Sequence[str]) -> set[str]:
    named = {_NAMES[key][0] for key in map(key_of, titles[:1000]) if key in _NAMES}
    return named if "name" in named else named - _SECONDARY


def is_name_title(title: str) -> bool:
    return _NAMES.get(key_of(title), ("",))[0] == "name"


@dataclass(frozen=True)
class Columns:
    positions: dict[str, int]
    # The format that the titles show, if it is another tool's.
    dialect: str | None
    # The title over the BMC addresses, which may name their protocol.
    address_title: str
    # By title, the positions of marks that a more exact column outranks. They still count if they are set.
    spare_marks: dict[str, int]


def columns_of(titles: Sequence[str], where: str, collector: Collector) -> Columns:
    keys = [key_of(title) for title in titles]
    is_eks = _EKS_ANYWHERE.issubset(keys)
    dialect = "eks-anywhere" if is_eks else "netbox" if netbox.is_device_table(keys) else None
    names = _names_for(dialect, fields_in={_NAMES[key][0] for key in keys if key in _NAMES})
    has_address = any(names[key][0] in static_addresses.ADDRESS_PARTS for key in keys if key in names)
    # Nothing that reaches a machine depends on which of two such columns is read.
    descriptive = {*ASSET_LABELS, *(() if has_address else static_addresses.PARTS)}
    unread = []
    positions: dict[str, int] = {}
    spare_marks: dict[str, int] = {}
    for position in sorted(range(len(keys)), key=lambda each: names.get(keys[each], ("", 4))[1]):
        key, title = keys[position], _shown(titles[position])
        if key not in names:
            if looks_like_a_mark(key):
                raise Unreadable(
                    where,
                    f"{title} may mark hosts that must not be erased, and is not a field. "
                    "Call it running or protected, or remove it.",
                )
            if not key or _READ_ONLY.fullmatch(key) or (is_eks and key in _EKS_UNUSED):
                continue
            if dialect == "netbox":
                unread.append(title)
            else:
                collector.warn_once(where, f"{title} is not a field of a host, and is ignored. Rename it if it is one.")
            continue
        field, rank = names[key]
        chosen = positions.setdefault(field, position)
        if chosen == position:
            continue
        other = _shown(titles[chosen])
        if names[keys[chosen]][1] == rank and field not in descriptive:
            raise Unreadable(where, f"{other} and {title} could both be the {field}. Rename or remove one of them.")
        if field in ("running", "protected", "state"):
            spare_marks[key] = position
        else:
            collector.warn_once(where, f"{title} is ignored, because {other} gives the {field}.")
    address_title = keys[positions["bmc_address"]] if "bmc_address" in positions else ""
    if unread:
        collector.warn_once(where, f"These columns of NetBox's are not kept: {', '.join(unread[:60])}.")
    return Columns(positions, dialect, address_title, spare_marks)


def _names_for(dialect: str | None, fields_in: set[str]) -> dict[str, tuple[str, int]]:
    if dialect == "netbox":
        # Its "Interfaces" is a count of them.
        return {key: name for key, name in _NAMES.items() if key != "interfaces"} | _BARE_ADDRESSES | _OF_NETBOX
    names = _NAMES | {"disk": ("root_device", 2)} if dialect else _NAMES
    return names | _BARE_ADDRESSES if "bmc_address" in fields_in or {"boot_mac", "netmask"} <= fields_in else names


def _shown(title: str) -> str:
    # What looks like "key: value" or "key=value" may be a slip that holds a secret.
    return repr(re.sub(r"(?s)[:=].+", "...", title.strip()[:60]))


def fill(draft: Draft, values: dict[str, Any], columns: Columns, collector: Collector) -> None:
    """Fill the draft from `values`, which holds what was written under each of `columns.positions`."""
    if columns.dialect == "netbox":
        netbox.translate(values, draft)
    addressing = {field: values.pop(field) for field in static_addresses.PARTS if field in values}
    if not fields.says_nothing(client_id := values.pop("client_id", None)):
        written = str(values.get("boot_mac") or "")
        draft.infiniband[infiniband_address(written) or written] = client_id
    parts = {
        field: "" if fields.says_nothing(value := values.pop(field, None)) else _text_or_error(field, value, draft)
        for field in ("bmc_address", "bmc_protocol", "bmc_port", "bmc_system", "state")
    }
    insecure = values.pop("bmc_insecure", None)
    if _is_remark(values.get("interfaces")):
        del values["interfaces"]
        collector.warn_once(draft.where, "Interfaces that are not written as a JSON list are ignored.")
    draft.set(**values)
    if fields.says_nothing(values.get("interfaces")) or values["interfaces"] == []:
        static_addresses.set_static_addresses(draft, addressing)
    elif not all(map(fields.says_nothing, addressing.values())):
        draft.warn("It has interfaces, so its other fields of addresses are ignored. Put those in the interfaces.")
    if not fields.says_nothing(insecure) and fields.says_nothing(values.get("bmc_verify_tls")):
        try:
            draft.set(bmc_verify_tls=not fields.boolean(insecure))
        except ValueError as error:
            draft.error(f"disableCertificateVerification: {error}")

    state = fields.squeezed(parts.pop("state"))
    if state in RUNNING_STATES:
        draft.set(running=True)
    elif state not in _NOT_RUNNING and fields.says_nothing(values.get("running")):
        draft.warn("Its state is not one that Ironyard knows. If it is in service, write provisioned.")
    if parts["bmc_address"]:
        _address(draft, columns.address_title, collector, **parts)


def _is_remark(interfaces: Any) -> bool:
    """Return whether the value is a count of NICs or their names, as a spreadsheet may have under this title."""
    return not fields.says_nothing(interfaces) and bool(re.fullmatch(r"[\w\s,;./+-]+", str(interfaces)))


def _text_or_error(field: str, value: Any, draft: Draft) -> str:
    try:
        return fields.text(value, 500)
    except ValueError as error:
        draft.error(f"{field}: {error}")
        return ""


def _without_prefix_length(address: str) -> str:
    """Return the IP of an address such as 192.0.2.1/24, which is how an IPAM lists a BMC. Leave others alone."""
    try:
        return bracketed(str(ip_interface(address).ip)) if "/" in address else address
    except ValueError:
        return address


def _address(
    draft: Draft, title: str, collector: Collector, bmc_address: str, bmc_protocol: str, bmc_port: str, bmc_system: str
) -> None:
    bmc_address = _without_prefix_length(bmc_address)
    is_web = bmc_address.lower().startswith(("http://", "https://"))
    has_scheme = "://" in bmc_address and not is_web
    names_ipmi = family_of(title) == "ipmi" or "?" in bmc_address
    draft.bmc_scheme_assumed = not (has_scheme or bmc_protocol or names_ipmi)
    if (has_scheme or title == "bmcaddress") and not (is_web or bmc_protocol or bmc_port or bmc_system):
        # As the API takes it, so that an export reads back the same.
        draft.set(bmc_address=bmc_address)
        return
    scheme = scheme_for(bmc_protocol)
    if bmc_protocol and not scheme and not has_scheme:
        draft.error("bmc_protocol: This is not known. Use ipmi, redfish or another scheme of a Metal3 BMC URL.")
        return
    if not scheme and (bmc_system or "/redfish/" in bmc_address or family_of(title) == "redfish"):
        scheme = "redfish"
    if not (scheme or has_scheme or is_web or family_of(title) == "ipmi"):
        collector.warn_once(
            draft.where,
            "The file names no BMC protocol, so bare addresses are read as IPMI. "
            "For Redfish, add a bmc_protocol column, or start each address with redfish://.",
        )
    set_bmc_address(draft, scheme or "ipmi", bmc_address, bmc_port, bmc_system)
