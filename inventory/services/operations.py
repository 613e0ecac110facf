"""Asking for operations, and steering them. A request commits a row; the dispatcher starts its workflow."""

import json
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from inventory import events
from inventory.access import Actor
from inventory.actions import ACTIONS, STEPS, Action, refusal
from inventory.encryption import MASK
from inventory.errors import Conflict, InvalidInput, NotFound
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import Host, Operation, OperationState, Role, Step
from inventory.schemas.base import checked
from inventory.schemas.operations import OperationSchema
from inventory.schemas.params import CONFIG_DRIVE_PARTS, PARAMS
from inventory.services import ownership
from inventory.services.closing import close, locked_operation
from inventory.services.deployments import plan_deployment
from inventory.services.hosts import get_host, save_host

HARMLESS_QUEUE_EXPIRY = timedelta(days=1)


def visible_operations(actor: Actor) -> QuerySet[Operation]:
    operations = Operation.objects.select_related("site", "ironic").prefetch_related("steps")
    return actor.visible(operations.order_by("-created_at"))


def get_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    if operation := visible_operations(actor).filter(pk=operation_id).first():
        return operation
    raise NotFound(f"There is no operation with the id {operation_id}.")


@transaction.atomic
def request_operation(actor: Actor, data: Any, *, key: str | None = None) -> Operation:
    """`data` is `{"kind", "host", "params"}`. With a key, a repeat gives back the first operation."""
    request = checked(OperationSchema, data)
    digest = salted_hmac("request", json.dumps(request, sort_keys=True, default=str), algorithm="sha256").hexdigest()
    if key and (earlier := _earlier_request(actor, key, digest)):
        return earlier

    action = ACTIONS[request["kind"]]
    try:
        host = get_host(actor, request["host"], lock=True)
    except NotFound as missing:
        raise InvalidInput({"host": [missing.detail]}) from None
    actor.require(action.role, host.site)
    params = checked(PARAMS[action.kind], request.get("params", {}), prefix="params")
    if refused := refusal(actor, action, host):
        raise refused
    if named := params.get("ironic"):
        actor.require(action.role, named.site)

    operation = _new_operation(actor, action, host, params)
    operation.idempotency_key, operation.request_digest = key or None, digest
    if action.kind == "forget":
        _supersede(actor, host)
        operation.host = None
    operation.save()
    Step.objects.bulk_create(
        Step(operation=operation, position=position, name=name, title=STEPS[name].title)
        for position, name in enumerate(action.steps)
    )
    events.record(actor, "queued", operation)
    if action.kind == "forget":
        ownership.forget(actor, host)
    else:
        host.operation = operation
        save_host(actor, host)
    notify(Channel.OPERATIONS)
    return operation


def _earlier_request(actor: Actor, key: str, digest: str) -> Operation | None:
    if len(key) > 255 or not key.isprintable():
        raise InvalidInput({"Idempotency-Key": ["Use at most 255 printable characters."]})
    hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
    earlier = Operation.objects.filter(actor=actor.name, idempotency_key=key).first()
    if earlier and earlier.request_digest != digest:
        raise Conflict(
            f"This idempotency key was used for another request, operation {earlier.pk}. Use a new key.",
            code="key_reused",
        )
    return earlier


def _new_operation(actor: Actor, action: Action, host: Host, params: dict[str, Any]) -> Operation:
    # Whoever asked for a reboot this morning no longer expects it tonight.
    risky = action.erases_disks or action.changes_power
    patience = timedelta(seconds=settings.QUEUE_EXPIRY_SECONDS) if risky else HARMLESS_QUEUE_EXPIRY
    secret = {name: value for name, value in params.items() if name in CONFIG_DRIVE_PARTS}
    shown = {name: str(value) if isinstance(value, Model) else value for name, value in params.items()}
    operation = Operation(
        kind=action.kind,
        host=host,
        subject_id=str(host.pk),
        subject_name=host.name,
        site=host.site,
        ironic=host.ironic or params.get("ironic"),
        params=shown | dict.fromkeys(secret, MASK),
        actor=actor.name,
        expires_at=timezone.now() + patience,
    )
    if "image" in params:
        operation.secret_params = {"params": secret, "deployment": plan_deployment(host, action.kind, params)}
    return operation


def _supersede(actor: Actor, host: Host) -> None:
    if host.operation_id:
        operation, _ = locked_operation(host.operation_id)
        close(actor, operation, host, OperationState.CANCELLED, "superseded", f"{actor.name} had the host forgotten.")


@transaction.atomic
def cancel_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    """A queued operation ends now. A running one sends nothing more, and ends when it has wound down."""
    operation, host = _steered(actor, operation_id)
    if operation.state == OperationState.CANCELLED or (operation.is_open and operation.ending):
        return operation
    if not operation.is_open:
        raise Conflict(f"The operation has {operation.state} already.", code="operation_ended")
    if not ACTIONS[operation.kind].cancellable:
        raise Conflict(
            f"A {operation.kind} operation takes effect at once, so it cannot be cancelled.", code="too_late"
        )
    detail = f"{actor.name} cancelled it."
    if operation.state == OperationState.QUEUED:
        close(actor, operation, host, OperationState.CANCELLED, "cancelled", detail)
    else:
        operation.ending, operation.error_code, operation.error_detail = OperationState.CANCELLED, "cancelled", detail
        operation.note = "Cancelling."
        operation.save()
        events.record(actor, "cancelling", operation)
        notify(Channel.OPERATIONS)
    return operation


@transaction.atomic
def confirm_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    operation, _ = _steered(actor, operation_id)
    raise Conflict(f"The operation is {operation.state}, and waits for nobody.", code="not_waiting")


def retry_operation(actor: Actor, operation_id: UUID | str, *, key: str | None = None) -> Operation:
    """Ask again for what a failed or cancelled operation asked, with its user data and today's image."""
    operation = get_operation(actor, operation_id)
    if operation.state not in (OperationState.FAILED, OperationState.CANCELLED):
        raise Conflict(
            f"Only a failed or cancelled operation can be retried; this is {operation.state}.", code="wrong_state"
        )
    params = operation.params | operation.secret_params.get("params", {})
    request = {"kind": operation.kind, operation.subject_type: operation.subject_id, "params": params}
    return request_operation(actor, request, key=key)


def _steered(actor: Actor, operation_id: UUID | str) -> tuple[Operation, Host | None]:
    actor.require(Role.OPERATOR, get_operation(actor, operation_id).site)
    return locked_operation(operation_id)
