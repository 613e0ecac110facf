"""Storing what an inspection found, and how it differs from the one before."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory.access import Actor
from inventory.hardware import normal_hardware, reporter_of, storable
from inventory.health import hardware_changes
from inventory.identity import macs_in, same_machine
from inventory.models import HealthRecord, Host, HostArchive, Role
from inventory.services.hosts import get_host, holder_of_mac, save_host


def store_inventory(host: Host, report: dict[str, Any] | None, properties: dict[str, Any]) -> None:
    """The caller holds the host's lock, and saves it."""
    hardware = normal_hardware(report or {}, properties)
    host.hardware, host.serial, host.inspected_at = hardware, hardware["serial"], timezone.now()
    host.macs = macs_in(hardware) or host.macs
    host.twin = holder_of_machine(host)
    booted = next((nic["mac"] for nic in hardware["nics"] if nic["boot"]), None)
    if booted and not host.boot_mac and not holder_of_mac(booted, besides=host):
        host.boot_mac = booted

    archive = HostArchive.objects.filter(host=host).first() or HostArchive(host=host)
    archive.inventory = storable(report)
    if report:
        _compare(host, archive, reporter_of(report), hardware)
    archive.save()


def _compare(host: Host, archive: HostArchive, reporter: str, hardware: dict[str, Any]) -> None:
    """The agent and the BMC see different disks, so each is compared with itself. A loss stands until it is mended
    or accepted, however often the host is inspected."""
    changes = hardware_changes(archive.baselines.get(reporter, hardware), hardware)
    others = [change for change in host.hardware_changes if change["seen_by"] != reporter]
    host.hardware_changes = others + [change | {"seen_by": reporter} for change in changes]
    archive.latest_hardware[reporter] = hardware
    if not any(change["change"] == "lost" for change in changes):
        archive.baselines[reporter] = hardware


@transaction.atomic
def accept_hardware(actor: Actor, host_id: UUID | str) -> Host:
    """From now on, inspections are compared with the hardware as it is."""
    host = get_host(actor, host_id, lock=True)
    actor.require(Role.OPERATOR, host.site)
    if accepted := host.hardware_changes:
        archive = HostArchive.objects.get(host=host)
        archive.baselines, host.hardware_changes = archive.latest_hardware, []
        archive.save(update_fields=["baselines"])
        save_host(actor, host, "hardware_accepted", {"hardware_changes": {"before": accepted, "after": []}})
    return host


def health_history(actor: Actor, host_id: UUID | str) -> QuerySet[HealthRecord]:
    return get_host(actor, host_id).health_records.order_by("-id")


def holder_of_machine(host: Host) -> Host | None:
    """Another host that is the same machine."""
    sharing = Host.objects.filter(Q(boot_mac__in=host.macs) | Q(macs__overlap=host.macs)).exclude(pk=host.pk)
    return next((other for other in sharing.defer("hardware") if same_machine(host, other)), None)
