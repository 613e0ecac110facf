"""Turns a warm copy into its host's node. That changes Ironic's record, and never the machine."""

from copy import copy

from inventory.models import Host, Ironic
from inventory.nodes.node_fields import STAMP, Node, stamp_of
from workflows.ironic import node_copy
from workflows.ironic.client import Json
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
