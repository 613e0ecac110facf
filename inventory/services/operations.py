"""Asking for operations. A request commits a row; the dispatcher starts its workflow."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from inventory import context, events, prepared
from inventory.access import Actor
from inventory.actions import ACTIONS, Action, ironic_refusal, planned_steps, refusal, sighting_of
from inventory.encryption import MASK
from inventory.errors import InvalidInput, NotFound
from inventory.locks import Channel, notify
from inventory.models import OPEN_STATES, Cluster, Host, Ironic, Operation, OperationState, Role, Site, Step
from inventory.quorum import quorum_refusal
from inventory.schemas.base import checked
from inventory.schemas.operations import OperationSchema
from inventory.schemas.params import CONFIG_DRIVE_PARTS, PARAMS
from inventory.services import ownership
from inventory.services.closing import close
from inventory.services.cluster_config import rejoining_params
from inventory.services.cluster_requests import make_plan
from inventory.services.clusters import get_cluster
from inventory.services.deployments import plan_deployment
from inventory.services.hosts import get_host, save_host
from inventory.services.idempotency import earlier_request
from inventory.services.ironics import get_ironic
from inventory.services.operation_rows import locked_operation
from inventory.steps import STEPS

HARMLESS_QUEUE_EXPIRY = timedelta(days=1)


def visible_operations(actor: Actor) -> QuerySet[Operation]:
    operations = Operation.objects.select_related("site", "ironic", "target", "own_batch").prefetch_related("steps")
    granted = Q(site__in=actor.site_ids) | Q(cluster__site_ids__contained_by=actor.site_ids)
    return (operations if actor.may(Role.VIEWER) else operations.filter(granted)).order_by("-created_at")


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
    """`data` is `{"kind", its subject, "params"}`. With a key, a repeat gives back the first operation."""
    request = checked(OperationSchema, data)
    earlier, identity = earlier_request(Operation, actor, key, request)
    if earlier:
        return earlier
    action = ACTIONS[request["kind"]]
    try:
        if action.subject == "host":
            subject: Host | Ironic | Cluster = get_host(actor, request["host"], lock=True)
        elif action.subject == "cluster":
            subject = get_cluster(actor, request["cluster"], lock=True)
        else:
            subject = get_ironic(actor, request["ironic"], lock=True)
    except NotFound as missing:
        raise InvalidInput({action.subject: [missing.detail]}) from None
    if lacking := actor.lacks_any(action.role, _sites_of(subject)):
        raise lacking
    params = checked_params(actor, action, request.get("params", {}))
    if isinstance(subject, Cluster):
        return _accept_for_cluster(actor, action, subject, params, identity)
    if isinstance(subject, Ironic):
        return _accept_for_ironic(actor, action, subject, params, identity)
    return accept_for_host(actor, action, subject, params, identity)


def _sites_of(subject: Host | Ironic | Cluster) -> list[Site]:
    return subject.sites if isinstance(subject, Cluster) else [subject.site]


def checked_params(actor: Actor, action: Action, given: Any) -> dict[str, Any]:
    params = checked(PARAMS[action.kind], given, prefix="params")
    for named in filter(None, (params.get("ironic"), params.get("target"))):
        actor.require(action.role, named.site)
    return params


def split_params(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """As they are shown, and those that are secret."""
    secret = {name: value for name, value in params.items() if name in CONFIG_DRIVE_PARTS}
    shown = {name: str(value) if isinstance(value, Model) else value for name, value in params.items()}
    return shown | dict.fromkeys(secret, MASK), secret


def accept_for_host(
    actor: Actor,
    action: Action,
    host: Host,
    params: dict[str, Any],
    identity: dict[str, Any] | None = None,
    *,
    for_cluster: bool = False,
) -> Operation:
    """The caller holds the host's lock, and has checked the params."""
    refused = refusal(actor, action, host, for_cluster=for_cluster)
    if refused := refused or quorum_refusal(host, action.kind, params, actor=actor):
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
    if action.kind == "rebuild" and "user_data" not in params:
        params = params | rejoining_params(host)
    if "image" in params:
        deployment = plan_deployment(host, action.kind, params)
        operation.secret_params = {"params": split_params(params)[1], "deployment": deployment}
    if action.kind == "forget":
        supersede(actor, host.operation_id, host, OperationState.CANCELLED, f"{actor.name} had the host forgotten.")
        operation.host = None
    _queue(actor, action, operation, host, params)
    if action.kind == "forget":
        ownership.forget(actor, host, keep_node=params.get("keep_node", False))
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


def _accept_for_cluster(
    actor: Actor, action: Action, cluster: Cluster, params: dict[str, Any], identity: dict[str, Any]
) -> Operation:
    plan = make_plan(actor, action, cluster, params)
    cluster.operation = operation = Operation(cluster=cluster, plan=plan, subject_id=cluster.name, **identity)
    _queue(actor, action, operation, cluster, params)
    cluster.save()
    events.record(actor, "updated", cluster)
    return operation


def _queue(
    actor: Actor, action: Action, operation: Operation, subject: Host | Ironic | Cluster, params: dict[str, Any]
) -> None:
    operation.kind, operation.actor, operation.params = action.kind, actor.name, split_params(params)[0]
    operation.subject_type, operation.subject_name, sites = action.subject, subject.name, _sites_of(subject)
    operation.site = sites[0] if len(sites) == 1 else None
    operation.expires_at = timezone.now() + queue_patience(action)
    operation.reason = context.reason.get()
    prepared.insert(operation)
    operation.loaded_steps = Step.objects.bulk_create(
        Step(operation=operation, position=position, name=name, title=STEPS[name].title)
        for position, name in enumerate(planned_steps(action, operation.host, params))
    )
    events.record(actor, "queued", operation)
    # The caller may keep it while the steps go on.
    operation.loaded_steps = None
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
