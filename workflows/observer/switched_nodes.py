"""Finds what is left to do on nodes that were warm copies. Raising a host's generation has the repairs do it."""

from django.db import transaction
from django.db.models import F

from inventory.base.row_locks import try_lock_hosts
from inventory.models import Host, HostState
from inventory.nodes.boot_modes import reported_mode
from inventory.nodes.node_fields import Node, observed_fields
from inventory.policy.moves.warm_copies import is_unfinished_copy
from inventory.services.observing.observations import Listing
from workflows.ironic.boot_capabilities import corrections
from workflows.ironic.client import changes


def newly_synced(listing: Listing) -> dict[str, Node]:
    """Return the nodes of running hosts whose power was unknown until this listing."""
    return {
        uuid: node
        for uuid, host in listing.known.items()
        if host["power"] is None and host["managed"] and host["state"] == HostState.PROVISIONED
        if (node := listing.nodes.get(uuid)) and uuid not in listing.unfinished and observed_fields(node)["power"]
    }


def schedule_repairs(listing: Listing) -> None:
    """Raise the generation of each host whose node is still a copy, or needs its boot mode corrected at last.

    The listing has whole records. Call this before it is recorded, while the hosts' power is still unknown.
    """
    due = [
        host["id"]
        for uuid, host in listing.known.items()
        if host["managed"] and not host["operation"] and host["generation"] == host["observed_generation"]
        if (node := listing.nodes.get(uuid)) and is_unfinished_copy(node, host["id"], host["epoch"])
    ]
    if synced := newly_synced(listing):
        hosts = listing.ironic.hosts.filter(node_uuid__in=synced).defer("hardware")
        due += [host.pk for host in hosts if _needs_correction(host, synced[str(host.node_uuid)])]
    if due:
        with transaction.atomic():
            Host.objects.filter(pk__in=try_lock_hosts(due)).update(generation=F("generation") + 1)


def _needs_correction(host: Host, node: Node) -> bool:
    # An operation can give the node a power state before Ironic has read the boot mode.
    is_read = not host.operation_id or reported_mode(node) is not None
    return is_read and bool(changes(node, corrections(host, node)))
