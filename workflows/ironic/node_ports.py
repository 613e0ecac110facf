"""Gives a node's ports the MACs of a new board. That changes Ironic's records, and never the machine."""

from inventory.models import Host
from inventory.nodes.node_fields import CHANGING_DRIVER, Node
from inventory.nodes.replaced_macs import portgroups_after, ports_after
from inventory.policy.health import POWER_FAILURE
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import Refused


def follow_board_swap(client: IronicClient, host: Host, node: Node) -> Node:
    """Give the ports their new MACs. Each keeps its UUID, and with that its switch port, its bond and its VIF."""
    ports, groups = client.ports(node), client.list_all("portgroups", "uuid", node=node["uuid"], detail="true")
    kept = {port["uuid"]: port for port in ports_after(ports, host.replaced_macs, host.boot_mac)}
    edits = [("ports", port, kept[port["uuid"]]) for port in ports if port["uuid"] in kept]
    edits += [("portgroups", *pair) for pair in zip(groups, portgroups_after(groups, host.replaced_macs), strict=True)]
    patches = {f"/v1/{kind}/{old['uuid']}": changes(old, new) for kind, old, new in edits if old != new}
    # Ironic edits a port of a node in use only in maintenance, and may end that of a power failure at any moment.
    holds = bool(patches) and (not node["maintenance"] or node.get("fault") == POWER_FAILURE)
    if holds:
        client.set_maintenance(node, CHANGING_DRIVER)
    try:
        for path, patch in patches.items():
            client.write("PATCH", path, patch)
        for port in ports:
            if port["uuid"] not in kept:
                client.baremetal.delete_port(port["uuid"], ignore_missing=False)
    except Refused:
        # After any other error the edit is sent again, which ends this maintenance.
        if holds:
            client.clear_maintenance(node)
        raise
    return client.patch_node(node, [{"op": "add", "path": "/maintenance", "value": False}]) if holds else node
