"""What each of Ironic's deploy interfaces does to the disks. With some, Ironic reports success and has done nothing."""

from typing import Any

from inventory.models import ImageFormat
from inventory.nodes.node_fields import Node

_WRITE_AN_IMAGE = ("direct", "autodetect", "ansible")
_CLEAN_NOTHING = ("fake", "noop")


def interface_in_use(node: Node) -> str | None:
    """Return the deploy interface that Ironic uses: one named in `instance_info`, or else the node's own."""
    return (node.get("instance_info") or {}).get("deploy_interface") or node.get("deploy_interface")


def can_deploy(interface: str | None, deployment: dict[str, Any]) -> bool:
    if deployment["format"] == ImageFormat.LIVE_ISO:
        return interface == "ramdisk"
    return interface in _WRITE_AN_IMAGE or (interface == "bootc" and deployment["url"].startswith("oci://"))


def interface_for(deployment: dict[str, Any], node: Node) -> str:
    """Return the interface to deploy with, which is the node's own only if that would deploy this image."""
    if can_deploy(node["deploy_interface"], deployment):
        return node["deploy_interface"]
    return "ramdisk" if deployment["format"] == ImageFormat.LIVE_ISO else "direct"


def interface_that_cannot_clean(node: Node) -> str | None:
    """Return a deploy interface that would skip the node's cleaning, or None.

    An undeploy begins with the interface in use, and goes on with the node's own.
    """
    return next(
        (name for name in (interface_in_use(node), node.get("deploy_interface")) if name in _CLEAN_NOTHING), None
    )
