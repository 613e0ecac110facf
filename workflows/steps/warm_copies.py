"""What the steps of one host's operation do about the warm copies on their Ironic."""

from functools import partial

from inventory.models import WarmCopy
from inventory.nodes.node_fields import Node, is_stamped, stamp_of
from inventory.policy.bmc_advice import unreadable_bmc
from inventory.policy.moves.warm_copies import change_in, current_copies, is_marked_as_copy
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import stored_deployment
from inventory.services.hosts.warm_copies import drop_copies, same_copy
from workflows.ironic.client import Json, read_together
from workflows.ironic.copy_takeover import missing_values
from workflows.ironic.errors import KeystoneUnavailable, NoLink, Refused, Unavailable
from workflows.ironic.stale_copies import remove_stale_copy
from workflows.steps.step_run import StepRun


def is_own_copy(run: StepRun, node: Node) -> bool:
    """Return whether the node is a warm copy of the step's host, even one that the records do not know."""
    return is_marked_as_copy(node) and stamp_of(node).get("host") == str(run.host.pk)


def complete_copy(run: StepRun, node: Node) -> Node:
    """Give the host's copy its credentials and the move's stamp. It stays in maintenance."""
    wanted = missing_values(
        run.host,
        run.snapshot,
        stored_deployment(run.host),
        node,
        source=run.operation.ironic,
        target=run.ironic,
        epoch=run.epoch,
    )
    return run.patch(node, wanted)


def take_over_or_remove(run: StepRun, node: Node | None) -> Node | None:
    """Make a current copy the move's new node, and remove any other. Return what then has the host's UUID."""
    host = run.host
    rows = run.ironic.warm_copies.filter(host=host.pk, node_uuid=str(host.node_uuid))
    if copy := rows.first():
        if node and can_take_over(copy, node):
            node = complete_copy(run, node)
        if node and is_stamped(node, host.pk, run.epoch):
            # The node is the move's from here on, and its rollback deletes it.
            same_copy(copy).delete()
        else:
            drop_copies(rows)
    if node and is_own_copy(run, node):
        tombstone = ownership.create_tombstone(host, run.ironic, stamp_of(node)["epoch"], abandoned=True)
        remove_stale_copy(run.client, tombstone, making_room=True)
        return None
    return node


def can_take_over(copy: WarmCopy, node: Node) -> bool:
    # These answer for the boot device without calling the BMC, which only a new node's verification would then check.
    if node.get("management_interface") in ("noop", "fake"):
        return False
    return current_copies().filter(pk=copy.pk, epoch=copy.epoch).exists() and not change_in(copy, node)


def was_taken_over(run: StepRun, node: Node) -> bool:
    """Return whether the move's new node was a copy. Any other has read its BMC by the time it leaves `enroll`."""
    settled = node["provision_state"] in ("manageable", "available", "active")
    return settled and node["power_state"] is None and not run.sent("manage")


def verify_taken_over(run: StepRun, node: Node) -> str:
    """Have the target read the BMC. Reading the boot device records no power state, which Ironic could impose."""
    try:
        run.client.baremetal.get_node_boot_device(node["uuid"])
    except (NoLink, KeystoneUnavailable):
        raise
    except (Refused, Unavailable) as error:
        # A BMC's fault comes as HTTP 500 or a timeout. If Ironic answers this, the fault was not its own.
        run.node()
        if "unsupported" in str(error).lower():
            return "The BMC was not checked, since the node's driver cannot read the boot device."
        raise unreadable_bmc(run.host, run.ironic, str(error)) from None
    return "The BMC answers."


def holders_of_identity(run: StepRun, snapshot: Json) -> dict[str, str]:
    """Return the UUIDs of the nodes that have the host's name or one of its MACs, by what they have."""
    host, client = run.host, run.client
    macs = list({*(port["address"] for port in snapshot.get("ports", [])), *filter(None, [host.boot_mac])})
    namesake, *ports = read_together(
        lambda: client.find_node(host.name) if host.name != str(host.node_uuid) else None,
        *(partial(client.list_all, "ports", "uuid", "node_uuid", address=mac, detail="true") for mac in macs),
    )
    holders = {f"the MAC {mac}": port["node_uuid"] for mac, found in zip(macs, ports, strict=True) for port in found}
    return holders | ({f"the name {host.name}": namesake["uuid"]} if namesake else {})


def drop_copies_in_the_way(run: StepRun) -> None:
    """Give up the copies of other hosts that have this host's name or MAC. A real node comes first."""
    if (copies := run.ironic.warm_copies.exclude(host=run.host.pk)).exists():
        drop_copies(copies.filter(node_uuid__in=holders_of_identity(run, run.snapshot).values()))
