"""Steps that build a host's node in an Ironic with no write to its BMC: migration, failover, recovery and adoption.

The new node stays in maintenance until the owner has changed and the old node is fenced, so two Ironics never act on
one machine.
"""

from datetime import timedelta
from functools import partial

from inventory.base.errors import OperationFailed
from inventory.models import Host, HostState, Tombstone
from inventory.nodes import automated_clean, boot_modes, next_boot
from inventory.nodes.instance_claims import releasing
from inventory.nodes.node_fields import (
    HELD,
    MOVING,
    Node,
    in_maintenance_for,
    is_fenced,
    is_stamped,
    maintenance_fields,
    stamp_of,
)
from inventory.policy.actions import ACTIONS
from inventory.policy.configuration_checks import pending_change_refusal
from inventory.policy.moves import idrac, portability
from inventory.services.backup.restore_comparison import protect_if_uncompared
from inventory.services.failover.move_warnings import evidence_about
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import stored_deployment
from inventory.services.operations import progress
from workflows.ironic import node_copy
from workflows.ironic.boot_capabilities import capabilities
from workflows.ironic.client import IronicClient, Json, read_together
from workflows.ironic.errors import IronicError, Refused
from workflows.ironic.node_settings import ensure_boot_port
from workflows.ironic.stale_copies import OWNER_TIMEOUT, matches_tombstone, remove_stale_copy
from workflows.steps.default_group import create_node, keep_default_group
from workflows.steps.enrollment import wait_for_stale_copies
from workflows.steps.prepare import provide_without_cleaning, require_no_drift, require_state
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun
from workflows.steps.warm_copies import complete_copy, holders_of_identity, is_own_copy, take_over_or_remove

FENCING_WAIT = timedelta(seconds=30)


def _wanted_state(run: StepRun) -> str:
    running = ACTIONS[run.operation.kind].adopts or portability.may_be_running(run.host)
    return HostState.PROVISIONED if running else run.host.state


def _source_node(run: StepRun) -> Node:
    node = run.node()
    if refused := pending_change_refusal(run.host, node["provision_state"]):
        raise OperationFailed(refused.detail, code=refused.code)
    run.require_settled(node)
    require_no_drift(run, node)
    if not in_maintenance_for(node, MOVING):
        run.observed |= maintenance_fields(node)
    return node


@runs_step("read_source")
def read_source(run: StepRun) -> str:
    node = _source_node(run)
    run.remember(node)
    return f"The node is in {node['provision_state']}."


@runs_step("preflight")
def preflight(run: StepRun) -> str:
    """Check that the target can take the host. This step only reads."""
    host, snapshot = run.host, run.snapshot
    needs = portability.needs_of(snapshot) if snapshot else {}
    problems = portability.obstacles(host, needs, run.ironic, running=_wanted_state(run) == HostState.PROVISIONED)
    problems += _clashes(run, snapshot)
    if problems:
        raise OperationFailed(
            f"{run.ironic} cannot take {host}. {' '.join(problems)} Nothing was changed.", code="preflight_failed"
        )
    if run.params.get("dry_run") and host.ironic and (risks := evidence_about([host], host.ironic, run.ironic).risks):
        causes = " ".join(map(str, risks[host.pk]))
        raise OperationFailed(
            f"{run.ironic} may not be able to take {host}. {causes} A real move would still try. Nothing was changed.",
            code="preflight_failed",
        )
    warnings = idrac.job_queue_warnings(host, needs, run.ironic) + _boot_warnings(run)
    run.note = " ".join(warnings)
    lost = node_copy.losses(host, snapshot, run.ironic, stored_deployment(host).get("config_drive") is not None)
    verdict = f"Nothing known stops {run.ironic} from taking it. The BMC was not checked."
    return " ".join([verdict, *warnings]) + (f" Not carried over: {'; '.join(lost)}." if lost else "")


def _boot_warnings(run: StepRun) -> list[str]:
    if _wanted_state(run) != HostState.PROVISIONED:
        return []
    needs = portability.needs_of(snapshot) if (snapshot := run.snapshot) else {}
    source = None if ACTIONS[run.operation.kind].adopts else run.operation.ironic
    return next_boot.move_warnings(run.host, needs, source, run.ironic)


