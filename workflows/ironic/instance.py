"""Converts a deployment into what Ironic takes: `instance_info` and a config drive."""

from typing import Any

from inventory.base.errors import OperationFailed
from inventory.machine.root_device import ironic_hints
from inventory.models import BootMode, Host, ImageFormat, Ironic
from inventory.nodes.deploy_interfaces import interface_for
from inventory.nodes.masked_values import masked_keys, restored, unmasked
from inventory.nodes.next_boot import ISO_SOURCE
from inventory.nodes.node_fields import Node
from inventory.serializers.images import DIGEST_LENGTHS
from workflows.ironic.boot_capabilities import capabilities
from workflows.ironic.client import Json
from workflows.ironic.node_settings import OPEN_TO_INTERFACE_CHANGES

# What an earlier deployment may have left, by us or by Ironic, and that must not leak into the next.
_IMAGE_KEYS = (
    "boot_iso",
    "capabilities",
    "deploy_interface",
    "image_checksum",
    "image_disk_format",
    "image_os_hash_algo",
    "image_os_hash_value",
    "image_source",
    "image_type",
    "image_url",
    "kernel",
    "original_image_source",
    "ramdisk",
    "root_device",
)


def instance_info(deployment: dict[str, Any]) -> Json:
    info: Json = {"capabilities": {"secure_boot": "true"}} if deployment["boot_mode"] == BootMode.SECURE else {}
    if deployment["format"] == ImageFormat.LIVE_ISO:
        return info | {"boot_iso": deployment["url"]}
    info["image_source"] = deployment["url"]
    if deployment["format"] != ImageFormat.AUTO:
        info["image_disk_format"] = deployment["format"]
    if checksum := deployment["checksum"]:
        info["image_checksum"] = checksum
        # Older agents take `image_checksum` for MD5 unless these two say otherwise.
        if "://" not in checksum and DIGEST_LENGTHS[len(checksum)] != "md5":
            info |= {"image_os_hash_algo": DIGEST_LENGTHS[len(checksum)], "image_os_hash_value": checksum}
    if deployment["root_device"]:
        info["root_device"] = ironic_hints(deployment["root_device"])
    return info


def deployment_settings(deployment: dict[str, Any], node: Node, ironic: Ironic) -> Json:
    """Return the node's values for this deployment, in the form that `changes` takes."""
    info = dict.fromkeys(_IMAGE_KEYS) | instance_info(deployment)
    wanted: Json = {"properties/capabilities": capabilities(node, deployment["boot_mode"])}
    if deployment["format"] == ImageFormat.LIVE_ISO:
        # By default the conductor serves a copy, and the machine would lose its disc with this Ironic.
        info[ISO_SOURCE] = node["instance_info"].get(ISO_SOURCE) or "http"
    interface = interface_for(deployment, node)
    if interface not in ironic.offers(node["driver"], "deploy"):
        raise OperationFailed(
            f"{ironic} does not offer the {interface} deploy interface, which {deployment['image']} needs. "
            "Enable it there, or choose another image.",
            code="interface_missing",
        )
    if node["provision_state"] in OPEN_TO_INTERFACE_CHANGES:
        wanted["deploy_interface"] = interface
    elif interface != node["deploy_interface"]:
        info["deploy_interface"] = interface
    return wanted | {f"instance_info/{key}": value for key, value in info.items()}


def lost_settings(original: Node, running: Json) -> list[str]:
    """Return the masked keys that `earlier_settings` cannot put back. Ironic makes `image_url` anew."""
    masked = masked_keys(restored(original["instance_info"], running))
    return [key for key in masked if key in _IMAGE_KEYS and key != "image_url"]


def earlier_settings(original: Node, running: Json) -> Json:
    """Return what `deployment_settings` replaced, from our snapshot of the node and the deployment that is
    `running`.
    """
    known = unmasked(restored(original["instance_info"], running))
    info = {f"instance_info/{key}": known.get(key) for key in _IMAGE_KEYS}
    return info | {"properties/capabilities": original["properties"].get("capabilities")}


def config_drive(deployment: dict[str, Any], host: Host) -> Json | None:
    parts = deployment["config_drive"]
    if parts is None:
        return None
    identity = {"uuid": str(host.pk)} | dict.fromkeys(
        ("name", "hostname", "local-hostname", "local_hostname"), host.name
    )
    return {part: value for part, value in parts.items() if value} | {
        "meta_data": identity | (parts.get("meta_data") or {})
    }
