"""Fencing and deleting nodes that their Ironic no longer owns. Neither makes a call to the BMC."""

from inventory.models import DriftKind, Host, Tombstone, drift_of
from inventory.nodes import STALE_COPY, Node, is_fenced, is_stamped, stamp_of
from inventory.prepared import Prepared
from inventory.services.ownership import clear_tombstone, record_fenced
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import IronicError, Refused

OWNER_TIMEOUT = 5

_its_host = Prepared(lambda pk, node_uuid: Host.objects.select_related("ironic").filter(pk=pk, node_uuid=node_uuid))


def is_buried(node: Node | None, tombstone: Tombstone) -> bool:
    return node is not None and is_stamped(node, tombstone.host_id, tombstone.epoch)


def needs_fencing(node: Node, tombstone: Tombstone) -> bool:
    """Also a copy that lost its stamp, while its host lives on elsewhere. That one is fenced but never deleted."""
    if is_buried(node, tombstone):
        return True
    marked = stamp_of(node)
    unmarked = not marked or (marked.get("host") == str(tombstone.host_id) and marked.get("epoch", 0) < tombstone.epoch)
    moved = Host.objects.filter(pk=tombstone.host_id, node_uuid=tombstone.node_uuid, epoch__gt=tombstone.epoch)
    return unmarked and moved.exclude(ironic=tombstone.ironic_id).exists()


def fence_stale_copy(client: IronicClient, tombstone: Tombstone, node: Node) -> None:
    if not is_fenced(node):
        client.set_maintenance(node, STALE_COPY)
    record_fenced(tombstone)


def remove_stale_copy(client: IronicClient, tombstone: Tombstone, *, making_room: bool = False) -> bool:
    """Whether it is gone. A node without the tombstone's stamp is not ours to delete; the observer reports it.

    `making_room` is for a caller that is about to rebuild the host's node in this very Ironic.
    """
    node = client.find_node(tombstone.node_uuid)
    if node and needs_fencing(node, tombstone):
        try:
            fence_stale_copy(client, tombstone, node)
            if is_buried(node, tombstone):
                if not making_room and not _can_do_without(tombstone):
                    return False
                client.patch_node(node, changes(node, {"protected": False}))
                client.delete_node(node)
        except Refused as error:
            # The observer and a step may both be at it.
            if error.status != 404 or client.find_node(tombstone.node_uuid):
                raise
    clear_tombstone(tombstone)
    return True


def _can_do_without(tombstone: Tombstone) -> bool:
    """Never a host's only node. Reading the newer stamp also rules out one Ironic under two URLs."""
    host = _its_host.first(tombstone.host_id, tombstone.node_uuid)
    if tombstone.abandoned or host is None:
        return True
    if host.ironic is None or host.ironic.stale or DriftKind.MISSING in [drift.kind for drift in drift_of(host)]:
        return False
    try:
        newer = IronicClient(host.ironic, timeout=OWNER_TIMEOUT).find_node(tombstone.node_uuid)
    except IronicError:
        return False
    return newer is not None and host.epoch != tombstone.epoch and is_stamped(newer, host.pk, host.epoch)
