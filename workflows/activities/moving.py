"""Steps that build a host's node in an Ironic with no write to its BMC: migration, failover, recovery and adoption.

The new node stays in maintenance until the owner has changed and the old node is fenced, so two Ironics never act on
one machine.
"""

from datetime import timedelta

from inventory import portability
from inventory.errors import OperationFailed
from inventory.models import Host, HostState, Tombstone
from inventory.nodes import HELD, MOVING, Node, in_maintenance_for, is_fenced, is_stamped, maintenance_fields, stamp_of
from inventory.services import ownership, progress
from inventory.services.deployments import stored_deployment
from inventory.services.restore_findings import protect_if_uncompared
from inventory.services.snapshots import snapshot_of
from workflows.activities.enrollment import wait_for_stale_copies
from workflows.activities.readiness import provide_without_cleaning, require_no_drift, require_state
from workflows.activities.step_run import Pending, StepRun
from workflows.ironic import node_copy
from workflows.ironic.client import IronicClient, Json
from workflows.ironic.errors import IronicError, Refused
from workflows.ironic.node_settings import ensure_boot_port
from workflows.ironic.stale_copies import OWNER_TIMEOUT, is_buried, remove_stale_copy

FENCING_PATIENCE = timedelta(seconds=30)
_REASONS = {"migrate": "Migrated from {source} by {actor}.", "rehome": "Failed over from {source} by {actor}."}


def _wanted_state(run: StepRun) -> str:
    running = run.operation.kind == "adopt" or portability.may_be_running(run.host)
    return HostState.PROVISIONED if running else run.host.state


def _source_node(run: StepRun) -> Node:
    node = run.node()
    run.require_settled(node)
    require_no_drift(run, node)
    if not in_maintenance_for(node, MOVING):
        run.observed |= maintenance_fields(node)
    return node


def read_source(run: StepRun) -> str:
    node = _source_node(run)
    run.remember(node)
    return f"The node is in {node['provision_state']}."


def preflight(run: StepRun) -> str:
    """Reads alone."""
    host, snapshot = run.host, snapshot_of(run.host)
    needs = portability.needs_of(snapshot) if snapshot else {}
    problems = portability.obstacles(host, needs, run.ironic, running=_wanted_state(run) == HostState.PROVISIONED)
    problems += _clashes(run, snapshot)
    if problems:
        raise OperationFailed(
            f"{run.ironic} cannot take {host}. {' '.join(problems)} Nothing was changed.", code="preflight_failed"
        )
    lost = node_copy.losses(host, snapshot, run.ironic, stored_deployment(host).get("config_drive") is not None)
    return f"{run.ironic} can take it." + (f" Not carried over: {'; '.join(lost)}." if lost else "")


def _clashes(run: StepRun, snapshot: Json) -> list[str]:
    host, uuid = run.host, str(run.host.node_uuid)
    going = {str(node) for node in run.ironic.tombstones.filter(cleared_at=None).values_list("node_uuid", flat=True)}
    if (twin := run.client.find_node(uuid)) and not _own_tombstone(run, twin):
        if run.ironic == host.ironic:
            return ["It has the node already."]
        if is_stamped(twin, host.pk, host.epoch):
            return [f"It has this very node, so it seems to be {host.ironic} under another URL."]
        return [f"It has another node with the UUID {uuid}."]
    holders = {}
    if host.name != uuid and (namesake := run.client.find_node(host.name)):
        holders[f"the name {host.name}"] = namesake["uuid"]
    for mac in {*(port["address"] for port in snapshot.get("ports", [])), *filter(None, [host.boot_mac])}:
        for port in run.client.list_all("ports", "uuid", "node_uuid", address=mac, detail="true"):
            holders[f"the MAC {mac}"] = port["node_uuid"]
    return [
        f"Its node {holder} has {what}." for what, holder in sorted(holders.items()) if holder not in {uuid, *going}
    ]


def _own_tombstone(run: StepRun, node: Node) -> Tombstone | None:
    return next((each for each in run.ironic.tombstones.filter(node_uuid=node["uuid"]) if is_buried(node, each)), None)


def fence_source(run: StepRun) -> str:
    node = _source_node(run)
    if not stamp_of(node):
        # Without its stamp, no tombstone would match it.
        node = run.push_settings(node)
    if not is_fenced(node):
        run.client.set_maintenance(node, MOVING)
    return f"{run.ironic} now leaves the machine alone."


def copy_node(run: StepRun) -> str:
    host, snapshot = run.host, snapshot_of(run.host)
    node = run.client.find_node(str(host.node_uuid))
    if node and (tombstone := _own_tombstone(run, node)):
        # Not `run.client`, which may go by an earlier reading.
        remove_stale_copy(IronicClient(run.ironic, before_write=run.require_current), tombstone, making_room=True)
        node = None
    if node and not is_stamped(node, host.pk, run.epoch):
        raise OperationFailed(f"{run.ironic} has another node with the UUID {node['uuid']}.", code="node_conflict")
    is_new = node is None
    try:
        node = node or run.client.create_node(_document(run, snapshot))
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
    return f"Node {node['uuid']} in {run.ironic}."


