"""Reads the boot mode of a machine that Ironyard did not install, and finds records that contradict it.

When a conductor takes over an active node, it sets the machine to the mode that the node asks for, and may reboot it.
"""

import json
from typing import Any

from inventory.base.errors import OperationFailed
from inventory.models import BootMode, BootModeSource, Host, HostState
from inventory.nodes.node_fields import Node, capabilities_of

_MODES = {"uefi": BootMode.UEFI, "bios": BootMode.LEGACY}
_WORDS = {BootMode.UEFI: "UEFI", BootMode.SECURE: "UEFI with secure boot", BootMode.LEGACY: "legacy BIOS"}


def instance_capabilities(node: Node) -> dict[str, Any]:
    """Return the capabilities in `instance_info`, which Ironic takes as a mapping or as JSON text."""
    written = (node.get("instance_info") or {}).get("capabilities")
    try:
        values = json.loads(written) if isinstance(written, str) else written
    except ValueError:
        return {}
    return values if isinstance(values, dict) else {}


def _mode(name: object) -> BootMode | None:
    return _MODES.get(str(name).lower())


def _instance_mode(node: Node) -> BootMode | None:
    """Return the mode that `instance_info` asks for. In the node's properties, secure boot only means "able to"."""
    asked = instance_capabilities(node)
    if str(asked.get("secure_boot")).lower() == "true":
        return BootMode.UEFI if "ipmi" in node["driver"] else BootMode.SECURE
    return _mode(asked.get("boot_mode") or (node.get("instance_info") or {}).get("deploy_boot_mode"))


def _requested_mode(node: Node) -> BootMode | None:
    return _instance_mode(node) or _mode(capabilities_of(node).get("boot_mode"))


def enforced_mode(node: Node) -> BootMode | None:
    """Return the mode that a takeover sets. For a node that asks for none, Ironic keeps the first that it used."""
    return _requested_mode(node) or _mode((node.get("driver_internal_info") or {}).get("deploy_boot_mode"))


def reported_mode(node: Node) -> BootMode | None:
    """Return the mode that Ironic last read from the BMC. IPMI reports none, and nor do some Redfish BMCs."""
    mode, secure = _mode(node.get("boot_mode")), node.get("secure_boot")
    if secure is None and mode == BootMode.UEFI:
        secure = _instance_mode(node) == BootMode.SECURE
    return BootMode.SECURE if secure and mode != BootMode.LEGACY else mode


def would_change(asked: str, present: str) -> bool:
    """Say whether asking for one mode changes a machine that is in another. Plain UEFI leaves secure boot as it is."""
    return asked != present and (asked, present) != (BootMode.UEFI, BootMode.SECURE)


def _mode_of(node: Node) -> BootMode | None:
    """Return the node's boot mode. A node that runs nothing keeps the one chosen for its next deployment."""
    reported, requested = reported_mode(node), _requested_mode(node)
    if node["provision_state"] != "active" and requested and reported and would_change(requested, reported):
        return requested
    return reported or requested


def boot_settings_of(node: Node) -> dict[str, str]:
    """Return the host's fields for a node that someone else built, or nothing if the node names no mode."""
    mode = _mode_of(node)
    return {"boot_mode": mode, "boot_mode_source": BootModeSource.READ} if mode else {}


def mode_to_ask_for(host: Host) -> str | None:
    return None if host.boot_mode_source == BootModeSource.UNKNOWN else host.boot_mode


def _is_guessed(host: Host) -> bool:
    """Return whether the host's mode is only the default, which earlier releases gave to adopted hosts' nodes."""
    adopted = host.managed and host.state == HostState.PROVISIONED and not host.image_name
    return adopted and host.boot_mode_source == BootModeSource.DEFAULT


def running_mode(host: Host, node: Node) -> str | None:
    """Return the mode that the running machine is in: by its BMC, or else by what is known of an adopted host."""
    is_known = host.boot_mode_source in (BootModeSource.STATED, BootModeSource.READ) and not host.image_name
    return reported_mode(node) or (host.boot_mode if is_known else None)


def refuse_contradiction(host: Host, node: Node) -> None:
    """Refuse to adopt a running machine that is not in the mode that someone stated for it."""
    reported = reported_mode(node)
    if (host.boot_mode, reported, node.get("secure_boot")) == (BootMode.SECURE, BootMode.UEFI, None):
        return
    if host.boot_mode_source == BootModeSource.STATED and reported and would_change(host.boot_mode, reported):
        where = "spec.bootMode of its BareMetalHost" if host.resource_id else "the host's boot mode"
        raise OperationFailed(
            f"{host} is said to boot by {_WORDS[BootMode(host.boot_mode)]}, but its BMC reports {_WORDS[reported]}. "
            f"Ironic would switch it later, and it might not boot. The machine was not changed. Set {where} to "
            f"{reported.value}, then adopt again.",
            code="boot_mode_differs",
        )


def take_boot_mode(host: Host, node: Node) -> None:
    """Give a host that is being adopted its node's mode, unless one was stated. The caller locks and saves it."""
    running = node["provision_state"] == "active"
    if running:
        refuse_contradiction(host, node)
    if host.boot_mode_source == BootModeSource.STATED:
        return
    if mode := (reported_mode(node) or _instance_mode(node)) if _is_guessed(host) else _mode_of(node):
        host.boot_mode, host.boot_mode_source = mode, BootModeSource.READ
    elif host.boot_mode != BootMode.LEGACY:
        # An earlier release may have taken "able to" for secure boot. Legacy BIOS was never a guess.
        host.boot_mode = BootMode.UEFI
        host.boot_mode_source = BootModeSource.UNKNOWN if running else BootModeSource.DEFAULT


def boot_mode_drift(host: Host, node: Node) -> str | None:
    """Say how a takeover or a rebuild could switch a running host to a mode that nobody chose."""
    if host.state != HostState.PROVISIONED or not host.bmc:
        return None
    reported, enforced = reported_mode(node), enforced_mode(node)
    if reported is None:
        if not _is_guessed(host):
            return None
        return (
            "It was adopted with UEFI as a guess, and its BMC reports no boot mode. If the guess is wrong, it may not "
            "boot after a takeover or a rebuild. Set the host's boot mode, which does nothing to the machine."
        )
    stated, differs = host.boot_mode_source == BootModeSource.STATED, would_change(host.boot_mode, reported)
    if enforced and would_change(enforced, reported):
        harm = (
            f"its node asks for {_WORDS[enforced]}. A conductor that takes the node over would switch the machine, "
            "and may reboot it"
        )
    elif differs and not stated and not host.image_name:
        harm = f"the host has {_WORDS[BootMode(host.boot_mode)]}. A rebuild would switch the machine"
    else:
        return None
    remedy = f"Set the host's boot mode to {reported.value}" if stated and differs else "Adopt the host again"
    return f"Its BMC reports {_WORDS[reported]}, but {harm}. {remedy}, which does nothing to the machine."
