"""Enrolls a machine that its Ironic has discovered. The node is there already, and may have no BMC."""

from datetime import timedelta
from uuid import UUID

from inventory.base.errors import OperationFailed
from inventory.models import Host
from inventory.nodes.node_fields import (
    STAMP,
    Node,
    awaits_enrollment,
    is_stamped,
    settings_of,
    stamp_of,
    was_auto_discovered,
)
from inventory.services.hosts import ownership
from inventory.services.hosts.hardware import store_inventory
from inventory.services.operations import progress
from workflows.ironic.node_settings import ensure_boot_port, stamp
from workflows.steps.default_group import keep_default_group
from workflows.steps.networking import take_network_interface
from workflows.steps.step_run import Pending, StepRun

# An agent beats about every two and a half minutes by default, and at once when it starts.
FIRST_HEARTBEAT_TIMEOUT = timedelta(seconds=30)


def claim_discovered_node(run: StepRun) -> str:
    host, node = run.host, run.node()
    run.require_settled(node)
    if not stamp_of(node):
        _take_over(run, node)
    keep_default_group(run, node)
    node = take_network_interface(run, run.push_settings(node))
    ensure_boot_port(run.client, host, node)
    return f"Claimed node {node['uuid']} in {run.ironic}, which now has the {node['driver']} driver."


def _take_over(run: StepRun, node: Node) -> None:
    """Make the host a managed one, and only then stamp its node."""
    if not awaits_enrollment(node):
        raise OperationFailed(
            f"Someone else has enrolled the node in {run.ironic}: it is in {node['provision_state']}. "
            "Nothing was changed. Adopt it as it is, once it is listed so.",
            code="drift",
        )
    report = None if run.host.hardware else run.client.inventory(node)

    def manage(host: Host) -> None:
        host.managed, host.generation = True, host.generation + 1
        if report:
            store_inventory(host, report, node["properties"])

    progress.update_host(run.id, run.name, manage)
    # A node that has no BMC yet is marked as having no scheme, so that it is given the host's driver.
    has_its_bmc = settings_of(node)["bmc_address"] == run.host.bmc_address
    marked = stamp(run.host, run.ironic, run.host.epoch, []) | ({} if has_its_bmc else {"scheme": None})
    run.patch(node, {f"extra/{STAMP}": marked})
    raise Pending(seconds=0)


def give_way_to_discovered_node(run: StepRun) -> None:
    """Replace our node with a discovered one, if the machine was discovered just before it was enrolled."""
    host = run.host
    ports = (
        run.client.list_all("ports", "uuid", "node_uuid", address=host.boot_mac, detail="true") if host.boot_mac else []
    )
    rival = run.client.find_node(ports[0]["node_uuid"]) if ports else None
    if not rival or not awaits_enrollment(rival) or Host.objects.filter(node_uuid=rival["uuid"]).exists():
        return
    run.require_settled(rival)
    if not was_auto_discovered(run.client.inventory(rival)):
        return
    if (ours := run.client.find_node(str(host.node_uuid))) and is_stamped(ours, host.pk, host.epoch):
        run.client.delete_node(ours)
    progress.update_host(
        run.id, run.name, lambda host: ownership.link_discovered_node(host, run.ironic, UUID(rival["uuid"]))
    )
    raise Pending(seconds=0)


def require_running_agent(run: StepRun, node: Node) -> None:
    """Fail unless the agent is running. Ironic itself would fail only after the host counts as erased."""
    verdict = run.client.validate(node, "power")
    if verdict.result:
        return
    if run.step.started_at and run.polled_at - run.step.started_at < FIRST_HEARTBEAT_TIMEOUT:
        raise Pending("Waiting for the agent to call.", seconds=1)
    raise OperationFailed(
        f"{run.host} has no BMC credentials, so its agent must be running, and {run.ironic} said: "
        f'"{verdict.reason}" Set the credentials, then retry.',
        code="agent_gone",
    )