def _clashes(run: StepRun, snapshot: Json) -> list[str]:
    host, uuid = run.host, str(run.host.node_uuid)
    holders, twin = read_together(partial(holders_of_identity, run, snapshot), partial(run.client.find_node, uuid))
    if twin and not (is_own_copy(run, twin) or _own_tombstone(run, twin)):
        if run.ironic == host.ironic:
            return ["It has the node already."]
        if is_stamped(twin, host.pk, host.epoch):
            return [f"It has this very node, so it seems to be {host.ironic} under another URL."]
        return [f"It has another node with the UUID {uuid}."]
    holders = {what: holder for what, holder in holders.items() if holder != uuid}
    # A warm copy gives way. It is read before the tombstones, since it may get one at any moment.
    copies = run.ironic.warm_copies.filter(node_uuid__in=holders.values())
    stale = run.ironic.tombstones.filter(cleared_at=None, node_uuid__in=holders.values())
    going = {str(node) for rows in (copies, stale) for node in rows.values_list("node_uuid", flat=True)}
    return [f"Its node {holder} has {what}." for what, holder in sorted(holders.items()) if holder not in going]


def _own_tombstone(run: StepRun, node: Node) -> Tombstone | None:
    return next(
        (each for each in run.ironic.tombstones.filter(node_uuid=node["uuid"]) if matches_tombstone(node, each)), None
    )


@runs_step("fence_source")
def fence_source(run: StepRun) -> str:
    node = _source_node(run)
    if not stamp_of(node):
        # Without its stamp, no tombstone would match it.
        node = run.push_settings(node)
    if not is_fenced(node):
        run.client.set_maintenance(node, MOVING)
    return f"{run.ironic} now leaves the machine alone."


@runs_step("copy_node")
def copy_node(run: StepRun) -> str:
    host, snapshot = run.host, run.snapshot
    node = take_over_or_remove(run, run.client.find_node(str(host.node_uuid)))
    if node and not is_stamped(node, host.pk, run.epoch) and (tombstone := _own_tombstone(run, node)):
        remove_stale_copy(run.client, tombstone, making_room=True)
        node = None
    if node and not is_stamped(node, host.pk, run.epoch):
        raise OperationFailed(f"{run.ironic} has another node with the UUID {node['uuid']}.", code="node_conflict")
    is_new = node is None
    try:
        node = node or create_node(run, _document(run, snapshot))
        node_copy.copy_ports(run.client, snapshot, node, is_new=is_new)
        if not snapshot.get("ports"):
            ensure_boot_port(run.client, host, node, is_new=is_new)
    except Refused as error:
        if error.status != 409:
            raise
        wait_for_stale_copies(run, error)
    if not in_maintenance_for(node, MOVING):
        run.client.set_maintenance(node, MOVING)
    node_copy.copy_traits_and_raid(run.client, snapshot, node)
    if is_new:
        # A verification looks at nothing that was written since the node was created.
        run.pass_on(node)
    return f"Node {node['uuid']} in {run.ironic}."


def _document(run: StepRun, snapshot: Json) -> Json:
    document = node_copy.node_document(run.host, snapshot, run.ironic, run.epoch)
    if _wanted_state(run) == HostState.PROVISIONED:
        document["instance_info"] = node_copy.adoption_instance_info(document, snapshot.get("node"))
    return document


@runs_step("adopt_copy")
def adopt_copy(run: StepRun) -> str:
    node, snapshot, state = run.node_just_read(), run.snapshot, _wanted_state(run)
    original = snapshot.get("node", {})
    # A warm copy that the move has taken over is active already.
    if state == HostState.PROVISIONED and (run.sent("adopt") or node["provision_state"] != "active"):
        if not run.sent("adopt"):
            require_state(run, node, "manageable")
            if ACTIONS[run.operation.kind].adopts:
                boot_modes.refuse_contradiction(run.host, node)
            wanted: Json = {"instance_info": node_copy.adoption_instance_info(node, original)}
            if not original:
                # A new node has the host's mode, which may be only the default.
                wanted["properties/capabilities"] = capabilities({}, boot_modes.running_mode(run.host, node))
            node = run.patch(node, wanted)
        run.transition(node, "adopt", "active", erases=False, repeatable=True)
    elif state == HostState.AVAILABLE:
        node = _provide_copy(run, node)
    kept = {
        "instance_info": node_copy.known_instance_info(original, stored_deployment(run.host)),
        "owner": original.get("owner"),
    }
    if original:
        kept["automated_clean"] = original["automated_clean"]
    if not snapshot.get("allocations"):
        kept["instance_uuid"] = original.get("instance_uuid")
    if state != HostState.PROVISIONED:
        kept |= releasing(original, run.host.pk)
    if original.get("protected") and node["provision_state"] == "active":
        kept |= {"protected": True, "protected_reason": original["protected_reason"]}
    node = run.patch(node, automated_clean.restoring(node) | kept)
    if node["provision_state"] == "active":
        node_copy.copy_allocation(run.client, snapshot, node)
    return f"The node is in {node['provision_state']}."


