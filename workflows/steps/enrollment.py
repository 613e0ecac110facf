"""Steps that give a host its node, and take it away."""

from typing import NoReturn

from django.db.models import Q

from inventory.base.errors import OperationFailed
from inventory.models import Host, HostState, Tombstone
from inventory.policy.actions import ACTIONS
from inventory.policy.bmc_advice import unreadable_bmc
from inventory.services.hosts.ownership import record_observed_generation
from workflows.ironic.errors import IronicError, Refused
from workflows.ironic.node_settings import ensure_boot_port, new_node, require_ours
from workflows.ironic.plain_verification import put_driver_back, set_driver_aside
from workflows.ironic.stale_copies import remove_stale_copy
from workflows.steps.default_group import create_node, keep_default_group
from workflows.steps.discovered import claim_discovered_node, give_way_to_discovered_node, require_running_agent
from workflows.steps.keep_node import keep_node
from workflows.steps.readings import try_reading
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun
from workflows.steps.warm_copies import drop_copies_in_the_way, verify_taken_over, was_taken_over

_NOT_ENROLLED = (HostState.NEW, HostState.DISCOVERED)


@runs_step("register")
def register(run: StepRun) -> str:
    host = run.host
    if host.state == HostState.DISCOVERED:
        return claim_discovered_node(run)
    try:
        node = found = run.client.find_node(str(host.node_uuid))
        if node is None:
            node = create_node(run, new_node(host, run.ironic, host.epoch))
            record_observed_generation(host)
        require_ours(node, host, host.epoch)
        keep_default_group(run, node)
        node = run.push_settings(node) if found else node
        ensure_boot_port(run.client, host, node, is_new=not found)
    except Refused as error:
        if error.status != 409:
            raise
        give_way_to_discovered_node(run)
        wait_for_stale_copies(run, error)
    return f"Node {node['uuid']} in {run.ironic}, with the {node['driver']} driver."


def wait_for_stale_copies(run: StepRun, conflict: Refused) -> NoReturn:
    """Wait if a node that is to be deleted, such as a warm copy, may hold the name or MAC. Otherwise fail."""
    drop_copies_in_the_way(run)
    tombstones = run.ironic.tombstones.filter(Q(cleared_at=None) | Q(cleared_at__gte=run.polled_at), drill=None)
    # The stale copy of a host that lives on elsewhere may have to stay, and is not what this host waits for.
    if tombstones.filter(Q(abandoned=True) | ~Q(host_id__in=Host.objects.values("pk"))).exists():
        raise Pending(f"Waiting for stale nodes to be deleted. {conflict}")
    raise OperationFailed(
        f"Another node holds the name or MAC of {run.host}. {conflict} Change the host, or remove that node.",
        code="node_conflict",
    )


@runs_step("verify", "verify_copy")
def verify(run: StepRun) -> str:
    node = run.node_just_read()
    if run.name == "verify_copy" and run.host.state in _NOT_ENROLLED and not ACTIONS[run.operation.kind].adopts:
        return "The host is not enrolled yet."
    if run.name == "verify_copy" and was_taken_over(run, node):
        return verify_taken_over(run, node)
    if run.host.agent_only and not run.sent("manage"):
        require_running_agent(run, node)
    if not run.sent("manage"):
        node = set_driver_aside(run.client, node)
    try:
        run.transition(node, "manage", "manageable", erases=False, repeatable=True)
    except OperationFailed as failure:
        run.saw(put_driver_back(run.client, node))
        if failure.code != f"{run.name}_failed" or run.host.agent_only:
            raise
        raise unreadable_bmc(run.host, run.ironic, run.quote_ironic(node)) from None
    node = run.saw(put_driver_back(run.client, node))
    if run.epoch == run.host.epoch:
        run.remember(node)
    if run.name == "verify":
        # An operation that goes on from here keeps the node, even if it fails.
        run.observed["state"] = HostState.ENROLLED
    if run.name == "verify" or ACTIONS[run.operation.kind].adopts:
        try_reading(run, node)
    else:
        run.pass_on(node)
    if run.host.agent_only:
        return "The agent answers. With no BMC credentials, the host can be provisioned once, and not powered."
    return f"The BMC answers, and reports {node['power_state'] or 'no power state'}."


@runs_step("remove_node")
def remove_node(run: StepRun) -> str:
    if run.params.get("keep_node"):
        return keep_node(run)
    tombstone = Tombstone.objects.filter(
        host_id=run.operation.subject_id, ironic=run.operation.ironic_id, drill=None
    ).last()
    if tombstone is None:
        return "Ironyard had no node of its own for this host."
    if not tombstone.cleared_at:
        try:
            if run.ironic.stale:
                return f"The node is removed when {run.ironic} answers."
            if not remove_stale_copy(run.client, tombstone):
                return f"The node stays in {run.ironic}, because someone else has claimed it."
        except IronicError as error:
            return f"The node is removed as soon as {run.ironic} allows. {error}"
    return f"The node is gone from {run.ironic}."
