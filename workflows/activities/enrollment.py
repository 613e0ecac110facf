"""Steps that give a host its node, and take it away."""

from typing import NoReturn

from django.db.models import Q

from inventory.errors import OperationFailed
from inventory.models import Host, HostState, Tombstone
from inventory.services.ownership import note_node_edition
from workflows.activities.claiming import claim_discovered_node, give_way_to_discovered_node, require_running_agent
from workflows.activities.step_run import Pending, StepRun
from workflows.ironic.errors import IronicError, Refused
from workflows.ironic.node_settings import ensure_boot_port, new_node, require_ours
from workflows.ironic.stale_copies import remove_stale_copy

_NOT_ENROLLED = (HostState.NEW, HostState.DISCOVERED)


def register(run: StepRun) -> str:
    host = run.host
    if host.state == HostState.DISCOVERED:
        return claim_discovered_node(run)
    try:
        node = found = run.client.find_node(str(host.node_uuid))
        if node is None:
            node = run.client.create_node(new_node(host, run.ironic, host.epoch))
            note_node_edition(host)
        require_ours(node, host, host.epoch)
        node = run.push_settings(node) if found else node
        ensure_boot_port(run.client, host, node, is_new=not found)
    except Refused as error:
        if error.status != 409:
            raise
        give_way_to_discovered_node(run)
        wait_for_stale_copies(run, error)
    return f"Node {node['uuid']} in {run.ironic}, with the {node['driver']} driver."


def wait_for_stale_copies(run: StepRun, conflict: Refused) -> NoReturn:
    """The name or MAC may still be held by the node of a forgotten host, which is about to be deleted."""
    buried = run.ironic.tombstones.filter(Q(cleared_at=None) | Q(cleared_at__gte=run.looked_at))
    # The stale copy of a host that lives on elsewhere may have to stay, and is not what this host waits for.
    if buried.filter(Q(abandoned=True) | ~Q(host_id__in=Host.objects.values("pk"))).exists():
        raise Pending(f"Waiting for stale nodes to be deleted. {conflict}")
    raise OperationFailed(
        f"Another node holds the name or MAC of {run.host}. {conflict} Change the host, or remove that node.",
        code="node_conflict",
    )


def verify(run: StepRun) -> str:
    node = run.node()
    if run.name == "verify_copy" and run.host.state in _NOT_ENROLLED and run.operation.kind != "adopt":
        return "The host is not enrolled yet."
    if run.host.agent_only and not run.sent("manage"):
        require_running_agent(run, node)
    try:
        run.transition(node, "manage", "manageable", repeatable=True)
    except OperationFailed as failure:
        if failure.code != f"{run.name}_failed" or run.host.agent_only:
            raise
        raise OperationFailed(
            f"{run.ironic} could not read the BMC of {run.host}. {run.ironics_words(node)} "
            "Check the BMC's address, credentials and certificate, then retry.",
            code="bmc_failed",
        ) from None
    if run.epoch == run.host.epoch:
        run.remember(node)
    if run.host.agent_only:
        return "The agent answers. With no BMC credentials, the host can be provisioned once, and not powered."
    return f"The BMC answers, and reports {node['power_state'] or 'no power state'}."


def remove_node(run: StepRun) -> str:
    if run.params.get("keep_node"):
        return "The node stays, as asked."
    tombstone = Tombstone.objects.filter(host_id=run.operation.subject_id, ironic=run.operation.ironic_id).last()
    if tombstone is None:
        return "Ironyard had no node of its own for this host."
    if not tombstone.cleared_at:
        try:
            if run.ironic.stale:
                return f"The node is removed when {run.ironic} answers."
            remove_stale_copy(run.client, tombstone)
        except IronicError as error:
            return f"The node is removed as soon as {run.ironic} allows. {error}"
    return f"The node is gone from {run.ironic}."