def _provide_copy(run: StepRun, node: Node) -> Node:
    run.require_settled(node)
    if node["provision_state"] == "manageable":
        try:
            provide_without_cleaning(run, node)
        except Refused as error:
            # Some Ironics allow nothing in maintenance. The next provision makes the node available.
            if "maintenance" not in str(error):
                raise
            return run.node()
        raise Pending()
    require_state(run, node, "available")
    return node


@runs_step("switch_owner")
def switch_owner(run: StepRun) -> str:
    operation, target, epoch = run.operation, run.ironic, run.epoch
    reason = ACTIONS[operation.kind].routing_reason.format(source=operation.ironic, actor=operation.actor)
    adopted = run.node() if ACTIONS[operation.kind].adopts else None

    def switch(host: Host) -> None:
        protect_if_uncompared(host)
        ownership.transfer(host, target, epoch, reason)
        # An edit may have come since the node was made.
        host.generation += 1
        if adopted:
            boot_modes.take_boot_mode(host, adopted)
            host.marked_running = False
            host.state, host.protected = HostState.PROVISIONED, host.protected or operation.params.get("protect", True)
        if operation.params.get("hold") and not host.maintenance:
            host.maintenance, host.maintenance_reason = True, HELD

    progress.pass_point_of_no_return(run.id, run.name, switch)
    return f"{target} owns the host, at epoch {epoch}."


@runs_step("remove_source")
def remove_source(run: StepRun) -> str:
    """Fence and delete the old node. The observer takes over what cannot be done now."""
    later = f"Its node is deleted when {run.ironic} allows."
    if run.ironic.stale:
        return later
    client = IronicClient(run.ironic, timeout=OWNER_TIMEOUT, before_write=run.require_current)
    tombstones = ownership.open_tombstones(run.ironic).filter(host_id=run.host.pk, drill=None)
    try:
        gone = [remove_stale_copy(client, tombstone) for tombstone in tombstones]
    except IronicError as error:
        # An Ironic that still answers its observer is running, so its copy is worth waiting for.
        may_wait = run.step.started_at and run.polled_at - run.step.started_at < FENCING_WAIT
        if may_wait and not isinstance(error, Refused) and tombstones.filter(fenced_at=None).exists():
            raise Pending(str(error), seconds=1) from None
        return f"{later} {error}"
    return f"The node is gone from {run.ironic}." if all(gone) else later


@runs_step("release")
def release(run: StepRun) -> str:
    host = run.host
    keep_default_group(run, node := run.node())
    if is_own_copy(run, node):
        # The failover that switched the host in bulk did not get this far.
        node = complete_copy(run, node)
    node = run.push_settings(node, end_maintenance=not host.maintenance)
    if host.maintenance:
        if not in_maintenance_for(node, host.maintenance_reason):
            run.client.set_maintenance(node, host.maintenance_reason)
        detail = "The host stays in maintenance."
    else:
        if node["provision_state"] == "available":
            # Ironic allocates an available node only out of maintenance.
            node_copy.copy_allocation(run.client, run.snapshot, node)
        detail = f"{run.ironic} runs the host."
    # Only the last step's note stays on the operation.
    run.note = " ".join(_boot_warnings(run))
    if not run.snapshot.get("ports"):
        run.remember(node)
    return detail


@runs_step("drop_copy")
def drop_copy(run: StepRun) -> str:
    """Delete the new node. It is in maintenance, so it does no harm if its Ironic cannot delete it yet."""
    tombstone = ownership.create_tombstone(run.host, run.ironic, run.epoch, abandoned=True)
    client = IronicClient(run.ironic, timeout=OWNER_TIMEOUT, before_write=run.require_current)
    try:
        remove_stale_copy(client, tombstone)
    except IronicError as error:
        return f"It stays in maintenance, and is deleted when {run.ironic} allows. {error}"
    return f"The node is gone from {run.ironic}."


@runs_step("unfence_source")
def unfence_source(run: StepRun) -> str:
    node = run.node()
    if in_maintenance_for(node, MOVING):
        run.client.clear_maintenance(node)
    return f"{run.ironic} still owns the host."
