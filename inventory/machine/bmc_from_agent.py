"""Builds a BMC address from what a machine's agent reported."""

from string import Formatter
from typing import Any
from urllib.parse import quote

from inventory.machine.bmc import bracketed, parse_bmc

FIELDS = ("bmc_ip", "system_uuid", "serial")
_LACKING = {
    "bmc_ip": "no BMC address",
    "serial": "no serial number",
    "system_uuid": "no system UUID, which only a Redfish inspection finds",
}
_SAMPLE = {"bmc_ip": "192.0.2.1", "system_uuid": "1", "serial": "1"}


def fields_in(template: str, known: tuple[str, ...]) -> list[str]:
    """Return the fields that the template uses. Raises ValueError if it is malformed or uses an unknown one."""
    allowed = f"Only {', '.join(f'{{{field}}}' for field in known) or 'text'} may stand in it."
    try:
        parts = [part for part in Formatter().parse(template) if part[1] is not None]
    except ValueError:
        raise ValueError(f"The braces do not match. {allowed}") from None
    if any(field not in known or spec or conversion for _, field, spec, conversion in parts):
        raise ValueError(f"It has a field that is not known. {allowed}")
    return [str(field) for _, field, _, _ in parts]


def check_template(template: str) -> str:
    if not fields_in(template, FIELDS):
        raise ValueError("Every host would get the same address. Use a field, as in redfish://{bmc_ip}.")
    parse_bmc(template.format(**_SAMPLE | {"serial": "a"}))
    return template


def proposed_address(hardware: dict[str, Any] | None, template: str = "") -> str | None:
    """Return the BMC address that the template gives, or None if it is invalid or a field was not reported."""
    if not hardware:
        return None
    # A machine that booted no NIC got its agent on a disc, so its network may serve no boot images.
    booted_network = any(nic["boot"] for nic in hardware["nics"])
    template = template or ("redfish://{bmc_ip}" if booted_network else "redfish-virtualmedia://{bmc_ip}")
    facts = {field: hardware.get(field) for field in fields_in(template, FIELDS)}
    if not all(facts.values()):
        return None
    address = template.format(
        **{field: bracketed(str(fact)) if field == "bmc_ip" else quote(str(fact), "") for field, fact in facts.items()}
    )
    try:
        return address if parse_bmc(address) and len(address) <= 500 else None
    except ValueError:
        return None


def why_no_address(hardware: dict[str, Any] | None, template: str = "") -> str:
    """Say why `proposed_address` made none, in words that follow the host's name."""
    needed = fields_in(template, FIELDS) if template else ["bmc_ip"]
    lacking = [words for field, words in _LACKING.items() if field in needed and not (hardware or {}).get(field)]
    return f"has reported {' and '.join(lacking) or 'something that makes no valid address'}"
