"""What a running workflow records: its steps, the calls that it is about to send, and its end."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory import events, prepared
from inventory.access import SYSTEM
from inventory.actions import ACTIONS, duplicate_refusal
from inventory.errors import OperationFailed, OperationOver
from inventory.locks import Channel, notify
from inventory.models import Host, Operation, OperationState, Step, StepState
from inventory.nodes import Node
from inventory.services.admission import expiry_detail
from inventory.services.closing import close, cut_short
from inventory.services.hosts import save_host
from inventory.services.operation_rows import locked_operation, step_of
from inventory.services.snapshots import store_snapshot
from inventory.steps import STEPS

# How long an operation waits for a person.
PATIENCE = timedelta(days=1)

_NEEDED = (
    *("undo", "finished_at", "operation__host__epoch", "operation__host__name"),
    *(f"operation__{field}" for field in ("state", "ending", "error_detail", "epoch")),
)
_current = prepared.Prepared(lambda pk: Step.objects.select_related("operation__host").only(*_NEEDED).filter(pk=pk))
# One statement, under the operation's lock as every write to a step is.
_CHANGE_INTENTS = """
    UPDATE inventory_step SET intents = {}
    WHERE name = $2 AND operation_id = (SELECT id FROM inventory_operation WHERE id = $1 FOR NO KEY UPDATE)
"""


def require_current(operation: Operation, host: Host | None, step: Step) -> None:
    """Every write to an Ironic comes after this check."""
    if not operation.is_open or (operation.ending and not step.undo) or step.finished_at:
        raise OperationOver(operation.error_detail or "The operation has ended.")
    if host and host.epoch != operation.epoch:
        raise OperationOver(f"{host} has a new owner.")


def require_still_current(step: Step) -> None:
    """The same, by a fresh reading of only what it needs."""
    fresh = _current.first(step.pk)
    if fresh is None:
        raise Step.DoesNotExist
    require_current(fresh.operation, fresh.operation.host, fresh)


def _locked_step(operation_id: str, name: str) -> tuple[Operation, Host | None, Step]:
    operation, host = locked_operation(operation_id)
    return operation, host, step_of(operation, name)


def _announce(operation: Operation, step: Step) -> None:
    prepared.update(step)
    events.record(SYSTEM, "updated", operation)


def _is_done(step: Step) -> bool:
    return step.state == StepState.SUCCEEDED or bool(step.undo and step.finished_at)


def _begin(step: Step) -> None:
    if step.state == StepState.PENDING:
        step.state, step.started_at = StepState.RUNNING, timezone.now()
        step.deadline = step.started_at + timedelta(seconds=STEPS[step.name].deadline_seconds)
    step.attempts += 1


@transaction.atomic
def begin_attempt(operation_id: str, *names: str) -> tuple[Operation, str] | None:
    """At the first of these steps that no earlier attempt has finished. None if there is none."""
    operation, host = locked_operation(operation_id)
    steps = [step_of(operation, name) for name in names]
    step = next((step for step in steps if not _is_done(step)), None)
    if step is None:
        return None
    require_current(operation, host, step)
    if operation.state == OperationState.RUNNING:
        _begin(step)
        _announce(operation, step)
    return operation, step.name


@transaction.atomic
def describe_step(operation_id: str, name: str, *, detail: str | None = None, error: str | None = None) -> None:
    operation, _, step = _locked_step(operation_id, name)
    described = (step.detail if detail is None else detail, step.error if error is None else error)
    if step.state == StepState.RUNNING and described != (step.detail, step.error):
        step.detail, step.error = described
        _announce(operation, step)


@transaction.atomic
def commit_intent(operation_id: str, name: str, call: str, marker: Any, *, erases: bool) -> dict[str, Any] | None:
    """Record a call before it is sent, and give the step's intents. None if it was recorded before: do not send it."""
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if call in step.intents:
        return None
    if host and ACTIONS[operation.kind].changes_power and not any(each.intents for each in operation.timeline):
        # The workers may have been down for days since the first step.
        if operation.expires_at <= timezone.now():
            raise OperationFailed(expiry_detail(operation), code="expired")
        if refused := duplicate_refusal(host):
            raise OperationFailed(refused.detail, code=refused.code)
    if erases and (host is None or host.protected or not ACTIONS[operation.kind].erases_disks):
        raise OperationFailed(f"{operation.subject_name} is protected, so nothing was erased.", code="protected")
    step.intents[call] = {"marker": marker, "erases": erases, "at": timezone.now().timestamp(), "accepted": False}
    prepared.update(step)
    return step.intents


def settle_intent(operation_id: str, name: str, call: str, *, accepted: bool) -> None:
    """Record what is certain: Ironic took the call, or it did not, and then the call may be sent again."""
    settled = "jsonb_set(intents, ARRAY[$3::text, 'accepted'], 'true')" if accepted else "intents - $3::text"
    prepared.run(_CHANGE_INTENTS.format(settled), [operation_id, name, call])


