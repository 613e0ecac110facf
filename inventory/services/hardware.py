"""Storing what an inspection found."""

from typing import Any

from django.utils import timezone

from inventory.hardware import normal_hardware
from inventory.models import Host, HostArchive
from inventory.services.hosts import holder_of_mac


def store_inventory(host: Host, report: dict[str, Any] | None, properties: dict[str, Any]) -> None:
    """The caller holds the host's lock, and saves it."""
    hardware = normal_hardware(report or {}, properties)
    host.hardware, host.serial, host.inspected_at = hardware, hardware["serial"], timezone.now()
    host.macs = [nic["mac"] for nic in hardware["nics"] if nic["mac"]] or host.macs
    booted = next((nic["mac"] for nic in hardware["nics"] if nic["boot"]), None)
    if booted and not host.boot_mac and not holder_of_mac(booted, besides=host):
        host.boot_mac = booted
    HostArchive.objects.update_or_create(host=host, defaults={"inventory": report})
