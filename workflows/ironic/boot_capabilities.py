"""The capabilities by which a node asks for a boot mode."""

from inventory.models import BootMode, BootModeSource, Host
from inventory.nodes import boot_modes
from inventory.nodes.node_fields import Node, capabilities_of
from workflows.ironic.client import Json


def _written(values: dict[str, str]) -> str | None:
    return ",".join(f"{key}:{value}" for key, value in values.items()) or None


def _name_of(boot_mode: str) -> str:
    return "bios" if boot_mode == BootMode.LEGACY else "uefi"


def capabilities(node: Node, boot_mode: str | None) -> str | None:
    """Return the node's `properties.capabilities` for this mode. An unknown mode leaves them as they are."""
    values = capabilities_of(node)
    if boot_mode:
        values |= {"boot_mode": _name_of(boot_mode), "secure_boot": "true"}
        if boot_mode != BootMode.SECURE:
            del values["secure_boot"]
    return _written(values)


def corrections(host: Host, node: Node) -> Json:
    """Return what keeps a takeover from switching a running machine, in the form that `changes` takes.

    A host's mode that its machine is not in is meant for the next deployment, and stays out of the node until then.
    """
    if node["provision_state"] != "active":
        return {}
    if node.get("power_state", "") is None and host.bmc and not host.bmc.is_ipmi:
        # A node that was a warm copy learns its machine's mode from the BMC at the first power sync.
        return {}
    values, mode = capabilities_of(node), boot_modes.running_mode(host, node)
    if mode is None:
        if host.boot_mode_source != BootModeSource.UNKNOWN or host.image_name or "boot_mode" not in values:
            return {}
        del values["boot_mode"]
        return {"properties/capabilities": _written(values)}
    enforced = boot_modes.enforced_mode(node)
    if boot_modes.would_change(host.boot_mode, mode) or (enforced and not boot_modes.would_change(enforced, mode)):
        return {}
    if not enforced and boot_modes.reported_mode(node):
        return {}
    asked = boot_modes.instance_capabilities(node)
    others = {key: value for key, value in asked.items() if key not in ("boot_mode", "secure_boot")}
    return {
        "properties/capabilities": _written(values | {"boot_mode": _name_of(mode)}),
        "instance_info/capabilities": others or None,
        "instance_info/deploy_boot_mode": None,
    }
