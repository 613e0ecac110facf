"""Exports hosts as the records of a file."""

from collections.abc import Collection, Iterator
from typing import Any

from django.db.models import QuerySet

from inventory.formats import HostRecord
from inventory.formats.exports import EXTRA_COLUMNS, FORMATS, exported_name
from inventory.machine.bmc import parse_bmc
from inventory.machine.hardware import is_software_raid
from inventory.models import BootMode, Host


def export_hosts(hosts: QuerySet[Host], format_name: str, include: Collection[str] = ()) -> str:
    """Return the text of an export. `hosts` is `visible_hosts`, or a part of it; `include` is of `EXTRA_COLUMNS`."""
    extra = [column for part, columns in EXTRA_COLUMNS.items() if part in include for column in columns]
    return FORMATS[format_name].write(_records(hosts, include), extra)


def _records(hosts: QuerySet[Host], include: Collection[str]) -> Iterator[HostRecord]:
    rows = hosts.select_related(None).select_related("site", "failure_domain")
    rows = rows.defer(None) if "hardware" in include else rows.defer("hardware")
    rows = rows.prefetch_related("ironic") if "state" in include else rows
    for host in rows.order_by("site__name", "name").iterator(2000):
        record = _record(host)
        record.observed |= _state(host) if "state" in include else {}
        record.observed |= _hardware(host) if "hardware" in include else {}
        yield record


def _state(host: Host) -> dict[str, Any]:
    last_seen = host.ironic and host.ironic.last_seen
    return {
        "state": str(host.state),
        "power": host.power,
        "stale": host.stale,
        "last_seen": last_seen and last_seen.isoformat(timespec="seconds"),
        "maintenance": host.maintenance,
        "ironic": host.ironic and host.ironic.name,
        "image": host.image_name,
    }


def _hardware(host: Host) -> dict[str, Any]:
    hardware = host.hardware or {}
    cpu, drives = hardware.get("cpu", {}), [disk for disk in hardware.get("disks", []) if not is_software_raid(disk)]
    return {
        **{f"hardware_{key}": hardware.get(key) for key in ("manufacturer", "product", "serial", "memory_mb")},
        "hardware_cpu_model": cpu.get("model"),
        "hardware_cpus": cpu.get("count"),
        "hardware_disks": len(drives) or None,
        "hardware_disk_bytes": sum(disk["size_bytes"] or 0 for disk in drives) or None,
        "hardware_macs": " ".join(host.macs) or None,
        "inspected_at": host.inspected_at and host.inspected_at.isoformat(timespec="seconds"),
        "hardware": host.hardware,
    }


def _record(host: Host) -> HostRecord:
    """Build the host's record.

    A watched host has its node's settings, and those that no import accepts are left out.
    """
    # Without an identity, it shares its BMC with another host.
    address = host.bmc_address if host.bmc_identity else None
    impossible_mode = host.boot_mode == BootMode.SECURE and address and parse_bmc(address).is_ipmi
    return HostRecord(
        where="",
        name=exported_name(host.name),
        site=host.site.name,
        failure_domain=host.failure_domain.name if host.failure_domain else None,
        bmc_address=address,
        bmc_username=host.bmc_username if host.bmc_username == host.bmc_username.strip() != "" else None,
        bmc_verify_tls=host.bmc_verify_tls,
        boot_mac=host.boot_mac,
        boot_mode=host.boot_mode if host.has_own_boot_mode and not impossible_mode else None,
        root_device=host.root_device or None,
        conductor_group=host.conductor_group or None,
        labels=host.labels or None,
        protected=host.protected,
        running=host.running,
        interfaces=host.interfaces or None,
    )
