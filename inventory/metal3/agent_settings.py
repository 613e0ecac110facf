"""What a resource says about the agent that boots on its machine: its architecture and its network data."""

import json

from inventory.metal3.resource import BareMetalHost, Inputs, Json
from inventory.models import Host, Resource
from inventory.nodes.node_fields import Node, stamp_of
from inventory.services.hosts.snapshots import snapshot_of

_FIELD = "spec.preprovisioningNetworkDataName"
_WITHDRAWN = "{}"
_READY_MADE_ISO = {"deploy_iso", "redfish_deploy_iso"}


def sync_agent_settings(link: Resource, resource: BareMetalHost, inputs: Inputs) -> None:
    """Copy the agent's settings to the link.

    The caller locks and saves the link. A Secret that was not read changes nothing.
    """
    link.architecture = str(resource.spec.get("architecture") or "")
    if inputs.agent_network_data is None:
        return
    text = json.dumps(inputs.agent_network_data, sort_keys=True)
    if text != (link.agent_network_data or _WITHDRAWN):
        link.agent_network_data = text


def node_values(link: Resource, node: Node) -> Json:
    """Return the fields to set on the node. Its network data is left alone unless the resource has ever given some."""
    values: Json = {"properties/cpu_arch": link.architecture} if link.architecture else {}
    if link.agent_network_data and (data := json.loads(link.agent_network_data)) != (node.get("network_data") or {}):
        values["network_data"] = data or None
    return values


def network_remarks(resource: BareMetalHost, inputs: Inputs, host: Host) -> list[str]:
    """Say why the agent will not get the network data. It may still work, by DHCP or by data in its own image."""
    if not resource.agent_network_secret or inputs.agent_network_data is None:
        return []
    if not inputs.agent_network_data:
        return [f"{_FIELD}: The Secret has no key networkData or value, or that is empty, so the agent gets nothing."]
    if host.bmc and {"ipxe", "pxe"} & set(host.bmc.needs.boot):
        cause = f"{host} boots its agent from the network, which cannot carry it. Use a virtual media BMC address."
        return [f"{_FIELD}: {cause}"]
    if _boots_ready_made_iso(host):
        cause = (
            f"{host.ironic} boots the agent from a ready-made deploy_iso, to which it adds nothing. "
            "Give it deploy_kernel and deploy_ramdisk instead."
        )
        return [f"{_FIELD}: {cause}"]
    return []


def _boots_ready_made_iso(host: Host) -> bool:
    node = snapshot_of(host).get("node", {})
    own = set(node.get("driver_info") or ()) - set(stamp_of(node).get("defaults", []))
    return bool(_READY_MADE_ISO & {*own, *(host.ironic.driver_info if host.ironic else ())})
