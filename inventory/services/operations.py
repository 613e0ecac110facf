"""Asking for operations. A request commits a row; the dispatcher starts its workflow."""

import json
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from inventory import events
from inventory.access import Actor
from inventory.actions import ACTIONS, Action, ironic_refusal, planned_steps, refusal, sighting_of
from inventory.encryption import MASK
from inventory.errors import Conflict, InvalidInput, NotFound
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import OPEN_STATES, Batch, Host, Ironic, Operation, OperationState, Step
from inventory.schemas.base import checked
from inventory.schemas.operations import OperationSchema
from inventory.schemas.params import CONFIG_DRIVE_PARTS, PARAMS
from inventory.services import ownership
from inventory.services.closing import close, locked_operation
from inventory.services.deployments import plan_deployment
from inventory.services.hosts import get_host, save_host
from inventory.services.ironics import get_ironic
from inventory.steps import STEPS

HARMLESS_QUEUE_EXPIRY = timedelta(days=1)

Request = TypeVar("Request", Operation, Batch)


def visible_operations(actor: Actor) -> QuerySet[Operation]:
    operations = Operation.objects.select_related("site", "ironic", "target", "own_batch").prefetch_related("steps")
    return actor.visible(operations.order_by("-created_at"))


def get_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    if operation := visible_operations(actor).filter(pk=operation_id).first():
        return operation
    raise NotFound(f"There is no operation with the id {operation_id}.")


def queue_patience(action: Action) -> timedelta:
    """Whoever asked for a reboot this morning no longer expects it tonight."""
    risky = action.erases_disks or action.changes_power
    return timedelta(seconds=settings.QUEUE_EXPIRY_SECONDS) if risky else HARMLESS_QUEUE_EXPIRY


@transaction.atomic
def request_operation(actor: Actor, data: Any, *, key: str | None = None) -> Operation:
    """`data` is `{"kind", "host" or "ironic", "params"}`. With a key, a repeat gives back the first operation."""
    request = checked(OperationSchema, data)
    earlier, identity = earlier_request(Operation, actor, key, request)
    if earlier:
        return earlier
    action = ACTIONS[request["kind"]]
    try:
        if action.subject == "host":
            subject: Host | Ironic = get_host(actor, request["host"], lock=True)
        else:
            subject = get_ironic(actor, request["ironic"], lock=True)
    except NotFound as missing:
        raise InvalidInput({action.subject: [missing.detail]}) from None
    actor.require(action.role, subject.site)
    params = checked_params(actor, action, request.get("params", {}))
    if isinstance(subject, Ironic):
        return _accept_for_ironic(actor, action, subject, params, identity)
    return accept_for_host(actor, action, subject, params, identity)


def checked_params(actor: Actor, action: Action, given: Any) -> dict[str, Any]:
    params = checked(PARAMS[action.kind], given, prefix="params")
    for named in filter(None, (params.get("ironic"), params.get("target"))):
        actor.require(action.role, named.site)
    return params


def earlier_request(
    model: type[Request], actor: Actor, key: str | None, request: dict[str, Any]
) -> tuple[Request | None, dict[str, Any]]:
    """What this key asked for before; and the fields by which a new row is known again."""
    if not key:
        return None, {}
    if len(key) > 255 or not key.isprintable():
        raise InvalidInput({"Idempotency-Key": ["Use at most 255 printable characters."]})
    hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
    digest = salted_hmac("request", json.dumps(request, sort_keys=True, default=str), algorithm="sha256").hexdigest()
    earlier = model._default_manager.filter(actor=actor.name, idempotency_key=key).first()
    if earlier and earlier.request_digest != digest:
        raise Conflict(
            f"This idempotency key was used for another request, {earlier.pk}. Use a new key.", code="key_reused"
        )
    return earlier, {"idempotency_key": key, "request_digest": digest}


