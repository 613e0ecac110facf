"""Takes Ironyard's marks off a node that it gives up. This changes Ironic's record, and never the machine."""

from inventory.nodes import automated_clean
from inventory.nodes.instance_claims import releasing
from inventory.nodes.node_fields import STAMP, Node, stamp_of
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.node_settings import PROTECTED_REASON


def unmark(client: IronicClient, node: Node) -> bool:
    """Remove our marks, and return whether that lifted a protection. Someone else's stays, as does any maintenance."""
    for port in client.ports(node):
        if STAMP in (port.get("extra") or {}):
            client.baremetal.patch_port(port["uuid"], [{"op": "remove", "path": f"/extra/{STAMP}"}])
    lifts = bool(stamp_of(node).get("protected")) and node["protected_reason"] == PROTECTED_REASON
    wanted: Json = {f"extra/{STAMP}": None} | ({"protected": False} if lifts else {})
    wanted |= releasing(node, stamp_of(node)["host"])
    # Cleaning that was turned off for a call stays off, since that call may yet arrive.
    spared = automated_clean.override_of(node) is False
    wanted |= {f"extra/{automated_clean.OVERRIDE}": None} if spared else automated_clean.restoring(node)
    # The stamp goes last, because it is the licence for these writes.
    client.patch_node(node, changes(node, wanted))
    return lifts
