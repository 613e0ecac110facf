"""Builds a host's node as another Ironic should hold it, from our snapshot and our records."""

from typing import Any

from inventory.models import Host, HostState, Ironic
from inventory.nodes import next_boot
from inventory.nodes.masked_values import is_restorable, masked_boot_values, masked_keys, restored, unmasked
from inventory.nodes.network_interfaces import chosen_interface
from inventory.nodes.node_fields import STAMP, Node, stamp_of
from inventory.nodes.node_secrets import other_secrets
from inventory.policy.moves import portability
from inventory.policy.moves.portability import carried
from inventory.services.hosts.deployments import stored_deployment
from workflows.ironic.client import IronicClient, Json
from workflows.ironic.node_settings import BMC_KEYS, bmc_driver_info, interfaces, needs_another_driver, new_node, stamp

# Adoption through `ramdisk` demands one. Only the iLO boot interfaces would fetch it, and they are refused.
PLACEHOLDER_ISO = "http://127.0.0.1:9/ironyard-adoption.iso"


def known_instance_info(original: Node, deployment: Json) -> Json:
    """Return the original's `instance_info`, with each masked value restored or left out."""
    return unmasked(_restored_instance_info(original, deployment))


def _restored_instance_info(original: Node, deployment: Json) -> Json:
    info = original.get("instance_info") or {}
    return restored(info, deployment) if is_restorable(info) else info


def node_document(host: Host, snapshot: Json, target: Ironic, epoch: int) -> Json:
    """Return the body that creates the copy. It starts in maintenance, where its Ironic leaves the machine alone."""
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
    chosen = _driver_interfaces(host, node, target)
    running = portability.may_be_running(host)
    network = chosen_interface(target, chosen["driver"], node["network_interface"], running=running)
    return chosen | ({"network_interface": network} if network in target.offers(chosen["driver"], "network") else {})


def _driver_interfaces(host: Host, node: Node, target: Ironic) -> Json:
    if host.bmc and needs_another_driver(host, node):
        return interfaces(host.bmc, target)
    kinds = (*portability.ESSENTIAL_INTERFACES, *portability.OPTIONAL_INTERFACES)
    offered = [kind for kind in kinds if node[f"{kind}_interface"] in target.offers(node["driver"], kind)]
    return {"driver": node["driver"]} | {f"{kind}_interface": node[f"{kind}_interface"] for kind in offered}


def _driver_info(host: Host, node: Node, target: Ironic) -> Json:
    """Return the copy's `driver_info`, without the source's defaults, which name agent images that only it may boot."""
    replaced = {*stamp_of(node).get("defaults", []), *(host.ironic.driver_info if host.ironic else ())}
    if host.bmc:
        replaced |= set(BMC_KEYS)
        replaced |= (
            {"redfish_verify_ca"} if str(node["driver_info"].get("redfish_verify_ca")).lower() == "false" else set()
        )
    own = {key: value for key, value in unmasked(node["driver_info"]).items() if key not in replaced}
    # What the node cannot do without goes with it, even if it is one of the source's defaults.
    defaults = host.ironic.driver_info if host.ironic else {}
    needed = {key: defaults[key] for key in (*other_secrets(node), *masked_boot_values(node)) if key in defaults}
    return own | needed | target.driver_info | bmc_driver_info(host, node)


def losses(host: Host, snapshot: Json, target: Ironic, has_config_drive: bool) -> list[str]:
    """List what the move cannot carry over, though it can go ahead."""
    if not snapshot:
        return []
    node, kept = snapshot["node"], _driver_info(host, snapshot["node"], target)
    defaults = host.ironic.driver_info if host.ironic else {}
    masked = [key for key in masked_keys(node["driver_info"]) if key not in kept | defaults]
    # Ironic makes `image_url` anew for each deployment.
    instance = _restored_instance_info(node, stored_deployment(host)) | {"configdrive": None, "image_url": None}
    lost = [f"the masked {key}" for key in masked]
    lost += [f"the masked {key} of the instance" for key in masked_keys(instance)]
    if node["instance_info"].get("configdrive") and not has_config_drive:
        lost.append("the config drive, which only a rebuild needs")
    if snapshot.get("allocations") and host.maintenance and host.state == HostState.AVAILABLE:
        lost.append("the allocation, which Ironic does not give to an available node in maintenance")
    builds_isos = node["boot_interface"] not in ("ipxe", "pxe") and "deploy_iso" not in node["driver_info"]
    if node.get("network_data") and builds_isos and "deploy_iso" in kept:
        lost.append(f"the agent's network data, since {target} boots it from a ready-made deploy_iso")
    offered = _interfaces(host, node, target)
    if (network := offered.get("network_interface")) not in (None, node["network_interface"]):
        lost.append(f"the {node['network_interface']} network interface, which becomes {network}")
    return lost + [
        f"the {name} {kind} interface"
        for kind in portability.OPTIONAL_INTERFACES
        if (name := node[f"{kind}_interface"]) and f"{kind}_interface" not in offered and not name.startswith("no-")
    ]


def copy_ports(client: IronicClient, snapshot: Json, node: Node, *, is_new: bool) -> None:
    """Create the snapshot's missing port groups, and then its ports, which refer to them."""
    for collection, fields in (("portgroups", portability.PORTGROUP_FIELDS), ("ports", portability.PORT_FIELDS)):
        if wanted := snapshot.get(collection):
            listed = [] if is_new else client.list_all(collection, "uuid", node=node["uuid"])
            present = {record["uuid"] for record in listed}
            for record in wanted:
                if record["uuid"] not in present:
                    # The SDK's objects would drop any field that they do not know, so copies are written raw.
                    client.write("POST", f"/v1/{collection}", carried(record, fields) | {"node_uuid": node["uuid"]})


def copy_traits_and_raid(client: IronicClient, snapshot: Json, node: Node) -> None:
    original = snapshot.get("node", {})
    if original.get("traits") and sorted(original["traits"]) != sorted(node["traits"]):
        client.baremetal.set_node_traits(node["uuid"], original["traits"])
    raid = original.get("target_raid_config")
    if raid and raid != node["target_raid_config"] and node["raid_interface"] == original["raid_interface"]:
        client.baremetal.set_node_target_raid_config(node["uuid"], raid)


def adoption_instance_info(node: Node, original: Node | None = None) -> Json:
    """Return the `instance_info` to adopt with. Ironic prefers a deploy interface named there to the node's own."""
    live = next_boot.runs_live_system(original or {})
    interface = next_boot.adoption_interface(node.get("boot_interface"), node.get("deploy_interface"), live=live)
    if interface is None:
        return {}
    return {"deploy_interface": interface} | ({"boot_iso": PLACEHOLDER_ISO} if interface == "ramdisk" else {})


def copy_allocation(client: IronicClient, snapshot: Json, node: Node) -> None:
    for allocation in snapshot.get("allocations", []) if not node.get("allocation_uuid") else []:
        where: dict[str, Any] = (
            {"node": node["uuid"]} if node["provision_state"] == "active" else {"candidate_nodes": [node["uuid"]]}
        )
        # This copy is raw too, so that it keeps Ironic's own field names.
        client.write("POST", "/v1/allocations", carried(allocation, portability.ALLOCATION_FIELDS) | where)
