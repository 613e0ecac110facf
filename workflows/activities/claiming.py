"""Enrolling a machine that its Ironic has discovered: the node is there already, and may have no BMC."""

from datetime import timedelta
from uuid import UUID

from inventory.errors import OperationFailed
from inventory.models import Host
from inventory.nodes import STAMP, Node, awaits_enrollment, is_stamped, settings_of, stamp_of, was_auto_discovered
from inventory.services import ownership, progress
from inventory.services.hardware import store_inventory
from workflows.activities.step_run import Pending, StepRun
from workflows.ironic.node_settings import ensure_boot_port, stamp

# An agent beats about every two and a half minutes by default, and at once when it starts.
FIRST_HEARTBEAT_PATIENCE = timedelta(seconds=30)


def claim_discovered_node(run: StepRun) -> str:
    host, node = run.host, run.node()
    run.require_settled(node)
    if not stamp_of(node):
        _take_over(run, node)
    node = run.push_settings(node)
    ensure_boot_port(run.client, host, node)
    return f"Claimed node {node['uuid']} in {run.ironic}, which now has the {node['driver']} driver."


def _take_over(run: StepRun, node: Node) -> None:
    """The host is ours before its node is written to."""
    if not awaits_enrollment(node):
        raise OperationFailed(
            f"Someone else has enrolled the node in {run.ironic}: it is in {node['provision_state']}. "
            "Nothing was changed. Adopt it as it is, once it is listed so.",
            code="drift",
        )
    report = None if run.host.hardware else run.client.inventory(node)

    def manage(host: Host) -> None:
        host.managed, host.settings_edition = True, host.settings_edition + 1
        if report:
            store_inventory(host, report, node["properties"])

    progress.update_host(run.id, run.name, manage)
    # A node that has no BMC yet is marked as having no scheme, so that it is given the host's driver.
    has_its_bmc = settings_of(node)["bmc_address"] == run.host.bmc_address
    marked = stamp(run.host, run.ironic, run.host.epoch, []) | ({} if has_its_bmc else {"scheme": None})
    run.patch(node, {f"extra/{STAMP}": marked})
    raise Pending(seconds=0)


def give_way_to_discovered_node(run: StepRun) -> None:
    """The machine may have been discovered just before it was enrolled. Then that node is claimed, and ours goes."""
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
    """Without it Ironic would fail only after the point where a host counts as erased."""
    verdict = run.client.get(f"/v1/nodes/{node['uuid']}/validate").get("power") or {}
    if verdict.get("result"):
        return
    if run.step.started_at and run.looked_at - run.step.started_at < FIRST_HEARTBEAT_PATIENCE:
        raise Pending("Waiting for the agent to call.", seconds=1)
    raise OperationFailed(
        f"{run.host} has no BMC credentials, so its agent must be running, and {run.ironic} said: "
        f'"{verdict.get("reason")}" Set the credentials, then retry.',
        code="agent_gone",
    )
