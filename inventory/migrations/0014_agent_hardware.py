"""Corrects the hardware that was stored from the agent's reports.

The host name `(none)` is none, an IPv6 address has no zone, and a system UUID that Redfish found comes back.
"""

from typing import Any

from django.db import migrations


def _is_another_machine(one: dict[str, Any], other: dict[str, Any]) -> bool:
    serials = [{each.get("serial")} - {None} for each in (one, other)]
    macs = [{nic.get("mac") for nic in each.get("nics", [])} - {None} for each in (one, other)]
    differences = [ours.isdisjoint(theirs) for ours, theirs in (serials, macs) if ours and theirs]
    return bool(differences) and all(differences)


def _corrected(hardware: dict[str, Any], from_bmc: dict[str, Any] | None) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if hardware.get("hostname") == "(none)":
        changes["hostname"] = None
    if nics := hardware.get("nics"):
        changes["nics"] = [nic | {"ipv6": nic["ipv6"].partition("%")[0]} if nic.get("ipv6") else nic for nic in nics]
    if from_bmc and not hardware.get("system_uuid") and not _is_another_machine(from_bmc, hardware):
        changes["system_uuid"] = from_bmc.get("system_uuid")
    return hardware | changes


def correct_hardware(apps: Any, schema_editor: Any) -> None:
    hosts = apps.get_model("inventory", "Host").objects
    stored = hosts.filter(hardware__isnull=False).values_list("pk", "hardware", "archive__latest_hardware__bmc")
    for host_id, hardware, from_bmc in stored.iterator():
        if hardware and (corrected := _corrected(hardware, from_bmc)) != hardware:
            hosts.filter(pk=host_id).update(hardware=corrected)


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0013_host_indexes"),
    ]

    operations = [
        migrations.RunPython(correct_hardware, migrations.RunPython.noop),
    ]
