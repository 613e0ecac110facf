"""What a host's HostFirmwareSettings and HostFirmwareComponents ask for, and the status that each gets."""

from dataclasses import dataclass, field

from inventory.base.errors import InvalidInput
from inventory.metal3.hardware_details import Json, listed, mapping, without_empty
from inventory.models import BiosRegistry, Host, Reading
from inventory.policy.configuration import bios_value, compare
from inventory.serializers.base import StrictSerializer, validate
from inventory.serializers.configuration import BiosField, FirmwareField

SETTINGS, COMPONENTS, POLICY = "HostFirmwareSettings", "HostFirmwareComponents", "HostUpdatePolicy"
KIND_OF_PART = {"bios": SETTINGS, "firmware": COMPONENTS}
_ATTRIBUTE_TYPES = ("Enumeration", "String", "Integer", "Boolean")


class _Specs(StrictSerializer):
    settings = BiosField()
    updates = FirmwareField(needs_version=False)


@dataclass(frozen=True)
class Change:
    """How a spec differs from its host."""

    # The settings or components that differ.
    names: list[str] = field(default_factory=list)
    # What to give `configure`. It is empty if nothing differs, or the spec is invalid.
    wanted: Json | list[Json] | None = None
    invalid: str = ""


def spec_of(document: Json | None) -> Json:
    return mapping(mapping(document).get("spec"))


def status_in(document: Json | None) -> Json:
    return mapping(mapping(document).get("status"))


def urls_in(part: Json) -> dict[str, str]:
    """Return the URL for each component in the `updates` of a spec or a status."""
    return {str(each.get("component")): str(each.get("url")) for each in map(mapping, listed(part.get("updates")))}


def _causes(error: InvalidInput) -> str:
    return " ".join(f"spec.{name}: {' '.join(causes)}" for name, causes in error.errors.items())


def settings_change(document: Json | None, host: Host, reading: Reading | None) -> Change:
    """Compare the settings with the reading. Without one, all count as different, and `configure` reads first."""
    if not (given := mapping(spec_of(document).get("settings"))):
        return Change()
    try:
        settings = validate(_Specs, {"settings": given})["settings"]
    except InvalidInput as error:
        return Change(sorted(given), invalid=_causes(error))
    comparison = compare({"bios": settings}, reading)
    names = sorted(settings) if comparison.unread else [each.name for each in comparison.differences]
    if comparison.unread and host.bmc and host.bmc.is_ipmi:
        return Change(names, invalid="IPMI cannot change BIOS settings. Give the host a Redfish address.")
    # Those that match are sent too, so that the read-back fails if one setting undoes another.
    wanted, faults = {}, []
    for name, value in settings.items():
        try:
            wanted[name] = bios_value(name, value, reading)
        except ValueError as fault:
            faults += [str(fault)] if name in names else []
    return Change(names, wanted if names and not faults else None, " ".join(faults))


def updates_change(document: Json | None, flashed: dict[str, str]) -> Change:
    names = [name for name, url in urls_in(spec_of(document)).items() if flashed.get(name) != url]
    if not names:
        return Change()
    try:
        validate(_Specs, {"updates": spec_of(document)["updates"]})
    except InvalidInput as error:
        return Change(names, invalid=_causes(error))
    return Change(names, [{"component": name, "url": urls_in(spec_of(document))[name]} for name in names])


def schema_name(registry: BiosRegistry) -> str:
    return f"schema-{registry.digest[:12]}"


def schema_spec(registry: BiosRegistry, host: Host) -> Json:
    """Build the spec of the FirmwareSchema that hosts with this registry share."""
    schema = {}
    for name, entry in registry.settings.items():
        kind, allowed = entry.get("attribute_type"), [str(each) for each in listed(entry.get("allowable_values"))]
        known = {"attribute_type": kind if kind in _ATTRIBUTE_TYPES else None, "allowable_values": allowed}
        schema[name] = without_empty(entry | known | {"reset_required": None})
    hardware = host.hardware or {}
    maker = {"hardwareVendor": hardware.get("manufacturer"), "hardwareModel": hardware.get("product")}
    return without_empty(maker) | {"schema": schema}


def settings_status(document: Json, change: Change, reading: Reading | None, now: str) -> Json:
    """Build the status of a HostFirmwareSettings. Until the BIOS is read, the settings that it has stay."""
    status: Json = {"settings": {}} | status_in(document)
    if reading and reading.bios is not None:
        status["settings"] = {name: value for name, value in reading.bios.items() if value is not None}
    if reading and reading.registry:
        status["schema"] = {"namespace": document["metadata"]["namespace"], "name": schema_name(reading.registry)}
    return status | {"conditions": _conditions(document, change, ("Success", "ConfigurationError"), now)}


def components_status(
    document: Json, change: Change, reading: Reading | None, flashed: dict[str, str], now: str
) -> Json:
    """Build the status of a HostFirmwareComponents. Its `updates` equal the spec's once all are flashed."""
    status = dict(status_in(document))
    if reading and reading.firmware:
        earlier = {str(each.get("component")): each for each in map(mapping, listed(status.get("components")))}
        status["components"] = [
            _component(name, versions, earlier.get(name, {})) for name, versions in sorted(reading.firmware.items())
        ]
    updates = [{"component": name, "url": flashed[name]} for name in urls_in(spec_of(document)) if name in flashed]
    conditions = _conditions(document, change, ("OK", "InvalidComponent"), now)
    return without_empty(status | {"updates": updates, "conditions": conditions})


def _component(name: str, versions: Json, earlier: Json) -> Json:
    # A node that a move has built knows only the current version.
    first = earlier.get("initialVersion") or versions.get("initial_version") or ""
    read = {"currentVersion": versions.get("current_version")}
    read |= {"lastVersionFlashed": versions.get("last_version_flashed")}
    return earlier | {"component": name, "initialVersion": first} | without_empty(read)


def _conditions(document: Json, change: Change, reasons: tuple[str, str], now: str) -> list[Json]:
    earlier = {str(each.get("type")): each for each in map(mapping, listed(status_in(document).get("conditions")))}
    facts = {
        "ChangeDetected": (bool(change.names), reasons[0], ""),
        "Valid": (not change.invalid, reasons[bool(change.invalid)], change.invalid[:1000]),
    }
    for kind, (holds, reason, message) in facts.items():
        before = earlier.get(kind, {})
        since = before.get("lastTransitionTime") if before.get("status") == str(holds) else None
        earlier[kind] = {"type": kind, "status": str(holds), "reason": reason, "message": message}
        earlier[kind] |= {"observedGeneration": document["metadata"]["generation"], "lastTransitionTime": since or now}
    return list(earlier.values())
