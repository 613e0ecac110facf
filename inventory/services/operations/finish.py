"""The one way that an operation ends, and what that does to its host."""

import logging
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F
from django.utils import timezone

from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Cluster, Host, HostState, Operation, OperationState, Step, StepState
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.moves.deferral import deferred_request
from inventory.services.clusters.cancelled_scales import roll_back_scale
from inventory.services.clusters.membership import settle_machine
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import store_deployment
from inventory.services.hosts.erasures import abandon_erasure
from inventory.services.hosts.host_records import BMC_FAILED, save_host
from inventory.services.hosts.logs import request_after_failure
from inventory.services.hosts.rescues import settle_boot
from inventory.services.networks.address_use import settle_addresses
from inventory.services.networks.addresses import may_run_a_system

# The error of an operation that a failover cut short.
INTERRUPTED = "interrupted"
INTERNAL_ERROR = "internal_error"

logger = logging.getLogger(__name__)


def describe_bug(error: Exception) -> str:
    """Name only the error's type, since its text may hold a secret."""
    return f"Ironyard broke ({type(error).__name__}); see its log."


def close(
    actor: Actor, operation: Operation, host: Host | None, state: OperationState, code: str = "", detail: str = ""
) -> None:
    """End the operation and free its host, even if recording the outcome meets a bug. The caller holds both locks."""
    erased = any(intent.get("erases") for step in operation.timeline for intent in step.intents.values())
    if host and host.state == HostState.RETIRED and state != OperationState.SUCCEEDED:
        # Only the removal of its node was left, which the observer does.
        erased = False
    try:
        with transaction.atomic():
            _close(actor, operation, host, state, code, detail, erased)
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("The outcome of operation %s could not be recorded", operation.pk)
        detail = f"{detail} Its outcome ({state}) could not be recorded. {describe_bug(error)}".strip()
        _close_as_broken(actor, operation, host, detail, erased)
    notify(Channel.OPERATIONS)


def _close(
    actor: Actor, operation: Operation, host: Host | None, state: OperationState, code: str, detail: str, erased: bool
) -> None:
    steps = operation.timeline
    deployment = operation.secret_params.get("deployment", {}) if erased else {}
    succeeded = state == OperationState.SUCCEEDED
    # Ironic has deployed the image, and only the restart by hand was not confirmed.
    deployed = succeeded or (
        erased and any((step.name, step.state) == ("deploy", StepState.SUCCEEDED) for step in steps)
    )
    if erased and not succeeded and deployed:
        detail += " The image is written, and runs once someone restarts the machine."
    elif erased and code == "restored":
        detail += " The work may have ended since, and the machine may be running. See the restore's report."
    elif erased and not succeeded:
        detail += " Disks may have been written, so the host is failed until it is cleaned or provisioned."
        if host and host.node_state == "active" and ACTIONS[operation.kind].deploys:
            detail += " Its node is active, so the machine may be running. Adopt the host to keep that system."

    cut_short(steps, StepState(state))
    operation.state, operation.finished_at = state, timezone.now()
    operation.note = operation.note if succeeded else ""
    operation.error_code, operation.error_detail = code, detail
    if succeeded:
        operation.secret_params = {}
    operation.save(force_update=True)
    if not succeeded and ACTIONS[operation.kind].cleans:
        abandon_erasure(operation)

    if host and operation.deferred_by_id:
        # It sent nothing, so the host keeps its open move, or the error that the move left.
        if host.operation_id == operation.pk:
            host.operation = None
            save_host(actor, host)
    elif host:
        host.operation = deferred_request(host) if operation.kind in RECOVERY_MOVES else None
        if erased:
            store_deployment(host, deployment)
            host.image_name = deployment.get("image") if deployed else None
        had_a_system = may_run_a_system(host)
        _settle(host, operation, erased, deployed)
        if not ACTIONS[operation.kind].moves:
            settle_addresses(host, deployment, had_a_system=had_a_system, deployed=deployed)
        settle_boot(host, operation, erased=erased, interrupted=code == INTERRUPTED)
        settle_machine(host, operation, erased)
        if state == OperationState.FAILED:
            request_after_failure(host, operation)
        save_host(actor, host)
    if operation.cluster_id and Cluster.objects.filter(operation=operation).update(operation=None):
        events.record(actor, "updated", Cluster.objects.get(pk=operation.cluster_id))
    if ACTIONS[operation.kind].resizes and state == OperationState.CANCELLED:
        transaction.on_commit(lambda: roll_back_scale(operation.pk), robust=True)
    events.record(actor, state, operation)


