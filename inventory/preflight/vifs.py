"""This check says whether Ironic can deploy a node on its network interface, by the VIFs that are attached to it."""

from inventory.models import Ironic
from inventory.nodes.network_interfaces import NEUTRON_INTERFACES
from inventory.nodes.next_boot import NETWORK_BOOT
from inventory.nodes.node_fields import Node
from inventory.preflight.findings import Finding, not_checked, refused

NO_VIF = "no_vif"
# Up to Ironic 29, `flat` needs a VIF only for Neutron's DHCP to boot the machine. Ironic 39 always needs one.
_FLAT_IS_LENIENT_UP_TO = 96
_FLAT_IS_STRICT_FROM = 115


def _api_minor(ironic: Ironic) -> int:
    return int((ironic.api_version or "1.0").partition(".")[2])


def uses_neutron(node: Node) -> bool:
    return node["network_interface"] in NEUTRON_INTERFACES


def always_needs_vif(node: Node, ironic: Ironic) -> bool:
    """Return whether no setting of the Ironic could make a deployment work without a VIF."""
    return node["network_interface"] == "neutron" or _api_minor(ironic) >= _FLAT_IS_STRICT_FROM


def check_vifs(node: Node, vifs: list[str], ironic: Ironic) -> Finding:
    """Check a node that `uses_neutron`."""
    interface = node["network_interface"]
    if vifs:
        return Finding(f"The node is on the {interface} network interface, with the VIF {', '.join(vifs)}.")
    lenient = _api_minor(ironic) <= _FLAT_IS_LENIENT_UP_TO and not node["boot_interface"].endswith(NETWORK_BOOT)
    if lenient and interface == "flat":
        return not_checked("the flat network, because this Ironic needs no VIF for a machine that boots from its BMC.")
    return refused(
        f"The node is on the {interface} network interface and has no VIF, so Ironic would fail the deployment. "
        f"Attach a Neutron port (openstack baremetal node vif attach {node['uuid']} PORT), or set the network "
        f"interface of {ironic} to noop.",
        NO_VIF,
    )
