"""Deleting nodes that their Ironic no longer owns. A node in maintenance is deleted with no call to its BMC."""

from inventory.models import Tombstone
from inventory.nodes import OUR_MAINTENANCE, is_stamped
from inventory.services.ownership import clear_tombstone
from workflows.ironic.client import IronicClient, changes

STALE_COPY = f"{OUR_MAINTENANCE}a stale copy, about to be deleted"


def remove_stale_copy(client: IronicClient, tombstone: Tombstone) -> None:
    """A node that does not bear the tombstone's stamp is not ours to delete; the observer then lists or reports it."""
    node = client.find_node(tombstone.node_uuid)
    if node and is_stamped(node, tombstone.host_id, tombstone.epoch):
        if not node["maintenance"] or node.get("fault"):
            client.set_maintenance(node, STALE_COPY)
        client.patch_node(node, changes(node, {"protected": False}))
        client.delete_node(node)
    clear_tombstone(tombstone)
