"""What the end of a host's operation means for its place in a cluster."""

from inventory.models import Cluster, Host, HostState, Machine, Operation
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.placement import CONTROL_PLANE


def settle_machine(host: Host, operation: Operation, erased: bool) -> None:
    """Update the host's membership after an operation. The caller locks the host, settles its state, and saves it."""
    action = ACTIONS[operation.kind]
    if not host.cluster_id or not (action.erases(operation.plan) or action.adopts):
        return
    machine = Machine.objects.get(host=host)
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
