"""Prepares the nodes and Secrets of a BMC's account for a new password, and gives it to the nodes."""

from contextlib import closing

from inventory.base.errors import OperationFailed
from inventory.models import Host, OperationState
from inventory.nodes.node_fields import CHANGING_PASSWORD
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.bmc_fencing import open_bmc_failovers
from inventory.services.hosts.bmc_credentials import hosts_of_account
from inventory.services.hosts.host_records import all_hosts
from workflows.ironic.client import IronicClient
from workflows.ironic.node_settings import push_settings, require_ours
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.metal3.secret_updates import check_writable
from workflows.steps.step_run import Pending, StepRun


def account_hosts(run: StepRun) -> list[Host]:
    """Return the hosts of the account as they are now, with the operation's own first."""
    return hosts_of_account(all_hosts().filter(pk=run.host.pk).first() or run.host)


def is_at_other_work(host: Host) -> bool:
    """Return whether an operation that is not about its password is using the host's node."""
    other = host.operation
    return bool(other and other.state != OperationState.QUEUED and not ACTIONS[other.kind].sets_bmc_password)


def _has_node(host: Host) -> bool:
    return bool(host.managed and host.ironic and host.node_uuid and not host.agent_only)


def is_being_fenced(host: Host) -> bool:
    """Return whether a failover is taking BMC access away from the host's Ironic, which must get no credentials."""
    return bool(host.ironic_id) and open_bmc_failovers().filter(ironic=host.ironic_id).exists()


def _client_for(run: StepRun, host: Host) -> IronicClient:
    def require_unchanged() -> None:
        run.require_current()
        if not Host.objects.filter(pk=host.pk, epoch=host.epoch, generation=host.generation).exists():
            raise Pending()

    assert host.ironic
    return IronicClient(host.ironic, before_write=require_unchanged)


def hold_nodes(run: StepRun, hosts: list[Host]) -> None:
    """Put the nodes in maintenance, so that no power sync with the old password can lock the account."""
    for host in filter(_has_node, hosts):
        client = _client_for(run, host)
        if node := client.find_node(str(host.node_uuid)):
            require_ours(node, host, host.epoch)
            if not node["maintenance"]:
                client.set_maintenance(node, CHANGING_PASSWORD)


def push_to_nodes(run: StepRun, hosts: list[Host]) -> int:
    """Give each node its host's credentials, which also ends that maintenance, and return how many there are."""
    count = 0
    for host in filter(_has_node, hosts):
        client = _client_for(run, host)
        if not (is_at_other_work(host) or is_being_fenced(host)) and (node := client.find_node(str(host.node_uuid))):
            node = push_settings(client, host, node)
            if host == run.host:
                run.saw(node)
            count += 1
    return count


def require_writable_secrets(hosts: list[Host]) -> None:
    for link in (host.resource for host in hosts if host.resource and host.resource.secret_name):
        management = link.management_cluster
        try:
            with closing(Kube(None if management.in_cluster else management.kubeconfig)) as kube:
                check_writable(kube, link, hosts)
        except KubernetesError as error:
            raise OperationFailed(
                f"The password could not be written for {link}, so nothing was changed. {error} Ironyard needs the "
                "rights to patch and create Secrets there.",
                code="preflight_failed",
            ) from None
