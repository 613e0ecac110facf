"""Reads the annotation `inspect.metal3.io/hardwaredetails`, as strictly as a baremetal-operator does."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from inventory.metal3.hardware_details import MAC, VLAN_IDS

Json = dict[str, Any]


class _Value(NamedTuple):
    description: str
    fits: Callable[[Any], object]


_TEXT = _Value("text", lambda value: isinstance(value, str))
_FLAG = _Value("true or false", lambda value: isinstance(value, bool))
_WHOLE = _Value("a whole number", lambda value: type(value) is int and abs(value) < 2**63)
_NUMBER = _Value("a number", lambda value: _WHOLE.fits(value) or (type(value) is float and math.isfinite(value)))
_VLAN_ID = _Value("a VLAN's ID", lambda value: type(value) is int and value in VLAN_IDS)


def _texts(*names: str) -> Json:
    return dict.fromkeys(names, _TEXT)


_NIC = _texts("name", "model", "ip", "pciAddress") | {
    "mac": _Value("a MAC", lambda value: value == "" or (isinstance(value, str) and MAC.search(value))),
    "speedGbps": _WHOLE,
    "pxe": _FLAG,
    "vlanId": _VLAN_ID,
    "vlans": [{"id": _VLAN_ID, "name": _TEXT}],
    "lldp": _texts("switchID", "portID", "switchSystemName"),
}
_DISK = _texts("name", "vendor", "model", "serialNumber", "wwn", "wwnVendorExtension", "wwnWithExtension", "hctl") | {
    "alternateNames": [_TEXT],
    "rotational": _FLAG,
    "sizeBytes": _WHOLE,
    "type": _Value("HDD, SSD or NVME", lambda value: value in ("", "HDD", "SSD", "NVME")),
}
_HARDWARE = {
    "hostname": _TEXT,
    "ramMebibytes": _WHOLE,
    "systemVendor": _texts("manufacturer", "productName", "serialNumber"),
    "firmware": {"bios": _texts("date", "vendor", "version")},
    "cpu": _texts("arch", "model") | {"clockMegahertz": _NUMBER, "count": _WHOLE, "flags": [_TEXT]},
    "nics": [_NIC],
    "storage": [_DISK],
}


def read_hardware(text: str) -> Json:
    """Parse the annotation, or raise a ValueError that names its first fault."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    return _read(value, _HARDWARE, "")


def _read(value: Any, shape: Any, path: str) -> Any:
    if isinstance(shape, _Value):
        if not shape.fits(value):
            raise ValueError(f"{path} must be {shape.description}")
        return value
    if not isinstance(value, type(shape)):
        raise ValueError(f"{path or 'the annotation'} must be {'a list' if isinstance(shape, list) else 'an object'}")
    if isinstance(shape, list):
        return [_read(each, shape[0], f"{path}[{index}]") for index, each in enumerate(value)]
    # Go's decoder ignores the case of a key, and takes a null for nothing.
    names, found = {name.lower(): name for name in shape}, {}
    for key, each in value.items():
        where = f"{path}.{key}".removeprefix(".")
        if not (name := names.get(key.lower())):
            raise ValueError(f"{ascii(where[:100])[1:-1]} is not a field of Metal3's hardware")
        if each is not None and (read := _read(each, shape[name], where)) != "":
            found[name] = read
    return found
