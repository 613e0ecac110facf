"""Converts what a file has for each field of a host into what the API takes. No message repeats a value."""

import re
from collections.abc import Callable
from typing import Any

from inventory.formats.documents import Plain, load_documents, typed
from inventory.formats.records import ASSET_LABELS, Role, Unreadable
from inventory.formats.text import trim
from inventory.machine.bmc import parse_bmc
from inventory.machine.infiniband import infiniband_address
from inventory.machine.interfaces import Interface, parse_interfaces
from inventory.machine.macs import written_mac
from inventory.machine.root_device import ironic_hints

_YES = {"true", "yes", "y", "on", "1", "1.0", "x", "wahr", "ja", "vrai", "oui"}
_NO = {"false", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non"}
_NOTHING = {"-", "--", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "nan", "none", "null", "tbd", "unknown"}
# A host may really have such a word in one of these.
VERBATIM_FIELDS = ("site", "failure_domain", "bmc_username", "conductor_group")
_BOOT_MODES = {
    "uefi": "UEFI",
    "uefisecureboot": "UEFISecureBoot",
    "uefisecure": "UEFISecureBoot",
    "legacy": "legacy",
    "bios": "legacy",
}
_ROLES: dict[str, Role] = {
    "master": "control_plane",
    "controlplane": "control_plane",
    "cp": "control_plane",
    "worker": "worker",
}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Verbatim(str):
    """Text that an export has escaped, so that it is no placeholder even if it reads like one."""


def squeezed(word: str) -> str:
    return re.sub(r"[-_\s]", "", word.lower())


def says_nothing(value: Any) -> bool:
    """Return whether the value is blank, or is a placeholder such as `n/a`."""
    if isinstance(value, Verbatim):
        return False
    return value is None or (isinstance(value, str) and (not trim(value) or trim(value).lower() in _NOTHING))


def exact_text(value: Any, length: int = 1000) -> str:
    if not isinstance(value, str):
        raise ValueError("This must be text. Put it in quotes.")
    if len(value) > length:
        raise ValueError(f"This is too long. Give at most {length} characters.")
    if _UNSTORABLE.search(value):
        raise ValueError("This holds a character that is not text. Type it again.")
    return str(value)


def text(value: Any, length: int = 255) -> str:
    return exact_text(trim(value) if isinstance(value, str) else value, length)


def boolean(value: Any) -> bool:
    word = trim(str(value)).lower() if isinstance(value, str | bool) else ""
    if word not in _YES and word not in _NO:
        raise ValueError("Use true or false.")
    return word in _YES


def flag(key: str, value: Any) -> bool | None:
    """Parse an optional boolean that a format has under its own `key`, which an error names."""
    try:
        return None if value is None or value == "" else boolean(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _short_name(value: Any) -> str:
    name = text(value, 63)
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", name):
        raise ValueError("Use letters, digits, '-', '_' and '.', starting and ending with a letter or a digit.")
    return name


def _conductor_group(value: Any) -> str:
    group = text(value)
    if not re.fullmatch(r"[A-Za-z0-9._-]*", group):
        raise ValueError("Use letters, digits, '-', '_' and '.'.")
    return group.lower()


def _bmc_address(value: Any) -> str:
    address = text(value, 500)
    parse_bmc(address)
    return address


def _boot_mac(value: Any) -> str | None:
    return None if says_nothing(value) else written_mac(text(value))


def _boot_mode(value: Any) -> str:
    if mode := _BOOT_MODES.get(squeezed(text(value))):
        return mode
    raise ValueError("Use one of UEFI, UEFISecureBoot, legacy.")


def _role(value: Any) -> Role | None:
    return _ROLES.get(squeezed(text(value)))


def mapping(value: Any) -> dict[str, Any]:
    """Return the value as a mapping, parsing it first if it is text."""
    if isinstance(value, str):
        try:
            documents = load_documents(value)
        except Unreadable as error:
            raise ValueError(error.message) from None
        value = documents[0] if len(documents) == 1 else None
    if not isinstance(value, dict):
        raise ValueError('This must be a mapping, such as {"key": "value"}.')
    return value


def _root_device(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and not trim(value).startswith("{"):
        value = {"deviceName": trim(value)}
    hints = {}
    for hint, wanted in mapping(value).items():
        # Only these are not text: a serial number or a WWN of digits must keep its zeros.
        if hint in ("size", "minSizeGigabytes", "rotational"):
            wanted = typed(wanted)
            wanted = int(wanted) if isinstance(wanted, float) and wanted.is_integer() else wanted
        elif isinstance(wanted, str):
            wanted = exact_text(wanted)
        # Go writes its zero values for hints that are not set.
        if wanted is not None and wanted != "" and (hint, wanted) != ("minSizeGigabytes", 0):
            hints[text(hint)] = wanted
    ironic_hints(hints)
    return hints


def labels(value: Any) -> dict[str, str]:
    if isinstance(value, str) and not trim(value).startswith("{"):
        value = _pairs(value)
    given = mapping(value)
    if len(given) > 100 or not all(0 < len(key) <= 317 for key in given):
        raise ValueError("Give at most 100 labels, each with a key of 1 to 317 characters.")
    return {
        exact_text(key): str(label).lower() if isinstance(label, bool) else text("" if label is None else label)
        for key, label in given.items()
    }


def _pairs(written: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in filter(None, map(trim, re.split(r"[,;|\r\n]", written))):
        key, equals, value = map(trim, pair.partition("="))
        if not equals or "=" in value or pairs.setdefault(key, value) != value:
            raise ValueError("Write key=value for each label, once, with | between them; or give a JSON object.")
    return pairs


def _network_config(value: Any) -> dict[str, Any]:
    return _nmstate(mapping(value))


def _nmstate(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _nmstate(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_nmstate(item, key) for item in value]
    # These are text even where they are all digits.
    if isinstance(value, Plain) and key.endswith(("name", "password", "mac-address", "mac", "description", "identity")):
        return str(value)
    return typed(value)


def _interfaces(value: Any) -> list[Interface] | None:
    if isinstance(value, str):
        try:
            value = next(iter(load_documents(value)), None)
        except Unreadable as error:
            raise ValueError(error.message) from None
    interfaces = _nmstate(value)
    for interface in interfaces if isinstance(interfaces, list) else ():
        if isinstance(interface, dict) and isinstance(mac := interface.get("mac"), str):
            interface["mac"] = infiniband_address(mac) or _boot_mac(mac)
    return parse_interfaces(interfaces) or None


READERS: dict[str, Callable[[Any], Any]] = {
    "site": _short_name,
    "failure_domain": _short_name,
    "bmc_address": _bmc_address,
    "bmc_username": text,
    "bmc_password": exact_text,
    "bmc_verify_tls": boolean,
    "boot_mac": _boot_mac,
    "boot_mode": _boot_mode,
    "root_device": _root_device,
    "conductor_group": _conductor_group,
    "labels": labels,
    "protected": boolean,
    "running": boolean,
    "role": _role,
    "network_config": _network_config,
    "interfaces": _interfaces,
    **dict.fromkeys(ASSET_LABELS, text),
}
