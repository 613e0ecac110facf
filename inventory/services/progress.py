"""What a running workflow records: its steps, the calls that it is about to send, and its end."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.access import SYSTEM
from inventory.actions import ACTIONS, duplicate_refusal
from inventory.errors import OperationFailed, OperationOver
from inventory.locks import Channel, notify
from inventory.models import Host, Operation, OperationState, Step, StepState
from inventory.nodes import Node
from inventory.services.admission import expiry_detail
from inventory.services.closing import close, locked_operation
from inventory.services.hosts import save_host
from inventory.services.snapshots import store_snapshot
from inventory.steps import STEPS

# How long an operation waits for a person.
PATIENCE = timedelta(days=1)


def require_current(operation: Operation, host: Host | None, step: Step) -> None:
    """Every write to an Ironic comes after this check."""
    if not operation.is_open or (operation.ending and not step.undo) or step.finished_at:
        raise OperationOver(operation.error_detail or "The operation has ended.")
    if host and host.epoch != operation.epoch:
        raise OperationOver(f"{host} has a new owner.")


def require_still_current(step: Step) -> None:
    """The same, by a fresh reading of only what it needs."""
    needed = ("undo", "finished_at", *(f"operation__{field}" for field in ("state", "ending", "error_detail", "epoch")))
    fresh = (
        Step.objects.select_related("operation__host")
        .only(*needed, "operation__host__epoch", "operation__host__name")
        .get(pk=step.pk)
    )
    require_current(fresh.operation, fresh.operation.host, fresh)


def _locked_step(operation_id: str, name: str) -> tuple[Operation, Host | None, Step]:
    operation, host = locked_operation(operation_id)
    return operation, host, Step.objects.get(operation=operation, name=name)


def _announce(operation: Operation, step: Step) -> None:
    step.save()
    events.record(SYSTEM, "updated", operation)


@transaction.atomic
def begin_attempt(operation_id: str, name: str) -> bool:
    """False if an earlier attempt finished the step."""
    operation, host, step = _locked_step(operation_id, name)
    if step.state == StepState.SUCCEEDED or (step.undo and step.finished_at):
        return False
    require_current(operation, host, step)
    if operation.state != OperationState.RUNNING:
        return True
    now = timezone.now()
    if step.state == StepState.PENDING:
        step.state, step.started_at = StepState.RUNNING, now
        step.deadline = now + timedelta(seconds=STEPS[name].deadline_seconds)
    step.attempts += 1
    _announce(operation, step)
    return True


@transaction.atomic
def describe_step(operation_id: str, name: str, *, detail: str | None = None, error: str | None = None) -> None:
    operation, _, step = _locked_step(operation_id, name)
    described = (step.detail if detail is None else detail, step.error if error is None else error)
    if step.state == StepState.RUNNING and described != (step.detail, step.error):
        step.detail, step.error = described
        _announce(operation, step)


@transaction.atomic
def commit_intent(operation_id: str, name: str, call: str, marker: Any, *, erases: bool) -> bool:
    """Record a call before it is sent. False if it was recorded before, and so must not be sent again."""
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    if call in step.intents:
        return False
    if host and ACTIONS[operation.kind].changes_power and not operation.steps.exclude(intents={}).exists():
        # The workers may have been down for days since the first step.
        if operation.expires_at <= timezone.now():
            raise OperationFailed(expiry_detail(operation), code="expired")
        if refused := duplicate_refusal(host):
            raise OperationFailed(refused.detail, code=refused.code)
    if erases and (host is None or host.protected or not ACTIONS[operation.kind].erases_disks):
        raise OperationFailed(f"{operation.subject_name} is protected, so nothing was erased.", code="protected")
    step.intents[call] = {"marker": marker, "erases": erases, "at": timezone.now().timestamp(), "accepted": False}
    step.save()
    return True


@transaction.atomic
def settle_intent(operation_id: str, name: str, call: str, *, accepted: bool) -> None:
    """Record what is certain: Ironic took the call, or it did not, and then the call may be sent again."""
    _, _, step = _locked_step(operation_id, name)
    if accepted:
        step.intents[call]["accepted"] = True
    else:
        step.intents.pop(call, None)
    step.save()


@transaction.atomic
def note_broken_call(operation_id: str, name: str, call: str) -> None:
    """Ironic ended the call with an error of its own, so the marker alone tells whether it acted."""
    _, _, step = _locked_step(operation_id, name)
    step.intents[call]["broke"] = True
    step.save()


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
        operation.save()
        save_host(SYSTEM, host, "owner_changed")


@transaction.atomic
def wait_for_person(operation_id: str, name: str, note: str, error: str = "") -> None:
    operation, host, step = _locked_step(operation_id, name)
    require_current(operation, host, step)
    operation.state, operation.note = OperationState.WAITING, note
    operation.save()
    step.deadline, step.error = timezone.now() + PATIENCE, error
    step.save()
    events.record(SYSTEM, "waiting", operation)
    notify(Channel.OPERATIONS)


@transaction.atomic
def finish_step(
    operation_id: str, name: str, detail: str, observed: dict[str, Any], node: Node | None = None, note: str = ""
) -> None:
    """The last step ends the operation, even if a cancellation came while it was finishing: the work is done."""
    operation, host, step = _locked_step(operation_id, name)
    if step.state != StepState.RUNNING or not operation.is_open:
        return
    step.state, step.finished_at, step.detail = StepState.SUCCEEDED, timezone.now(), detail
    step.save()
    if host and node and host.managed and host.epoch == operation.epoch:
        store_snapshot(host, {"node": node})
    news = {field: value for field, value in observed.items() if host and getattr(host, field) != value}
    for field, value in news.items():
        setattr(host, field, value)
    if not operation.steps.filter(undo=False).exclude(state=StepState.SUCCEEDED).exists():
        operation.note = note
        close(SYSTEM, operation, host, OperationState.SUCCEEDED)
        return
    if host and news:
        save_host(SYSTEM, host)
    events.record(SYSTEM, "updated", operation)


@transaction.atomic
def fail_step(operation_id: str, name: str, code: str, detail: str) -> None:
    operation, _, step = _locked_step(operation_id, name)
    if not operation.is_open or step.finished_at:
        return
    if not operation.ending:
        operation.ending, operation.error_code, operation.error_detail = OperationState.FAILED, code, detail
    elif step.undo:
        operation.error_detail += f" The undo step failed too: {detail}"
    operation.save()
    step.state, step.finished_at, step.error = StepState.FAILED, timezone.now(), detail
    _announce(operation, step)


@transaction.atomic
def begin_wind_down(operation_id: str, ending: str, code: str, detail: str) -> list[str]:
    """Name the steps that undo; or, past the point of no return, those that are left. A recorded ending stands."""
    operation, _ = locked_operation(operation_id)
    if not operation.is_open:
        return []
    forward = operation.steps.filter(undo=False)
    if operation.committed and not operation.ending:
        return list(forward.exclude(state=StepState.SUCCEEDED).values_list("name", flat=True))
    if not operation.ending:
        operation.ending, operation.error_code, operation.error_detail = ending, code, detail
    if not operation.steps.filter(undo=True).exists() and operation.state == OperationState.WAITING:
        operation.state, operation.note = OperationState.RUNNING, ""
    operation.save()
    forward.filter(state=StepState.RUNNING).update(state=StepState(operation.ending), finished_at=timezone.now())
    forward.filter(state=StepState.PENDING).update(state=StepState.SKIPPED)
    attempted = set() if operation.committed else set(forward.filter(attempts__gt=0).values_list("name", flat=True))
    names = [name for name in ACTIONS[operation.kind].undo_steps if attempted & set(STEPS[name].undoes)]
    for position, name in enumerate(names, start=forward.count()):
        defaults = {"position": position, "title": STEPS[name].title, "undo": True}
        Step.objects.get_or_create(operation=operation, name=name, defaults=defaults)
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