def split_params(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """As they are shown, and those that are secret."""
    secret = {name: value for name, value in params.items() if name in CONFIG_DRIVE_PARTS}
    shown = {name: str(value) if isinstance(value, Model) else value for name, value in params.items()}
    return shown | dict.fromkeys(secret, MASK), secret


def accept_for_host(
    actor: Actor, action: Action, host: Host, params: dict[str, Any], identity: dict[str, Any] | None = None
) -> Operation:
    """The caller holds the host's lock, and has checked the params."""
    if refused := refusal(actor, action, host):
        raise refused
    if action.kind == "migrate" and params["target"] == host.ironic:
        raise InvalidInput({"params.target": [f"{host} is in {host.ironic} already."]})
    if action.kind == "enroll" and not host.ironic:
        _claim_sighting(host, params.get("ironic"))
    if host.ironic and params.get("ironic") not in (None, host.ironic):
        raise InvalidInput(
            {"params.ironic": [f"The node of {host} is in {host.ironic}. Leave this out, and migrate it later."]}
        )

    operation = Operation(
        host=host, ironic=host.ironic or params.get("ironic"), target=params.get("target"), **identity or {}
    )
    operation.subject_id = str(host.pk)
    if "image" in params:
        deployment = plan_deployment(host, action.kind, params)
        operation.secret_params = {"params": split_params(params)[1], "deployment": deployment}
    if action.kind == "forget":
        supersede(actor, host.operation_id, host, OperationState.CANCELLED, f"{actor.name} had the host forgotten.")
        operation.host = None
    _queue(actor, action, operation, host, params)
    if action.kind == "forget":
        ownership.forget(actor, host)
    else:
        host.operation = operation
        save_host(actor, host)
    return operation


def _claim_sighting(host: Host, named: Ironic | None) -> None:
    if sighting := sighting_of(host, named):
        host.epoch = ownership.next_epoch(host)
        ownership.link_discovered_node(host, sighting.ironic, sighting.node_uuid)
    elif not (host.bmc_address and host.has_bmc_credentials):
        raise InvalidInput({"params.ironic": [f"{named} has not discovered {host}, so it needs BMC credentials."]})


def _accept_for_ironic(
    actor: Actor, action: Action, ironic: Ironic, params: dict[str, Any], identity: dict[str, Any]
) -> Operation:
    if refused := ironic_refusal(actor, action, ironic):
        raise refused
    target = None if action.kind == "recover" else params.get("target") or ironic.standby
    if target == ironic:
        raise InvalidInput({"params.target": [f"The hosts are in {ironic} already. Name another Ironic."]})
    if target:
        actor.require(action.role, target.site)
    elif action.kind == "failover" or (action.kind == "drain" and ironic.site.ironics.count() < 2):
        raise InvalidInput({"params.target": [f"{ironic} has no standby. Name a target, or set a standby."]})
    other = ironic.operations.filter(subject_type="ironic", state__in=OPEN_STATES).first()
    supersede(actor, other.pk if other else None, None, OperationState.CANCELLED, f"{actor.name} asked for a failover.")
    operation = Operation(ironic=ironic, target=target, subject_id=ironic.name, **identity)
    _queue(actor, action, operation, ironic, params)
    return operation


def _queue(actor: Actor, action: Action, operation: Operation, subject: Host | Ironic, params: dict[str, Any]) -> None:
    operation.kind, operation.actor, operation.params = action.kind, actor.name, split_params(params)[0]
    operation.subject_type, operation.subject_name, operation.site = action.subject, subject.name, subject.site
    operation.expires_at = timezone.now() + queue_patience(action)
    operation.save()
    Step.objects.bulk_create(
        Step(operation=operation, position=position, name=name, title=STEPS[name].title)
        for position, name in enumerate(planned_steps(action, operation.host, params))
    )
    events.record(actor, "queued", operation)
    notify(Channel.OPERATIONS)


def supersede(
    actor: Actor,
    operation_id: UUID | None,
    host: Host | None,
    state: OperationState,
    detail: str,
    code: str = "superseded",
) -> None:
    """Close an operation with no undo. Its steps find that out before their next write."""
    if operation_id:
        operation, _ = locked_operation(operation_id)
        if operation.is_open:
            close(actor, operation, host, state, code, detail)
