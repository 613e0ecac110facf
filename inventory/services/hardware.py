"""Storing what an inspection found."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from inventory.hardware import normal_hardware
from inventory.models import Host, HostArchive
from inventory.services.hosts import holder_of_mac


def store_inventory(host: Host, report: dict[str, Any] | None, properties: dict[str, Any]) -> None:
    """The caller holds the host's lock, and saves it."""
    hardware = normal_hardware(report or {}, properties)
    host.hardware, host.serial, host.inspected_at = hardware, hardware["serial"], timezone.now()
    host.macs = [nic["mac"] for nic in hardware["nics"] if nic["mac"]] or host.macs
    host.twin = _same_machine(host)
    booted = next((nic["mac"] for nic in hardware["nics"] if nic["boot"]), None)
    if booted and not host.boot_mac and not holder_of_mac(booted, besides=host):
        host.boot_mac = booted
    HostArchive.objects.update_or_create(host=host, defaults={"inventory": report})


def _same_machine(host: Host) -> Host | None:
    """One shared MAC proves nothing: some BMCs show every server a virtual NIC with the same one."""
    for other in Host.objects.filter(Q(boot_mac__in=host.macs) | Q(macs__overlap=host.macs)).exclude(pk=host.pk):
        shared = set(host.macs) & set(other.macs)
        if other.boot_mac in host.macs or len(shared) > 1 or (host.serial and host.serial == other.serial):
            return other
    return None