def _document(run: StepRun, snapshot: Json) -> Json:
    document = node_copy.node_document(run.host, snapshot, run.ironic, run.epoch)
    if _wanted_state(run) == HostState.PROVISIONED:
        document["instance_info"] = node_copy.adoption_instance_info(document)
    return document


def adopt_copy(run: StepRun) -> str:
    node, snapshot, state = run.node(), snapshot_of(run.host), _wanted_state(run)
    original = snapshot.get("node", {})
    if state == HostState.PROVISIONED:
        if not run.sent("adopt"):
            require_state(run, node, "manageable")
            node = run.patch(node, {"instance_info": node_copy.adoption_instance_info(node)})
        run.transition(node, "adopt", "active", repeatable=True)
    elif state == HostState.AVAILABLE:
        _provide_copy(run, node)
    kept = {"instance_info": node_copy.unmasked(original.get("instance_info") or {}), "owner": original.get("owner")}
    if original:
        kept["automated_clean"] = original["automated_clean"]
    if not snapshot.get("allocations"):
        kept["instance_uuid"] = original.get("instance_uuid")
    if original.get("protected") and node["provision_state"] == "active":
        kept |= {"protected": True, "protected_reason": original["protected_reason"]}
    node = run.patch(node, kept)
    if node["provision_state"] == "active":
        node_copy.copy_allocation(run.client, snapshot, node)
    return f"The node is in {node['provision_state']}."


def _provide_copy(run: StepRun, node: Node) -> None:
    run.require_settled(node)
    if node["provision_state"] == "manageable":
        try:
            provide_without_cleaning(run, node)
        except Refused as error:
            # Some Ironics allow nothing in maintenance. The next provision makes the node available.
            if "maintenance" not in str(error):
                raise
            run.patch(run.node(), {"automated_clean": node["automated_clean"]})
            return
        raise Pending()
    require_state(run, node, "available")


def switch_owner(run: StepRun) -> str:
    operation, target, epoch = run.operation, run.ironic, run.epoch
    reason = _REASONS.get(operation.kind, "").format(source=operation.ironic, actor=operation.actor)

    def switch(host: Host) -> None:
        protect_if_uncompared(host)
        ownership.transfer(host, target, epoch, reason)
        # An edit may have come since the node was made.
        host.settings_edition += 1
        if operation.kind == "adopt":
            host.marked_running = False
            host.state, host.protected = HostState.PROVISIONED, host.protected or operation.params.get("protect", True)
        if operation.params.get("hold") and not host.maintenance:
            host.maintenance, host.maintenance_reason = True, HELD

    progress.pass_point_of_no_return(run.id, run.name, switch)
    return f"{target} owns the host, at epoch {epoch}."


def remove_source(run: StepRun) -> str:
    """The observer takes over what cannot be done now."""
    later = f"Its node is deleted when {run.ironic} allows."
    if run.ironic.stale:
        return later
    client = IronicClient(run.ironic, timeout=OWNER_TIMEOUT, before_write=run.require_current)
    tombstones = ownership.open_tombstones(run.ironic).filter(host_id=run.host.pk)
    try:
        gone = [remove_stale_copy(client, tombstone) for tombstone in tombstones]
    except IronicError as error:
        # An Ironic that still answers its observer is running, so its copy is worth some patience.
        patient = run.step.started_at and run.looked_at - run.step.started_at < FENCING_PATIENCE
        if patient and not isinstance(error, Refused) and tombstones.filter(fenced_at=None).exists():
            raise Pending(str(error), seconds=1) from None
        return f"{later} {error}"
    return f"The node is gone from {run.ironic}." if all(gone) else later


def release(run: StepRun) -> str:
    host = run.host
    node = run.push_settings(run.node(), end_maintenance=not host.maintenance)
    if host.maintenance:
        if not in_maintenance_for(node, host.maintenance_reason):
            run.client.set_maintenance(node, host.maintenance_reason)
        detail = "The host stays in maintenance."
    else:
        if node["provision_state"] == "available":
            # Ironic allocates an available node only out of maintenance.
            node_copy.copy_allocation(run.client, snapshot_of(host), node)
        detail = f"{run.ironic} runs the host."
    if not snapshot_of(host).get("ports"):
        run.remember(node)
    return detail


def drop_copy(run: StepRun) -> str:
    """The copy is in maintenance, so it does no harm if its Ironic cannot delete it yet."""
    tombstone = ownership.bury(run.host, run.ironic, run.epoch, abandoned=True)
    try:
        remove_stale_copy(IronicClient(run.ironic, timeout=OWNER_TIMEOUT), tombstone)
    except IronicError as error:
        return f"It stays in maintenance, and is deleted when {run.ironic} allows. {error}"
    return f"The node is gone from {run.ironic}."


def unfence_source(run: StepRun) -> str:
    node = run.node()
    if in_maintenance_for(node, MOVING):
        run.client.clear_maintenance(node)
    return f"{run.ironic} still owns the host."
