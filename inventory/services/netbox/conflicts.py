"""Finds the fields that Ironyard and NetBox disagree on, and keeps a sync from overwriting them."""

from dataclasses import dataclass
from typing import Any

from inventory.formats import HostRecord
from inventory.formats.records import ASSET_LABELS
from inventory.machine.bmc import parse_bmc
from inventory.machine.interfaces import Interface
from inventory.models import Host
from inventory.services.imports.interface_merging import merged_interfaces

FIELDS = ("failure_domain", "bmc_address", "boot_mac", "interfaces", *ASSET_LABELS)
# NetBox does not hold these, so what a host has in them is no difference.
_OURS_ALONE = ("gateway", "dns", "client_id")


@dataclass(frozen=True)
class Disagreement:
    host: str
    field: str
    netbox: Any
    ironyard: Any


def stated_values(record: HostRecord) -> dict[str, Any]:
    values = {field: getattr(record, field) for field in FIELDS} | {"interfaces": _comparable(record.interfaces or [])}
    return {field: value for field, value in values.items() if value}


def held_values(host: Host) -> dict[str, Any]:
    values = {field: host.labels.get(label) for field, label in ASSET_LABELS.items()}
    values |= {"bmc_address": host.bmc_address, "boot_mac": host.boot_mac, "interfaces": _comparable(host.interfaces)}
    values["failure_domain"] = host.failure_domain.name if host.failure_domain else None
    return {field: value for field, value in values.items() if value}


def agreeing_values(record: HostRecord, host: Host) -> dict[str, Any]:
    """Return those of the record's values that would change nothing in the host."""
    stated, held = stated_values(record), held_values(host)
    if record.interfaces and merged_interfaces(record.interfaces, host.interfaces, lambda _: None) == host.interfaces:
        held["interfaces"] = stated["interfaces"]
    return {field: value for field, value in stated.items() if held.get(field) == value}


def _comparable(interfaces: list[Interface]) -> list[Interface]:
    def shared(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in _OURS_ALONE}

    ordered = sorted(interfaces, key=lambda each: each["name"])
    return [shared(each) | {"addresses": list(map(shared, each["addresses"]))} for each in ordered]


def is_another_machine(record: HostRecord, host: Host) -> bool:
    """Return whether the device's BMC or MAC shows a machine that is not the host's."""
    bmcs = {parse_bmc(address).identity for address in (record.bmc_address, host.bmc_address) if address}
    return len(bmcs) > 1 or bool(record.boot_mac and host.macs and record.boot_mac not in [*host.macs, host.boot_mac])


def withhold_conflicts(record: HostRecord, host: Host, agreed: dict[str, Any]) -> list[Disagreement]:
    """Take from the record each field that was edited on the host since the two agreed, and return those."""
    stated, held = stated_values(record), held_values(host)
    same = agreeing_values(record, host)
    disputed = [field for field in stated if field not in same and held.get(field) != agreed.get(field)]
    # Of a device that may be another machine, only the mark as running is taken, since that is a safeguard.
    in_doubt = {"bmc_address", "boot_mac"}.intersection(disputed) and is_another_machine(record, host)
    for field in FIELDS if in_doubt else disputed:
        setattr(record, field, None)
    return [Disagreement(host.name, field, stated[field], held.get(field)) for field in disputed]
