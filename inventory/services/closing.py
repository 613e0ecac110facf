"""The one way that an operation ends, and what that does to its host."""

from django.utils import timezone

from inventory import events, prepared
from inventory.access import Actor
from inventory.actions import ACTIONS
from inventory.locks import Channel, notify
from inventory.models import Cluster, Host, HostState, Operation, OperationState, Step, StepState
from inventory.services import ownership
from inventory.services.deployments import store_deployment
from inventory.services.hosts import save_host
from inventory.services.membership import settle_machine

# The error of an operation that a failover cut short.
INTERRUPTED = "interrupted"


def close(
    actor: Actor, operation: Operation, host: Host | None, state: OperationState, code: str = "", detail: str = ""
) -> None:
    """The caller holds both locks."""
    steps = operation.timeline
    erased = any(intent.get("erases") for step in steps for intent in step.intents.values())
    deployment = operation.secret_params.get("deployment", {}) if erased else {}
    succeeded = state == OperationState.SUCCEEDED
    # Ironic has deployed the image, and only the restart by hand was not confirmed.
    deployed = succeeded or (
        erased and any((step.name, step.state) == ("deploy", StepState.SUCCEEDED) for step in steps)
    )
    if erased and not succeeded and deployed:
        detail += " The image is written, and runs once someone restarts the machine."
    elif erased and not succeeded:
        detail += " Disks may have been written, so the host is failed until it is cleaned or provisioned."

    cut_short(steps, StepState(state))
    operation.state, operation.finished_at = state, timezone.now()
    operation.note = operation.note if succeeded else ""
    operation.error_code, operation.error_detail = code, detail
    if succeeded:
        operation.secret_params = {}
    prepared.update(operation)

    if host:
        host.operation = None
        if erased:
            store_deployment(host, deployment)
            host.image_name = deployment.get("image") if deployed else None
        _settle(host, operation, erased, deployed)
        settle_machine(host, operation)
        save_host(actor, host)
    if operation.cluster_id and Cluster.objects.filter(operation=operation).update(operation=None):
        events.record(actor, "updated", Cluster.objects.get(pk=operation.cluster_id))
    events.record(actor, state, operation)
    notify(Channel.OPERATIONS)


def cut_short(steps: list[Step], state: StepState) -> None:
    """The one that runs takes `state`, and those that have not begun are skipped."""
    for step in steps:
        if step.state == StepState.RUNNING:
            step.state, step.finished_at = state, timezone.now()
        elif step.state == StepState.PENDING:
            step.state = StepState.SKIPPED
        else:
            continue
        prepared.update(step)


def _settle(host: Host, operation: Operation, erased: bool, deployed: bool) -> None:
    succeeded = operation.state == OperationState.SUCCEEDED
    if deployed:
        host.state = ACTIONS[operation.kind].ends_in or host.state
        if ACTIONS[operation.kind].ends_in == HostState.AVAILABLE:
            host.uncleaned = not operation.params.get("erase", True)
    elif erased:
        host.state = HostState.FAILED

    # After a failover, the host's error must go on saying that its own operation was cut short.
    if not operation.params.get("dry_run") and (operation.kind, host.error_code) != ("rehome", INTERRUPTED):
        if operation.state == OperationState.FAILED or (erased and not succeeded):
            host.error_code, host.error_detail = operation.error_code, operation.error_detail
        elif succeeded and host.state != HostState.FAILED:
            host.error_code = host.error_detail = ""

    if operation.new_epoch and not succeeded and not operation.committed:
        if operation.target:
            ownership.bury(host, operation.target, operation.new_epoch, abandoned=True)
        if not host.ironic or (not operation.target and host.state != HostState.DISCOVERED):
            ownership.release(host)