def _close_as_broken(actor: Actor, operation: Operation, host: Host | None, detail: str, erased: bool) -> None:
    """Fail the operation with plain updates, then apply each of the usual consequences that still works."""
    if erased:
        detail += " Disks may have been written, so the host is failed. Check the machine before you ask again."
    now, error = timezone.now(), {"error_code": INTERNAL_ERROR, "error_detail": detail}
    operation.steps.filter(state=StepState.RUNNING).update(state=StepState.FAILED, finished_at=now)
    operation.steps.filter(state=StepState.PENDING).update(state=StepState.SKIPPED)
    Operation.objects.filter(pk=operation.pk).update(state=OperationState.FAILED, finished_at=now, note="", **error)
    Cluster.objects.filter(operation=operation).update(operation=None)
    operation.refresh_from_db()
    operation.loaded_steps = None
    _if_it_works(lambda: abandon_erasure(operation))
    # A request that waits beside its host's open move has no hold on the host.
    if host and Host.objects.filter(pk=host.pk, operation=operation).exists():
        following = deferred_request(host) if operation.kind in RECOVERY_MOVES else None
        failed = {"state": HostState.FAILED, "image_name": None} if erased else {}
        Host.objects.filter(pk=host.pk).update(operation=following, version=F("version") + 1, **error, **failed)
        host.refresh_from_db()
        if erased:
            _if_it_works(lambda: store_deployment(host, operation.secret_params.get("deployment", {})))
        _if_it_works(lambda: _give_up_new_node(host, operation))
        _if_it_works(lambda: settle_machine(host, operation, erased))
        _if_it_works(lambda: save_host(actor, host))
    _if_it_works(lambda: events.record(actor, OperationState.FAILED, operation))


def _if_it_works(consequence: Callable[[], None]) -> None:
    try:
        with transaction.atomic():
            consequence()
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("A part of closing an operation was left out")


def cut_short(steps: list[Step], state: StepState) -> None:
    """Give the running step `state`, and skip those that have not begun."""
    for step in steps:
        if step.state == StepState.RUNNING:
            step.state, step.finished_at = state, timezone.now()
        elif step.state == StepState.PENDING:
            step.state = StepState.SKIPPED
        else:
            continue
        step.save(force_update=True)


def _uses_bmc(operation: Operation) -> bool:
    verifies = any(step.name in ("verify", "verify_copy") for step in operation.timeline)
    return verifies or ACTIONS[operation.kind].changes_power


def _settle(host: Host, operation: Operation, erased: bool, deployed: bool) -> None:
    succeeded = operation.state == OperationState.SUCCEEDED
    if deployed:
        host.state = ACTIONS[operation.kind].ends_in or host.state
        if ACTIONS[operation.kind].ends_in == HostState.AVAILABLE:
            host.uncleaned = not operation.params.get("erase", True)
            host.taken_instance_uuid = host.instance_uuid and host.taken_instance_uuid
            if host.node_state == "manageable":
                # The node is retired.
                host.state = HostState.ENROLLED
    elif erased:
        host.state = HostState.FAILED

    # After a failover, the host's error must go on saying that its own operation was cut short.
    # Nor does a move settle a call whose outcome is unknown, since it does nothing to the machine.
    action = ACTIONS[operation.kind]
    kept = (action.abandons_source and host.error_code == INTERRUPTED) or (
        action.moves and host.error_code == "outcome_unknown"
    )
    if not operation.params.get("dry_run") and not kept:
        if operation.state == OperationState.FAILED or (erased and not succeeded):
            host.error_code, host.error_detail = operation.error_code, operation.error_detail
        elif succeeded and host.state != HostState.FAILED and (host.error_code != BMC_FAILED or _uses_bmc(operation)):
            host.error_code = host.error_detail = ""
    if not succeeded:
        _give_up_new_node(host, operation)


def _give_up_new_node(host: Host, operation: Operation) -> None:
    if operation.new_epoch and not operation.committed:
        if operation.target:
            ownership.create_tombstone(host, operation.target, operation.new_epoch, abandoned=True)
        if not host.ironic or (not operation.target and host.state == HostState.NEW):
            ownership.release(host)


def expiry_detail(operation: Operation) -> str:
    cause = f"{operation.note} " if operation.note else ""
    if operation.confirmed_by:
        return f"It could not go on in time. {cause}Its node may be left in maintenance."
    return f"It could not start in time, and nothing was sent. {cause}Ask again if it is still wanted."
