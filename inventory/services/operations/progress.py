"""What a running workflow records: its steps, the calls that it is about to send, and its end."""

from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from inventory import events
from inventory.base.errors import OperationFailed, OperationOver
from inventory.base.joined_rows import JoinedRows
from inventory.base.locks import Channel, notify
from inventory.base.prepared import look_up
from inventory.base.row_writes import update_rows
from inventory.base.sql import run_sql
from inventory.models import OPEN_STATES, Host, Operation, OperationState, Step, StepState
from inventory.nodes.node_fields import Node
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS, erases_disks
from inventory.policy.clusters.protection import protection_refuses
from inventory.policy.moves.deferral import RECOVERIES
from inventory.policy.refusals import duplicate_refusal
from inventory.policy.steps import STEPS
from inventory.services.hosts.host_records import save_host
from inventory.services.hosts.snapshots import store_snapshot
from inventory.services.operations.finish import close, cut_short, expiry_detail
from inventory.services.operations.operation_queries import locked_operation, step_of

# How long an operation waits for a person.
CONFIRMATION_TIMEOUT = timedelta(days=1)

# What `require_current` looks at.
_STANDING = JoinedRows(
    "standing",
    """
    FROM inventory_step AS step
    JOIN inventory_operation AS operation ON operation.id = step.operation_id
    LEFT JOIN inventory_host AS host ON host.id = operation.host_id
    WHERE step.id = $1
    """,
    only={
        "step": ("undo", "finished_at"),
        "operation": ("state", "ending", "error_detail", "epoch"),
        "host": ("epoch", "name"),
    },
    step=Step,
    operation=Operation,
    host=Host,
)
# What changes as a step begins, goes on and ends.
_PROGRESS = ("state", "attempts", "detail", "error", "started_at", "deadline", "finished_at")
# One statement, under the operation's lock as every write to a step is.
_CHANGE_INTENTS = """
    UPDATE inventory_step SET intents = {}
    WHERE name = %(name)s AND operation_id = (SELECT id FROM inventory_operation WHERE id = %(id)s FOR NO KEY UPDATE)
"""
_COUNT_FAILURE = """
    UPDATE inventory_step SET failures = failures + 1
    WHERE name = %(name)s AND operation_id = (SELECT id FROM inventory_operation WHERE id = %(id)s FOR NO KEY UPDATE)
    RETURNING failures
"""


def require_current(operation: Operation, host: Host | None, step: Step) -> None:
    """Raise OperationOver if the step may no longer act. A step passes this check before it writes to an Ironic."""
    if not operation.is_open or (operation.ending and not step.undo) or step.finished_at:
        raise OperationOver(operation.error_detail or "The operation has ended.")
    if host and host.epoch != operation.epoch:
        raise OperationOver(f"{host} has moved to another Ironic.")


def require_still_current(step: Step) -> None:
    """Apply `require_current` to a fresh reading of only the fields that it needs."""
    (rows,) = look_up(step.pk, _STANDING.lookup)
    if not rows:
        raise Step.DoesNotExist
    fresh: dict[str, Any] = {
        alias: next(iter(found.values()), None) for alias, found in _STANDING.instances(rows).items()
    }
    require_current(fresh["operation"], fresh["host"], fresh["step"])


def _locked_step(operation_id: str, name: str) -> tuple[Operation, Host | None, Step]:
    operation, host = locked_operation(operation_id)
    return operation, host, step_of(operation, name)


def _announce(operation: Operation, step: Step) -> None:
    update_rows([step], _PROGRESS)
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
    """Begin an attempt at the first of these steps that is unfinished. Return None if all are finished."""
    operation, host = locked_operation(operation_id)
    steps = [step_of(operation, name) for name in names]
    step = next((step for step in steps if not _is_done(step)), None)
    if step is None:
        return None
    require_current(operation, host, step)
    if operation.state == OperationState.RUNNING:
        # A step that goes on after a wait for a person is still in the attempt that asked.
        if not (operation.suspended_in and step.state == StepState.RUNNING):
            _begin(step)
        _resume(operation)
        _announce(operation, step)
    return operation, step.name


def _resume(operation: Operation) -> None:
    """Record that the workflow no longer waits, so that no further signal is due."""
    if operation.suspended_in:
        operation.suspended_in = ""
        operation.save(update_fields=["suspended_in"])