@transaction.atomic
def note_broken_call(operation_id: str, name: str, call: str) -> None:
    """Ironic ended the call with an error of its own, so the marker alone tells whether it acted."""
    _, _, step = _locked_step(operation_id, name)
    step.intents[call]["broke"] = True
    prepared.update(step)


@transaction.atomic
def update_host(operation_id: str, name: str, change: Callable[[Host], object]) -> None:
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if host:
        change(host)
        save_host(SYSTEM, host)


@transaction.atomic
def pass_point_of_no_return(operation_id: str, name: str, change: Callable[[Host], object]) -> None:
    """One commit changes who owns the host. Either a cancellation came before it, or none is accepted after."""
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if host and not operation.committed:
        change(host)
        operation.committed, operation.epoch = True, host.epoch
        prepared.update(operation)
        save_host(SYSTEM, host, "owner_changed")


@transaction.atomic
def wait_for_person(operation_id: str, name: str, note: str, error: str = "") -> None:
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    operation.state, operation.note = OperationState.WAITING, note
    prepared.update(operation)
    step.deadline, step.error = timezone.now() + PATIENCE, error
    prepared.update(step)
    events.record(SYSTEM, "waiting", operation)
    notify(Channel.OPERATIONS)


@transaction.atomic
def finish_step(
    operation_id: str,
    name: str,
    detail: str,
    observed: dict[str, Any],
    node: Node | None = None,
    note: str = "",
    then: str | None = None,
) -> Operation | None:
    """The last step ends the operation, even if a cancellation came while it was finishing: the work is done.

    The same commit begins the step `then`, if that may begin. It then gives the operation as it now stands.
    """
    operation, host, step = _locked_step(operation_id, name)
    if step.state != StepState.RUNNING or not operation.is_open:
        return None
    step.state, step.finished_at, step.detail = StepState.SUCCEEDED, timezone.now(), detail
    prepared.update(step)
    had_password = host and host.node_has_password
    if host and node and host.managed and host.epoch == operation.epoch:
        store_snapshot(host, {"node": node})
    news = {field: value for field, value in observed.items() if host and getattr(host, field) != value}
    for field, value in news.items():
        setattr(host, field, value)
    if all(each.undo or each.state == StepState.SUCCEEDED for each in operation.timeline):
        operation.note = note
        close(SYSTEM, operation, host, OperationState.SUCCEEDED)
        return None
    if host and (news or host.node_has_password != had_password):
        save_host(SYSTEM, host)
    begun = then is not None and _begin_if_current(operation, host, step_of(operation, then))
    events.record(SYSTEM, "updated", operation)
    return operation if begun else None


def _begin_if_current(operation: Operation, host: Host | None, step: Step) -> bool:
    try:
        require_current(operation, host, step)
    except OperationOver:
        return False
    if operation.state != OperationState.RUNNING:
        return False
    _begin(step)
    prepared.update(step)
    return True


@transaction.atomic
def fail_step(operation_id: str, name: str, code: str, detail: str) -> None:
    operation, _, step = _locked_step(operation_id, name)
    if not operation.is_open or step.finished_at:
        return
    if not operation.ending:
        operation.ending, operation.error_code, operation.error_detail = OperationState.FAILED, code, detail
    elif step.undo:
        operation.error_detail += f" The undo step failed too: {detail}"
    prepared.update(operation)
    step.state, step.finished_at, step.error = StepState.FAILED, timezone.now(), detail
    _announce(operation, step)


@transaction.atomic
def begin_wind_down(operation_id: str, ending: str, code: str, detail: str) -> list[str]:
    """Name the steps that undo; or, past the point of no return, those that are left. A recorded ending stands."""
    operation, _ = locked_operation(operation_id)
    if not operation.is_open:
        return []
    steps = operation.timeline
    forward = [step for step in steps if not step.undo]
    if operation.committed and not operation.ending:
        return [step.name for step in forward if step.state != StepState.SUCCEEDED]
    if not operation.ending:
        operation.ending, operation.error_code, operation.error_detail = ending, code, detail
    if steps == forward and operation.state == OperationState.WAITING:
        operation.state, operation.note = OperationState.RUNNING, ""
    prepared.update(operation)
    cut_short(forward, StepState(operation.ending))
    attempted = set() if operation.committed else {step.name for step in forward if step.attempts}
    names = [name for name in ACTIONS[operation.kind].undo_steps if attempted & set(STEPS[name].undoes)]
    for position, name in enumerate(names, start=len(forward)):
        defaults = {"position": position, "title": STEPS[name].title, "undo": True}
        Step.objects.get_or_create(operation=operation, name=name, defaults=defaults)
    operation.loaded_steps = None
    events.record(SYSTEM, "updated", operation)
    return names


@transaction.atomic
def end_operation(operation_id: str, code: str = "", detail: str = "") -> Operation:
    """Close an operation that did not succeed, with its recorded ending if it has one."""
    operation, host = locked_operation(operation_id)
    if operation.is_open:
        state = OperationState(operation.ending or OperationState.FAILED)
        close(SYSTEM, operation, host, state, operation.error_code or code, operation.error_detail or detail)
    return operation
