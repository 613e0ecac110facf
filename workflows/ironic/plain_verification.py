"""Gives a Dell node the `redfish` driver while Ironic verifies it, so that the iDRAC keeps its jobs.

The node's own driver and interfaces wait in its `extra`. Each change is one patch, so whoever next finds them there can
put them back, whichever process died meanwhile.
"""

from inventory.nodes.node_fields import Node
from inventory.policy.moves import idrac
from workflows.ironic.client import IronicClient, changes

SET_ASIDE = "ironyard_driver"


def set_driver_aside(client: IronicClient, node: Node) -> Node:
    """Give a Dell node the `redfish` driver before `manage`.

    One that needs none, or can have none, is left as it is.
    """
    if (node["driver"], node["provision_state"]) != (idrac.DRIVER, "enroll"):
        return node
    own = {field: name for field, name in node.items() if field.endswith("_interface") and name}
    by_kind = {field.removesuffix("_interface"): name for field, name in own.items()}
    if not idrac.can_verify_plainly(client.ironic, by_kind, node["conductor_group"]):
        return node
    plain = {
        f"{kind}_interface": _nearest(name, offered)
        for kind, name in by_kind.items()
        if (offered := client.ironic.offers(idrac.PLAIN_DRIVER, kind))
    }
    wanted = {"driver": idrac.PLAIN_DRIVER, **plain, f"extra/{SET_ASIDE}": {"driver": node["driver"], **own}}
    return client.patch_node(node, changes(node, wanted))


def _nearest(name: str, offered: list[str]) -> str:
    """Return the closest offered interface. Only power and management take part in a verification, so any will do."""
    return next(each for each in (name, name.removeprefix("idrac-"), *offered) if each in offered)


def put_driver_back(client: IronicClient, node: Node) -> Node:
    """Undo `set_driver_aside`, unless Ironic is still verifying the node."""
    own = (node.get("extra") or {}).get(SET_ASIDE)
    if not own or node["provision_state"] == "verifying":
        return node
    return client.patch_node(node, changes(node, {**own, f"extra/{SET_ASIDE}": None}))
