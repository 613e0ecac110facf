"""Taking charge of a node as it stands."""

from typing import Any

from inventory import node_states
from inventory.errors import OperationFailed
from inventory.models import Host, HostState
from inventory.nodes import Node, bmc_identity_of, macs_of, maintenance_fields, settings_of, stamp_of
from inventory.services import ownership
from inventory.services.deployments import store_deployment, stored_deployment
from inventory.services.hardware import store_inventory
from inventory.services.snapshots import store_snapshot


def other_owner(node: Node, host: Host) -> str | None:
    """Who else seems to run the node. Whether they still do cannot be seen from Ironic."""
    namespace, tilde, name = (node.get("name") or "").partition("~")
    if tilde and namespace and name and not host.managed:
        return f"a baremetal-operator (its name is that of BareMetalHost {name} in namespace {namespace})"
    marked = stamp_of(node)
    if marked and (marked.get("host") != str(host.pk) or marked.get("epoch", 0) > host.last_epoch):
        return f"another Ironyard (it is stamped for host {marked.get('host')} at epoch {marked.get('epoch')})"
    return None


def claim(host: Host, parts: dict[str, Any], inventory: dict[str, Any] | None, *, protect: bool) -> None:
    """The caller holds the host's lock, and saves it."""
    node = parts["node"]
    if host.bmc and bmc_identity_of(node) not in (None, host.bmc.identity):
        raise OperationFailed(
            f"The node names the BMC {bmc_identity_of(node)}, and {host} names {host.bmc.identity}. "
            "Correct whichever is wrong, then adopt again.",
            code="bmc_differs",
        )
    state = node_states.watched_state(node["provision_state"])
    untouched = not host.managed and host.settings_edition == host.node_edition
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
    host.uncleaned = host.uncleaned or (state == HostState.AVAILABLE and node["automated_clean"] is False)
    host.macs = list(dict.fromkeys([*host.macs, *macs_of(parts["ports"])]))
    store_snapshot(host, parts)
    if inventory and not host.hardware:
        store_inventory(host, inventory, node["properties"])
