"""What the end of a host's operation means for its place in a cluster."""

from typing import Any

from inventory.models import Cluster, Host, HostState, Image, Machine, Operation, OperationState
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.outdated import Wanted, image_digest
from inventory.policy.clusters.placement import CONTROL_PLANE
from inventory.policy.clusters.protection import REBUILD_CONTROL_PLANE
from inventory.services.hosts.deployments import stored_deployment


def template_record(wanted: Wanted, host: Host) -> dict[str, Any]:
    """Return what to put in the plan of an operation that writes the cluster's present templates."""
    return {"template_digest": wanted.template_digest(host), "template_version": wanted.cluster.template_version}


def deployment_record(host: Host, image: Image, deployment: dict[str, Any]) -> dict[str, Any]:
    """Return what to put in the plan of any deployment of a machine. A config drive that is kept keeps its record."""
    record: dict[str, Any] = {"image_digest": image_digest(image)}
    if (drive := deployment["config_drive"]) is not None and drive == stored_deployment(host).get("config_drive"):
        record |= Machine.objects.values("template_digest", "template_version").get(host=host)
    return record


def settle_machine(host: Host, operation: Operation, erased: bool) -> None:
    """Update the host's membership after an operation. The caller locks the host, settles its state, and saves it."""
    action = ACTIONS[operation.kind]
    if not host.cluster_id or not (action.erases(operation.plan) or action.adopts):
        return
    machine = Machine.objects.get(host=host)
    if erased or (action.adopts and host.image_name is None and host.state == HostState.PROVISIONED):
        machine.image_digest = operation.plan.get("image_digest", "")
        machine.template_digest = operation.plan.get("template_digest", "")
        machine.template_version = operation.plan.get("template_version")
    if operation.plan.get(REBUILD_CONTROL_PLANE) and operation.state != OperationState.SUCCEEDED:
        # It may have unprotected the node. The observer passes the host's settings on, and so protects it again.
        host.generation += 1
    if host.state == HostState.AVAILABLE or (erased and host.state == HostState.ENROLLED):
        machine.founder, machine.joined = machine.founder and not machine.joined, False
    elif host.state == HostState.FAILED and machine.founder and operation.error_code != "deploy_failed":
        # Only Ironic's own word shows that the founder never ran. A refused deployment changes nothing about that.
        if erased or action.adopts:
            Cluster.objects.filter(pk=host.cluster_id).update(founded=True)
    elif host.state == HostState.PROVISIONED:
        if machine.founder and not machine.joined:
            Cluster.objects.filter(pk=host.cluster_id).update(founded=True)
        machine.joined, machine.config_drive = True, {}
        if host.role == CONTROL_PLANE and not host.protected:
            host.protected, host.generation, machine.protected_by_cluster = True, host.generation + 1, True
    machine.save()
