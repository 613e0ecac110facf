"""Fences and deletes nodes that their Ironic no longer owns. Neither makes a call to the BMC."""

from inventory.models import DriftKind, Host, Tombstone, drift_of
from inventory.nodes.instance_claims import is_foreign
from inventory.nodes.node_fields import STALE_COPY, Node, is_fenced, is_stamped, stamp_of
from inventory.policy.moves.warm_copies import is_marked_as_copy
from inventory.services.hosts.ownership import clear_tombstone, record_fenced
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import IronicError, Refused
from workflows.ironic.unmarking import unmark

OWNER_TIMEOUT = 5


def matches_tombstone(node: Node | None, tombstone: Tombstone) -> bool:
    return node is not None and is_stamped(node, tombstone.host_id, tombstone.epoch)


def _has_a_new_user(node: Node, tombstone: Tombstone) -> bool:
    """Say whether someone claimed the node of a forgotten host before it could be deleted."""
    return tombstone.was_unclaimed and is_foreign(node.get("instance_uuid"), tombstone.host_id, taken=None)


def needs_fencing(node: Node, tombstone: Tombstone) -> bool:
    """Return whether the node is our stale copy. One that lost its stamp counts too, but is never deleted."""
    if _has_a_new_user(node, tombstone):
        return False
    if matches_tombstone(node, tombstone):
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
    """Fence and delete a stale copy, and return whether it is gone.

    A node without the tombstone's stamp is not ours to delete, and the observer reports it. `making_room` is for a
    caller that is about to rebuild the host's node in this very Ironic.
    """
    node = client.find_node(tombstone.node_uuid)
    if node and matches_tombstone(node, tombstone) and _has_a_new_user(node, tombstone):
        unmark(client, node)
        clear_tombstone(tombstone)
        return False
    if node and needs_fencing(node, tombstone):
        try:
            fence_stale_copy(client, tombstone, node)
            if matches_tombstone(node, tombstone):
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
    """Return whether deleting the copy leaves the host a node.

    The newer stamp also rules out one Ironic at two URLs.
    """
    hosts = Host.objects.select_related("ironic__site")
    host = hosts.filter(pk=tombstone.host_id, node_uuid=tombstone.node_uuid).first()
    if tombstone.abandoned or host is None:
        return True
    if host.ironic is None or host.ironic.stale or DriftKind.MISSING in [drift.kind for drift in drift_of(host)]:
        return False
    try:
        newer = IronicClient(host.ironic, timeout=OWNER_TIMEOUT).find_node(tombstone.node_uuid)
    except IronicError:
        return False
    if newer is None or is_marked_as_copy(newer):
        return False
    return host.epoch != tombstone.epoch and is_stamped(newer, host.pk, host.epoch)