def count_failure(operation_id: str, name: str) -> int:
    """Count a failed attempt, and return how many the step has had. One plain statement, so a bug cannot stop it."""
    if not (rows := run_sql(_COUNT_FAILURE, {"id": operation_id, "name": name})):
        raise Step.DoesNotExist
    return rows[0][0]


@transaction.atomic
def describe_step(operation_id: str, name: str, *, detail: str | None = None, error: str | None = None) -> None:
    operation, _, step = _locked_step(operation_id, name)
    described = (step.detail if detail is None else detail, step.error if error is None else error)
    if step.state == StepState.RUNNING and described != (step.detail, step.error):
        step.detail, step.error = described
        if _notes_its_wait(operation):
            operation.note = step.error or step.detail
            operation.save(update_fields=["note"])
        _announce(operation, step)


def _notes_its_wait(operation: Operation) -> bool:
    """Return whether the operation's note shows what its step waits for, as a running failover's or recovery's does."""
    return operation.kind in RECOVERIES and operation.state == OperationState.RUNNING and not operation.ending


@transaction.atomic
def commit_intent(
    operation_id: str, name: str, call: str, marker: Any, *, erases: bool, abort_in: Collection[str] = ()
) -> dict[str, Any] | None:
    """Record a call before it is sent, and return the step's intents.

    None means it was recorded before: do not send it.
    """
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
    if erases and (host is None or protection_refuses(host, operation.plan) or not erases_disks(operation)):
        raise OperationFailed(f"{operation.subject_name} is protected, so nothing was erased.", code="protected")
    step.intents[call] = {
        "marker": marker,
        "erases": erases,
        "abort_in": list(abort_in),
        "at": timezone.now().timestamp(),
        "accepted": False,
    }
    update_rows([step], ("intents",))
    return step.intents


def settle_intent(operation_id: str, name: str, call: str, *, accepted: bool) -> None:
    """Record what is certain: Ironic took the call, or it did not, and then the call may be sent again."""
    settled = (
        "jsonb_set(intents, ARRAY[%(call)s::text, 'accepted'], 'true')" if accepted else "intents - %(call)s::text"
    )
    run_sql(_CHANGE_INTENTS.format(settled), {"id": operation_id, "name": name, "call": call})


@transaction.atomic
def note_broken_call(operation_id: str, name: str, call: str) -> None:
    """Record that Ironic ended the call with an error of its own, so the marker alone tells whether it acted."""
    _, _, step = _locked_step(operation_id, name)
    step.intents[call]["broke"] = True
    step.save(force_update=True)


@transaction.atomic
def update_host(operation_id: str, name: str, change: Callable[[Host], object]) -> None:
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if host:
        change(host)
        save_host(SYSTEM, host)


@transaction.atomic
def update_snapshot(operation_id: str, name: str, parts: dict[str, Any]) -> None:
    """Store the node with what hangs on it. The host gets an event only if its own record changes."""
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if host and _store_snapshot(host, parts):
        save_host(SYSTEM, host)
    elif host:
        # The observer then discards a listing that began before this reading.
        host.version += 1
        update_rows([host], ("version",))


def _store_snapshot(host: Host, parts: dict[str, Any]) -> bool:
    """Store the snapshot, and return whether that has changed the host, which the caller then saves."""
    before = (host.node_has_password, host.missing_secrets)
    store_snapshot(host, parts)
    return before != (host.node_has_password, host.missing_secrets)


@transaction.atomic
def while_current(operation_id: str, name: str, write: Callable[[], object]) -> None:
    """Make a write that must not happen once the operation has ended."""
    require_current(*_locked_step(operation_id, name))
    write()


@transaction.atomic
def pass_point_of_no_return(operation_id: str, name: str, change: Callable[[Host], object]) -> None:
    """Change the host's owner in one commit. Either a cancellation came before it, or none is accepted after."""
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if host and not operation.committed:
        change(host)
        operation.committed, operation.epoch = True, host.epoch
        operation.save(force_update=True)
        save_host(SYSTEM, host, "owner_changed")


