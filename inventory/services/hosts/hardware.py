"""Stores what an inspection found, and how it differs from the one before."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory.machine.hardware import lasting_uuid, normal_hardware, reporter_of, storable
from inventory.machine.identity import macs_in, same_machine
from inventory.models import HealthRecord, Host, HostArchive, Role
from inventory.policy.access import Actor
from inventory.policy.health import hardware_changes
from inventory.services.hosts.host_records import get_host, holder_of_mac, save_host


def store_inventory(host: Host, report: dict[str, Any] | None, properties: dict[str, Any]) -> None:
    """Store an inspection's report and hardware. The caller holds the host's lock, and saves it."""
    hardware = normal_hardware(report or {}, properties)
    if not report:
        # The node's properties do not say which machine this is, so they contradict nothing that did.
        hardware |= {key: known for key in ("product", "serial") if (known := (host.hardware or {}).get(key))}
    if hardware["accelerators"] is None and host.serial in (None, hardware["serial"]):
        # An inspection that lists no PCI devices does not show that the GPUs are gone.
        hardware["accelerators"] = (host.hardware or {}).get("accelerators")
    hardware["system_uuid"] = lasting_uuid(host.hardware, hardware)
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
    """Record how the hardware differs from its baseline.

    The agent and the BMC see different disks, so each is compared with itself. A loss stands until it is fixed or
    accepted, however often the host is inspected.
    """
    changes = hardware_changes(archive.baselines.get(reporter, hardware), hardware)
    others = [change for change in host.hardware_changes if change.get("baseline", change["seen_by"]) != reporter]
    host.hardware_changes = others + [change | {"seen_by": reporter} for change in changes]
    archive.latest_hardware[reporter] = hardware
    if not any(change["change"] == "lost" for change in changes):
        archive.baselines[reporter] = hardware


@transaction.atomic
def accept_hardware(actor: Actor, host_id: UUID | str) -> Host:
    """Accept the host's hardware changes, so that later inspections are compared with the hardware as it is."""
    actor.require(Role.OPERATOR, get_host(actor, host_id).site)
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
    """Return another host that is the same machine, or None."""
    sharing = Host.objects.filter(Q(boot_mac__in=host.macs) | Q(macs__overlap=host.macs)).exclude(pk=host.pk)
    matches = (other for other in sharing.defer("hardware") if same_machine(host, other))
    return next((other for other in matches if not _is_child(other, host)), None)


def _is_child(other: Host, host: Host) -> bool:
    """Return whether `other` is the host's child node, such as a card whose MACs the machine also reports."""
    return HostArchive.objects.filter(host=host, needs__children__contains=[str(other.node_uuid)]).exists()
