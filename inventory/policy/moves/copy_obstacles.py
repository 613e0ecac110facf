"""Finds why a warm standby cannot hold a host's copy, and under which driver it adopts one with no call to the BMC."""

from typing import Any

from inventory.models import Host, HostState, Ironic
from inventory.nodes import next_boot
from inventory.policy.moves import portability
from inventory.policy.routing import lacking_conductor

Json = dict[str, Any]

# With these interfaces, this driver has no way to reach a BMC.
NO_BMC = {"driver": "manual-management", "power_interface": "fake", "management_interface": "noop"}
# These know no boot mode, so Ironic asks the BMC for none.
_WITHOUT_BOOT_MODES = ("ipmitool", "intel-ipmitool", "noop", "fake")


def copy_state(host: Host) -> str:
    """Return the provision state of the host's copy."""
    if portability.may_be_running(host):
        return "active"
    return "available" if host.state == HostState.AVAILABLE else "manageable"


def offers_no_bmc_driver(standby: Ironic, group: str) -> bool:
    driver = NO_BMC["driver"]
    offered = all(NO_BMC[f"{kind}_interface"] in standby.offers(driver, kind) for kind in ("power", "management"))
    return offered and not lacking_conductor(standby, driver, group)


def prepares_network_boot(node: Json) -> bool:
    """Return whether Ironic writes the node a boot script while it adopts it, and so compares boot modes."""
    harmless = node.get("deploy_interface") in next_boot.HARMLESS_DEPLOY_INTERFACES
    return node.get("boot_interface") in next_boot.NETWORK_BOOT and not harmless


def adoption_driver(node: Json, standby: Ironic, group: str) -> Json | None:
    """Return the fields that the node has while it is adopted in place of its own, or None if none spares the BMC."""
    if not prepares_network_boot(node) or node.get("management_interface") in _WITHOUT_BOOT_MODES:
        return {}
    if "noop" in standby.offers(node["driver"], "management"):
        return {"management_interface": "noop"}
    boots = node["boot_interface"] in standby.offers(NO_BMC["driver"], "boot")
    return NO_BMC if boots and offers_no_bmc_driver(standby, group) else None


def copy_obstacles(host: Host, snapshot: Json, standby: Ironic) -> list[str]:
    """List why the standby can hold no copy of the host, by our records."""
    if host.state in (HostState.NEW, HostState.DISCOVERED) or not snapshot:
        return ["It is not enrolled yet."]
    problems, state = portability.obstacles(host, portability.needs_of(snapshot), standby), copy_state(host)
    if snapshot.get("allocations") and state != "active":
        problems.append("It has an allocation, which Ironic gives a node in maintenance only if that node is active.")
    if not problems and state == "active" and adoption_driver(snapshot["node"], standby, host.conductor_group) is None:
        problems.append(
            f"It boots from the network, so {standby} would sign in to its BMC to adopt it. "
            "Enable the noop management interface there."
        )
    return problems
