"""A host's node as another Ironic should hold it, from our snapshot and our records."""

from typing import Any

from inventory import portability
from inventory.encryption import MASK
from inventory.models import Host, HostState, Ironic
from inventory.nodes import STAMP, Node, stamp_of
from inventory.portability import carried
from workflows.ironic.client import IronicClient, Json
from workflows.ironic.node_settings import BMC_KEYS, bmc_driver_info, interfaces, needs_another_driver, new_node, stamp

# Adoption demands one, and never fetches it.
PLACEHOLDER_ISO = "http://127.0.0.1:9/ironyard-adoption.iso"


def unmasked(values: Json) -> Json:
    """Ironic would take a copied mask for the value."""
    return {
        key: unmasked(value) if isinstance(value, dict) else value for key, value in values.items() if value != MASK
    }


def node_document(host: Host, snapshot: Json, target: Ironic, epoch: int) -> Json:
    """It starts in maintenance, where its Ironic leaves the machine alone."""
    if not snapshot:
        return new_node(host, target, epoch) | {"maintenance": True}
    node = snapshot["node"]
    document = carried(node, portability.NODE_FIELDS) | _interfaces(host, node, target)
    marked = stamp(host, target, epoch, list(target.driver_info), protected=bool(stamp_of(node).get("protected")))
    return document | {
        "uuid": str(host.node_uuid),
        "name": None if host.name == str(host.node_uuid) else host.name,
        "conductor_group": host.conductor_group,
        "driver_info": _driver_info(host, node, target),
        "extra": document.get("extra", {}) | {STAMP: marked},
        "automated_clean": node["automated_clean"],
        "maintenance": True,
    }


def _interfaces(host: Host, node: Node, target: Ironic) -> Json:
    if host.bmc and needs_another_driver(host, node):
        return interfaces(host.bmc, target)
    kinds = (*portability.ESSENTIAL_INTERFACES, *portability.OPTIONAL_INTERFACES)
    offered = [kind for kind in kinds if node[f"{kind}_interface"] in target.offers(node["driver"], kind)]
    return {"driver": node["driver"]} | {f"{kind}_interface": node[f"{kind}_interface"] for kind in offered}


def _driver_info(host: Host, node: Node, target: Ironic) -> Json:
    """The source's defaults name its own agent images, which the target must not boot."""
    replaced = {*stamp_of(node).get("defaults", []), *(host.ironic.driver_info if host.ironic else ())}
    if host.bmc:
        replaced |= set(BMC_KEYS)
        replaced |= (
            {"redfish_verify_ca"} if str(node["driver_info"].get("redfish_verify_ca")).lower() == "false" else set()
        )
    own = {key: value for key, value in unmasked(node["driver_info"]).items() if key not in replaced}
    return own | target.driver_info | bmc_driver_info(host, node)


def losses(host: Host, snapshot: Json, target: Ironic, has_config_drive: bool) -> list[str]:
    """What the move cannot carry, though it can go ahead."""
    if not snapshot:
        return []
    node, kept = snapshot["node"], _driver_info(host, snapshot["node"], target)
    defaults = host.ironic.driver_info if host.ironic else {}
    lost = [
        f"the masked {key}"
        for key, value in node["driver_info"].items()
        if value == MASK and key not in kept | defaults
    ]
    if node["instance_info"].get("configdrive") and not has_config_drive:
        lost.append("the config drive, which only a rebuild needs")
    if snapshot.get("allocations") and host.maintenance and host.state == HostState.AVAILABLE:
        lost.append("the allocation, which Ironic does not give to an available node in maintenance")
    offered = _interfaces(host, node, target)
    return lost + [
        f"the {name} {kind} interface"
        for kind in portability.OPTIONAL_INTERFACES
        if (name := node[f"{kind}_interface"]) and f"{kind}_interface" not in offered and not name.startswith("no-")
    ]


def copy_ports(client: IronicClient, snapshot: Json, node: Node, *, is_new: bool) -> None:
    """Port groups first, since ports refer to them."""
    for collection, fields in (("portgroups", portability.PORTGROUP_FIELDS), ("ports", portability.PORT_FIELDS)):
        if wanted := snapshot.get(collection):
            listed = [] if is_new else client.list_all(collection, "uuid", node=node["uuid"])
            present = {record["uuid"] for record in listed}
            for record in wanted:
                if record["uuid"] not in present:
                    client.write("POST", f"/v1/{collection}", carried(record, fields) | {"node_uuid": node["uuid"]})


def copy_traits_and_raid(client: IronicClient, snapshot: Json, node: Node) -> None:
    original = snapshot.get("node", {})
    if original.get("traits") and sorted(original["traits"]) != sorted(node["traits"]):
        client.write("PUT", f"/v1/nodes/{node['uuid']}/traits", {"traits": original["traits"]})
    raid = original.get("target_raid_config")
    if raid and raid != node["target_raid_config"] and node["raid_interface"] == original["raid_interface"]:
        client.write("PUT", f"/v1/nodes/{node['uuid']}/states/raid", raid)


def adoption_instance_info(node: Node) -> Json:
    """Ironic takes an interface named in `instance_info` over the node's own, for as long as it stands there."""
    if node.get("deploy_interface") in portability.HARMLESS_DEPLOY_INTERFACES:
        return {}
    return {"deploy_interface": portability.ADOPTION_INTERFACE, "boot_iso": PLACEHOLDER_ISO}


def copy_allocation(client: IronicClient, snapshot: Json, node: Node) -> None:
    for allocation in snapshot.get("allocations", []) if not node.get("allocation_uuid") else []:
        where: dict[str, Any] = (
            {"node": node["uuid"]} if node["provision_state"] == "active" else {"candidate_nodes": [node["uuid"]]}
        )
        client.write("POST", "/v1/allocations", carried(allocation, portability.ALLOCATION_FIELDS) | where)
