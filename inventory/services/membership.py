"""What the end of a host's operation means for its place in a cluster."""

from inventory.actions import ACTIONS
from inventory.models import Cluster, Host, HostState, Machine, Operation
from inventory.placement import CONTROL_PLANE


def settle_machine(host: Host, operation: Operation) -> None:
    """The caller holds the host's lock, has settled its state, and saves it."""
    if not host.cluster_id or not (ACTIONS[operation.kind].erases_disks or operation.kind == "adopt"):
        return
    machine = Machine.objects.get(host=host)
    if host.state == HostState.AVAILABLE:
        machine.founder, machine.joined = machine.founder and not machine.joined, False
    elif host.state == HostState.FAILED and machine.founder and operation.error_code != "deploy_failed":
        # Only Ironic's own word shows that the founder never ran.
        Cluster.objects.filter(pk=host.cluster_id).update(founded=True)
    elif host.state == HostState.PROVISIONED:
        if machine.founder and not machine.joined:
            Cluster.objects.filter(pk=host.cluster_id).update(founded=True)
        machine.joined, machine.config_drive = True, {}
        if host.role == CONTROL_PLANE and not host.protected:
            host.protected, host.settings_edition, machine.protected_by_cluster = True, host.settings_edition + 1, True
    machine.save()
