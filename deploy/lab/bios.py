"""Every machine's BIOS has these settings, described as in a Redfish attribute registry."""

from collections.abc import Mapping
from typing import Any

from deploy.lab.errors import LabError


def _choice(default: str, *values: str) -> dict[str, Any]:
    return {"Type": "Enumeration", "DefaultValue": default, "Value": [{"ValueName": value} for value in values]}


# Ironic stores a row for each of these whenever it manages a node, so there are few.
REGISTRY: dict[str, dict[str, Any]] = {
    "AcPwrRcvryUserDelay": {"Type": "Integer", "DefaultValue": 60, "LowerBound": 60, "UpperBound": 600},
    "AssetTag": {"Type": "String", "DefaultValue": "", "MinLength": 0, "MaxLength": 16},
    "LogicalProc": _choice("Enabled", "Enabled", "Disabled"),
    "ProcVirtualization": _choice("Enabled", "Enabled", "Disabled"),
    "QuietBoot": {"Type": "Boolean", "DefaultValue": True},
    "SriovGlobalEnable": _choice("Disabled", "Enabled", "Disabled"),
    "SysProfile": _choice("Balanced", "Balanced", "Performance", "PowerSaving"),
    "SystemModelName": {"Type": "String", "DefaultValue": "Ironyard Lab Server", "ReadOnly": True},
}
FACTORY_SETTINGS = {name: entry["DefaultValue"] for name, entry in REGISTRY.items()}


def check_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name not in REGISTRY:
            raise LabError(f"The BIOS has no setting {name}. It has: {', '.join(REGISTRY)}.")
        if REGISTRY[name].get("ReadOnly"):
            raise LabError(f"The BIOS setting {name} is read-only.")
        if not _allows(REGISTRY[name], value):
            raise LabError(f"The BIOS setting {name} cannot be {value!r}.")


def _allows(entry: dict[str, Any], value: Any) -> bool:
    if type(value) is not type(entry["DefaultValue"]):
        return False
    match entry["Type"]:
        case "Enumeration":
            return {"ValueName": value} in entry["Value"]
        case "Integer":
            return entry["LowerBound"] <= value <= entry["UpperBound"]
        case "String":
            return len(value) <= entry["MaxLength"]
    return True
