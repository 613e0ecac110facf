"""Reads and writes a node's claim, its `instance_uuid`. Ironic keeps one for each node, and refuses a second.

Nova sets it to its instance's id, an allocation to its own, and a baremetal-operator to the BareMetalHost's UID.
Ironyard sets it to the host's id.
"""

from inventory.models import Host
from inventory.nodes.node_fields import Node


def is_foreign(instance_uuid: str | None, host_id: object, taken: str | None) -> bool:
    """Say whether a claim is someone else's. `taken` is the one that an adoption took over, if any."""
    return instance_uuid is not None and instance_uuid not in (str(host_id), taken)


def is_claimed_elsewhere(host: Host) -> bool:
    """Return whether someone else had claimed the host's node when it was last seen."""
    return host.managed and is_foreign(host.instance_uuid, host.pk, host.taken_instance_uuid)


def other_claimant(node: Node, host: Host) -> str | None:
    """Name whoever else has claimed the node."""
    if not is_foreign(claim := node.get("instance_uuid"), host.pk, host.taken_instance_uuid):
        return None
    return (
        f"the allocation {claim}" if node.get("allocation_uuid") else f"the instance {claim} of Nova or another client"
    )


def describe_foreign_claim(instance_uuid: str | None) -> str:
    return (
        f"Nova, an allocation or another client has claimed its node (instance_uuid {instance_uuid}). If the machine "
        'is theirs, unprotect and forget the host. If it is yours, adopt it again with "take": true.'
    )


def claiming(node: Node, host: Host) -> dict[str, str]:
    """Return the value that claims the node, or nothing if it has a claim."""
    return {} if node.get("instance_uuid") else {"instance_uuid": str(host.pk)}


def releasing(node: Node, host_id: object) -> dict[str, None]:
    """Return the value that releases Ironyard's own claim. A claim that was taken over stays until an undeploy."""
    return {"instance_uuid": None} if node.get("instance_uuid") == str(host_id) else {}