@transaction.atomic
def wait_for_person(operation_id: str, name: str, note: str, error: str = "") -> None:
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    operation.state, operation.note = OperationState.WAITING, note
    operation.save(force_update=True)
    step.deadline, step.error, step.confirmed_by = timezone.now() + CONFIRMATION_TIMEOUT, error, ""
    step.save(force_update=True)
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
    """Record that a step succeeded.

    The last step ends the operation, even if a cancellation came while it was finishing: the work is done. The same
    commit begins the step `then`, if that may begin, and the operation is then returned as it now stands.
    """
    operation, host, step = _locked_step(operation_id, name)
    if step.state != StepState.RUNNING or not operation.is_open:
        return None
    step.state, step.finished_at, step.detail = StepState.SUCCEEDED, timezone.now(), detail
    if operation.note and _notes_its_wait(operation):
        operation.note = ""
        operation.save(update_fields=["note"])
    is_ours = host and host.managed and host.epoch == operation.epoch
    secrets_changed = bool(host and node and is_ours and _store_snapshot(host, {"node": node}))
    news = {field: value for field, value in observed.items() if host and getattr(host, field) != value}
    for field, value in news.items():
        setattr(host, field, value)
    if all(each.undo or each.state == StepState.SUCCEEDED for each in operation.timeline):
        operation.note = note
        update_rows([step], _PROGRESS)
        close(SYSTEM, operation, host, OperationState.SUCCEEDED)
        return None
    if host and (news or secrets_changed):
        save_host(SYSTEM, host)
    following = [step_of(operation, then)] if then else []
    begun = [each for each in following if _begin_if_current(operation, host, each)]
    update_rows([step, *begun], _PROGRESS)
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
    operation.save(force_update=True)
    step.state, step.finished_at, step.error = StepState.FAILED, timezone.now(), detail
    _announce(operation, step)


def add_to_error(operation_id: str, sentence: str) -> None:
    """Add to an open operation's error what its rollback has found, once."""
    operation = Operation.objects.filter(pk=operation_id, state__in=OPEN_STATES)
    longer = Concat("error_detail", Value(f" {sentence}", TextField()))
    operation.exclude(error_detail__contains=sentence).update(error_detail=longer)


@transaction.atomic
def begin_rollback(operation_id: str, ending: str, code: str, detail: str) -> list[str]:
    """Name the steps that undo; or, past the point of no return, those that are left. A recorded ending stands."""
    operation, _ = locked_operation(operation_id)
    if not operation.is_open:
        return []
    _resume(operation)
    steps = operation.timeline
    forward = [step for step in steps if not step.undo]
    if operation.committed and not operation.ending:
        return [step.name for step in forward if step.state != StepState.SUCCEEDED]
    if not operation.ending:
        operation.ending, operation.error_code, operation.error_detail = ending, code, detail
    if steps == forward and operation.state == OperationState.WAITING:
        operation.state, operation.note = OperationState.RUNNING, ""
    operation.save(force_update=True)
    cut_short(forward, StepState(operation.ending))
    attempted = [] if operation.committed else [step for step in forward if step.attempts]
    names = [name for name in ACTIONS[operation.kind].undo_steps if any(_undoes(name, step) for step in attempted)]
    for position, name in enumerate(names, start=len(forward)):
        defaults = {"position": position, "title": STEPS[name].title, "undo": True}
        Step.objects.get_or_create(operation=operation, name=name, defaults=defaults)
    operation.loaded_steps = None
    events.record(SYSTEM, "updated", operation)
    return names


def _undoes(name: str, step: Step) -> bool:
    return STEPS[name].follows(STEPS[step.name]) or (STEPS[name].stops_work and bool(step.intents))


@transaction.atomic
def skip_rollback(operation_id: str, ending: str, code: str, detail: str, cause: str) -> None:
    """Record the ending of an operation whose undo steps cannot be planned. A recorded ending stands."""
    operation = Operation.objects.filter(pk=operation_id, state__in=OPEN_STATES)
    operation.filter(ending="").update(ending=ending, error_code=code, error_detail=detail)
    operation.update(error_detail=Concat("error_detail", Value(f" Nothing was undone. {cause}", TextField())))


@transaction.atomic
def end_operation(operation_id: str, code: str = "", detail: str = "") -> Operation:
    """Close an operation that did not succeed, with its recorded ending if it has one."""
    operation, host = locked_operation(operation_id)
    if operation.is_open:
        state = OperationState(operation.ending or OperationState.FAILED)
        close(SYSTEM, operation, host, state, operation.error_code or code, operation.error_detail or detail)
    return operation
