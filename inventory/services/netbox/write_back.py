"""Decides what to write back to NetBox. It fills in what NetBox lacks, and reports what NetBox has otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from inventory.formats import Problem
from inventory.formats.netbox_devices import Device
from inventory.models import Host, WriteBack
from inventory.services.netbox.conflicts import Disagreement

# The status stays its owners': an active device is taken as running, so a status that we wrote would come back.
STATE_FIELD = "ironyard_state"
_LONGEST_SERIAL = 50


@dataclass
class Write:
    host: str
    kind: WriteBack
    # The id of the device, or for a MAC that of its interface.
    target: int
    field: str
    value: str
    written: bool = False

    def as_json(self) -> dict[str, Any]:
        return {"host": self.host, "field": self.field, "value": self.value, "written": self.written}


def compare_with_device(host: Host, device: Device, chosen: list[str]) -> list[Write | Disagreement | Problem]:
    """Return what to write, and what inspection found otherwise than NetBox has it."""
    found = [*_serial(host, device), *_macs(host, device, WriteBack.MACS in chosen)]
    if any(isinstance(each, Disagreement) for each in found):
        # It may be another machine's device.
        return [each for each in found if isinstance(each, Disagreement)]
    if WriteBack.STATE in chosen:
        found += _state(host, device)
    return [each for each in found if not isinstance(each, Write) or each.kind in chosen]


def _serial(host: Host, device: Device) -> Iterator[Write | Disagreement]:
    stated = (device.data.get("serial") or "").strip()
    if host.serial and not stated and len(host.serial) <= _LONGEST_SERIAL:
        yield Write(host.name, WriteBack.SERIAL, device.id, "serial", host.serial)
    elif host.serial and stated and stated.casefold() != host.serial.casefold():
        yield Disagreement(host.name, "inspected serial", stated, host.serial)


def _macs(host: Host, device: Device, warn: bool) -> Iterator[Write | Disagreement | Problem]:
    inspected = {nic["name"]: nic["mac"] for nic in (host.hardware or {}).get("nics", []) if nic["mac"]}
    listed = {(each.get("mac_address") or "").lower() for each in device.interfaces}
    for nic in device.nics:
        name, stated = nic["name"], (nic.get("mac_address") or "").lower()
        if not (mac := inspected.get(name)):
            if warn and inspected and not stated:
                message = f"{host}: Inspection found no NIC named {name}, so its MAC is not written back."
                yield Problem("warning", device.where, message)
        elif not stated and mac not in listed:
            yield Write(host.name, WriteBack.MACS, nic["id"], f"MAC of {name}", mac)
        elif stated and stated not in inspected.values():
            yield Disagreement(host.name, f"inspected MAC of {name}", stated, mac)


def _state(host: Host, device: Device) -> Iterator[Write | Problem]:
    custom = device.data.get("custom_fields") or {}
    if STATE_FIELD not in custom:
        message = f"The state is not written back. In NetBox, give devices a custom text field named {STATE_FIELD}."
        yield Problem("warning", "write-back", message)
    elif custom[STATE_FIELD] != host.state:
        yield Write(host.name, WriteBack.STATE, device.id, STATE_FIELD, str(host.state))
