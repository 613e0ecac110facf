"""Maps the names that people give to columns and keys to the fields of a host."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inventory.formats import fields
from inventory.formats.addresses import family_of, scheme_for, set_bmc_address
from inventory.formats.collector import Collector, Draft
from inventory.formats.marks import RUNNING_STATES, key_of, looks_like_a_mark
from inventory.formats.records import Unreadable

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
}
_NAMES = {
    name: (field, rank)
    for field, others in _OTHER_NAMES.items()
    for rank, names in reversed(list(enumerate((field.replace("_", ""), *others))))
    for name in names.split()
} | {field.replace("_", ""): (field, 0) for field in _OTHER_NAMES}
# What the API and `validate` add to a host.
_READ_ONLY = re.compile(
    "id|managed|ironic|routingreason|node(uuid|state)|power|health.*|fault|stale|lastseen|maintenance(reason)?"
    "|hasbmccredentials|recoverable|image|hardware.*|inspectedat|operation|error|cluster|version|where|verbatim"
)
_EKS_ANYWHERE = {"hostname", "mac", "ipaddress", "netmask"}
_EKS_UNUSED = {"ipaddress", "netmask", "gateway", "nameservers", "vlanid", "vendor"}
_NOT_RUNNING = {"", "new", "discovered", "enroll", "enrolled", "manageable", "available", "ready", "failed"}


def fields_named(titles: Sequence[str]) -> set[str]:
    return {_NAMES[key][0] for key in map(key_of, titles[:1000]) if key in _NAMES}


def is_name_title(title: str) -> bool:
    return _NAMES.get(key_of(title), ("",))[0] == "name"


@dataclass(frozen=True)
class Columns:
    positions: dict[str, int]
    is_eks_anywhere: bool
    # The title over the BMC addresses, which may name their protocol.
    address_title: str
    # By title, the positions of marks that a more exact column outranks. They still count if they are set.
    spare_marks: dict[str, int]


def columns_of(titles: Sequence[str], where: str, collector: Collector) -> Columns:
    keys = [key_of(title) for title in titles]
    is_eks = _EKS_ANYWHERE.issubset(keys)
    names = _NAMES | {"disk": ("root_device", 2)} if is_eks else _NAMES
    positions: dict[str, int] = {}
    spare_marks: dict[str, int] = {}
    for position in sorted(range(len(keys)), key=lambda each: names.get(keys[each], ("", 3))[1]):
        key, title = keys[position], _shown(titles[position])
        if key not in names:
            if looks_like_a_mark(key):
                raise Unreadable(
                    where,
                    f"{title} may mark hosts that must not be erased, and is not a field. "
                    "Call it running or protected, or remove it.",
                )
            if key and not _READ_ONLY.fullmatch(key) and not (is_eks and key in _EKS_UNUSED):
                collector.warn_once(where, f"{title} is not a field of a host, and is ignored. Rename it if it is one.")
            continue
        field, rank = names[key]
        chosen = positions.setdefault(field, position)
        if chosen == position:
            continue
        other = _shown(titles[chosen])
        if names[keys[chosen]][1] == rank:
            raise Unreadable(where, f"{other} and {title} could both be the {field}. Rename or remove one of them.")
        if field in ("running", "protected", "state"):
            spare_marks[key] = position
        else:
            collector.warn_once(where, f"{title} is ignored, because {other} gives the {field}.")
    address_title = keys[positions["bmc_address"]] if "bmc_address" in positions else ""
    return Columns(positions, is_eks, address_title, spare_marks)


def _shown(title: str) -> str:
    # What looks like "key: value" or "key=value" may be a slip that holds a secret.
    return repr(re.sub(r"(?s)[:=].+", "...", title.strip()[:60]))


def fill(draft: Draft, values: dict[str, Any], columns: Columns, collector: Collector) -> None:
    """Fill the draft from `values`, which holds what was written under each of `columns.positions`."""
    parts = {
        field: "" if fields.says_nothing(value := values.pop(field, None)) else _text_or_error(field, value, draft)
        for field in ("bmc_address", "bmc_protocol", "bmc_port", "bmc_system", "state")
    }
    insecure = values.pop("bmc_insecure", None)
    draft.set(**values)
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


def _text_or_error(field: str, value: Any, draft: Draft) -> str:
    try:
        return fields.text(value, 500)
    except ValueError as error:
        draft.error(f"{field}: {error}")
        return ""


def _address(
    draft: Draft, title: str, collector: Collector, bmc_address: str, bmc_protocol: str, bmc_port: str, bmc_system: str
) -> None:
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
