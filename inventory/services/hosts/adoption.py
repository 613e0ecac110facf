"""Takes charge of a node as it stands."""

from typing import Any

from inventory.base.errors import OperationFailed
from inventory.models import Host, HostState
from inventory.nodes import node_states
from inventory.nodes.boot_modes import take_boot_mode
from inventory.nodes.deploy_interfaces import interface_that_cannot_clean
from inventory.nodes.instance_claims import other_claimant
from inventory.nodes.node_fields import Node, bmc_identity_of, macs_of, maintenance_fields, settings_of, stamp_of
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import store_deployment, stored_deployment
from inventory.services.hosts.hardware import store_inventory
from inventory.services.hosts.snapshots import store_snapshot


def other_owner(node: Node, host: Host) -> str | None:
    """Name whoever else seems to run the node, or return None. Ironic does not show whether they still do."""
    namespace, tilde, name = (node.get("name") or "").partition("~")
    if tilde and namespace and name and not host.managed:
        return f"a baremetal-operator (its name is that of BareMetalHost {name} in namespace {namespace})"
    marked = stamp_of(node)
    if marked and (marked.get("host") != str(host.pk) or marked.get("epoch", 0) > host.last_epoch):
        return f"another Ironyard (it is stamped for host {marked.get('host')} at epoch {marked.get('epoch')})"
    return other_claimant(node, host)


def refuse_tenant_of_resource(node: Node, host: Host) -> None:
    """Refuse to give a BareMetalHost a node of Nova or an allocation. It may take an operator's or an Ironyard's."""
    if host.managed or not (host.resource and host.resource.in_charge and (claimant := other_claimant(node, host))):
        return
    expected = node["instance_uuid"] in (host.resource.uid, stamp_of(node).get("host")) or "~" in (node["name"] or "")
    if node.get("allocation_uuid") or not expected:
        raise OperationFailed(
            f"The node is held by {claimant}, and not by {host.resource}. Nothing was changed. If the machine is "
            'yours, pause the resource, adopt the host with "take": true, and unpause.',
            code="owned_elsewhere",
        )


def claim(host: Host, parts: dict[str, Any], inventory: dict[str, Any] | None, *, protect: bool) -> None:
    """Make the host a managed one, with its node's state and settings.

    The caller holds the host's lock, and saves it.
    """
    node = parts["node"]
    if host.bmc and bmc_identity_of(node) not in (None, host.bmc.identity):
        raise OperationFailed(
            f"The node names the BMC {bmc_identity_of(node)}, and {host} names {host.bmc.identity}. "
            "Correct whichever is wrong, then adopt again.",
            code="bmc_differs",
        )
    take_boot_mode(host, node)
    state = node_states.watched_state(node["provision_state"])
    untouched = not host.managed and host.generation == host.observed_generation
    for field, value in (maintenance_fields(node) | (settings_of(node) if untouched else {})).items():
        setattr(host, field, value)
    if not host.managed or state != host.state:
        # A rebuild must find the disk that the running system is on.
        root_device = node["instance_info"].get("root_device") or node["properties"].get("root_device")
        store_deployment(host, stored_deployment(host) | ({"root_device": root_device} if root_device else {}))
        host.image_name = None
    host.protected = host.protected or node["protected"] or (protect and state == HostState.PROVISIONED)
    stamped = stamp_of(node).get("epoch")
    host.last_epoch = max(host.last_epoch, stamped if isinstance(stamped, int) else 0)
    host.managed, host.state, host.epoch = True, state, ownership.next_epoch(host)
    host.marked_running = False
    # A null follows the Ironic's own setting, which cannot be read.
    is_cleaned = node["automated_clean"] and not interface_that_cannot_clean(node)
    host.uncleaned = host.uncleaned or (state == HostState.AVAILABLE and not is_cleaned)
    host.instance_uuid = node.get("instance_uuid")
    host.taken_instance_uuid = None if host.instance_uuid == str(host.pk) else host.instance_uuid
    host.macs = list(dict.fromkeys([*host.macs, *macs_of(parts["ports"])]))
    store_snapshot(host, parts)
    if inventory and not host.hardware:
        store_inventory(host, inventory, node["properties"])
