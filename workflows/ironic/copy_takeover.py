"""Turns a warm copy into its host's node. That changes Ironic's record, and never the machine."""

from copy import copy

from inventory.models import Host, Ironic, Tombstone
from inventory.nodes.node_fields import STAMP, WARM_COPY, Node, in_maintenance_for, is_stamped, stamp_of
from inventory.policy.moves.warm_copies import is_unfinished_copy
from inventory.services.hosts.deployments import stored_deployment
from inventory.services.hosts.snapshots import snapshot_of
from workflows.ironic import node_copy
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.node_settings import protection


def missing_values(
    host: Host, snapshot: Json, deployment: Json, node: Node, *, source: Ironic | None, target: Ironic, epoch: int
) -> Json:
    """Return what the copy `node` was built without, in the form that `changes` takes. Its maintenance stays."""
    # The host may have its new owner already, and the source's defaults must not be carried over.
    before = copy(host)
    before.ironic = source
    document = node_copy.node_document(before, snapshot, target, epoch)
    protected, wanted = protection(host, node)
    return wanted | {
        "driver_info": document["driver_info"],
        "instance_info": node_copy.known_instance_info(snapshot["node"], deployment),
        f"extra/{STAMP}": stamp_of(document) | {"protected": protected},
    }


def complete_if_copy(client: IronicClient, host: Host, node: Node) -> Node:
    """Complete the host's node if its move left it a copy, and return it. Its maintenance stays."""
    if not is_unfinished_copy(node, host.pk, host.epoch):
        return node
    if host.maintenance and host.maintenance_reason != WARM_COPY and in_maintenance_for(node, WARM_COPY):
        client.set_maintenance(node, host.maintenance_reason)
    snapshot, target = snapshot_of(host), client.ironic
    source = target if is_stamped(snapshot["node"], host.pk, host.epoch) else _former_owner(host)
    wanted = missing_values(
        host, snapshot, stored_deployment(host), node, source=source, target=target, epoch=host.epoch
    )
    if "scheme" in stamp_of(node):
        # The node keeps its driver here, so an edit of the BMC's scheme must still show as due.
        wanted[f"extra/{STAMP}"]["scheme"] = stamp_of(node)["scheme"]
    return client.patch_node(node, changes(node, wanted))


def _former_owner(host: Host) -> Ironic | None:
    latest = Tombstone.objects.filter(host_id=host.pk, abandoned=False).order_by("epoch").last()
    return latest.ironic if latest else None
