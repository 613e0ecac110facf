"""Compares restored records with the Ironics, and protects each machine that may be in a use unknown to us."""

from datetime import datetime

from django.db import transaction
from django.utils.dateparse import parse_datetime

from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Host, HostState, Machine, Restore
from inventory.nodes.node_fields import Node, stamp_of
from inventory.nodes.node_states import IN_USE
from inventory.policy.access import SYSTEM
from inventory.policy.restore_pause import uncompared_ironics
from inventory.services.backup.restore_moves import clear_replaced_tombstones, has_unreported_moves, note_newer_nodes
from inventory.services.hosts.deployments import store_deployment
from inventory.services.hosts.host_records import lock_hosts, save_host
from inventory.services.observing.observations import Listing

_DETAILS = {
    "unknown": "It became a host after the backup, and is only watched now. Adopt it, taking it.",
    "redeployed": "It has been deployed, with an image that the backup does not know of. It is protected now.",
    "protected": "It was protected after the backup, and is so again.",
    "unverified": "Its node could not be read, so it may have been deployed after the backup. It is protected now.",
}


def compare_after_restore(listing: Listing) -> None:
    """Compare the records with a listing of whole nodes.

    Drift shows nodes that are gone or in another state, and this the rest.
    """
    uncompared = list(Restore.objects.values_list("uncompared", flat=True))
    if uncompared:
        note_newer_nodes(listing)
    if not any(listing.ironic.pk in each for each in uncompared):
        return
    due = Restore.objects.filter(uncompared__contains=[listing.ironic.pk])
    clear_replaced_tombstones(listing)
    if has_unreported_moves(listing):
        return
    with transaction.atomic():
        hosts = lock_hosts(list(listing.ironic.hosts.values_list("pk", flat=True)))
        for restore in due.select_for_update():
            for host in sorted(hosts, key=lambda host: host.name):
                whole = listing.whole.get(str(host.node_uuid))
                if kind := _catch_up(host, whole.node if whole else None, restore.backup_taken_at):
                    restore.findings.append(_finding(kind, host))
                if tampered := listing.tampered.get(str(host.node_uuid)):
                    # Protecting the host is an edit, which must not end the drift that this listing has found.
                    listing.tampered[str(host.node_uuid)] = ((host.epoch, host.generation), tampered[1])
            restore.uncompared.remove(listing.ironic.pk)
            restore.save()
            events.record(SYSTEM, "updated", restore)
            notify(Channel.OPERATIONS)


def protect_if_uncompared(host: Host) -> None:
    """Protect a locked host that is about to leave an uncompared Ironic, whose comparison would then miss it."""
    if host.ironic_id not in uncompared_ironics():
        return
    for restore in Restore.objects.filter(uncompared__contains=[host.ironic_id or 0]).select_for_update():
        _protect(host)
        restore.findings.append(_finding("unverified", host))
        restore.save()


def _finding(kind: str, host: Host) -> dict[str, str]:
    return {"kind": kind, "ironic": str(host.ironic), "host": str(host.pk), "name": host.name, "detail": _DETAILS[kind]}


def _catch_up(host: Host, node: Node | None, since: datetime) -> str | None:
    """Update the host for what happened to its node since the backup, and return the kind of difference, if any."""
    if not host.managed:
        return "unknown" if node and stamp_of(node) and host.created_at > since else None
    if node is None:
        _protect(host)
        return "unverified"
    changed = parse_datetime(node.get("provision_updated_at") or "")
    is_newer = changed is not None and changed > since
    # A deployment may also have ended just before the backup, unnoticed.
    if node["provision_state"] in IN_USE and (is_newer or host.state != HostState.PROVISIONED):
        root_device = node["instance_info"].get("root_device")
        store_deployment(host, {"root_device": root_device} if root_device else {})
        host.image_name = None
        _protect(host)
        return "redeployed"
    if node["protected"] and not host.protected:
        _protect(host)
        return "protected"
    return None


def _protect(host: Host) -> None:
    # A cluster lifts the protection that it takes for its own.
    Machine.objects.filter(host=host).update(protected_by_cluster=False)
    host.protected, before = True, host.protected
    host.generation += 1
    save_host(SYSTEM, host, "edited", {} if before else {"protected": {"before": False, "after": True}})
