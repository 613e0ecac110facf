"""Accepts requests for operations. A request commits a row, and the dispatcher starts its workflow."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base import context
from inventory.base.encryption import MASK
from inventory.base.errors import InvalidInput, IronyardError, NotFound
from inventory.base.locks import Channel, notify
from inventory.models import (
    OPEN_STATES,
    Cluster,
    Drift,
    Host,
    HostArchive,
    Ironic,
    Operation,
    OperationState,
    Role,
    Site,
    Step,
)
from inventory.nodes.instance_claims import is_claimed_elsewhere
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, planned_steps
from inventory.policy.address_spaces import address_refusal, target_refusal
from inventory.policy.clusters.quorum import quorum_refusal
from inventory.policy.host_references import host_ids
from inventory.policy.kinds import Action
from inventory.policy.moves.deferral import deferred_request, recovery_of, waiting_note
from inventory.policy.refusals import discovered_node_of, ironic_refusal, refusal
from inventory.policy.steps import STEPS
from inventory.preflight.findings import SKIP_CHECKS
from inventory.preflight.records import refuse_foreseen_failure
from inventory.serializers.base import validate
from inventory.serializers.host_references import HostName
from inventory.serializers.operations import OperationSerializer
from inventory.services.clusters.cluster_records import get_cluster
from inventory.services.clusters.cluster_requests import make_plan
from inventory.services.clusters.config_drives import rejoining_params
from inventory.services.clusters.membership import deployment_record
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import plan_deployment
from inventory.services.hosts.host_records import get_host, save_host
from inventory.services.hosts.user_data_templates import rendered_params
from inventory.services.idempotency import earlier_request
from inventory.services.ironics.ironic_records import get_ironic
from inventory.services.networks.address_use import refuse_addresses_of_others, take_addresses, with_addresses
from inventory.services.networks.addresses import AddressPlan
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation

HARMLESS_QUEUE_EXPIRY = timedelta(days=1)


def visible_operations(actor: Actor) -> QuerySet[Operation]:
    operations = Operation.objects.select_related("site", "ironic", "target", "own_batch").prefetch_related("steps")
    granted = Q(site__in=actor.site_ids) | Q(cluster__site_ids__contained_by=actor.site_ids)
    return (operations if actor.may(Role.VIEWER) else operations.filter(granted)).order_by("-created_at")


def get_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    if operation := visible_operations(actor).filter(pk=operation_id).first():
        return operation
    raise NotFound(f"There is no operation with the id {operation_id}.")


def queue_timeout(action: Action) -> timedelta:
    """Return how long a request may stay queued. Whoever asked for a reboot this morning does not expect it tonight."""
    risky = action.erases_disks or action.changes_power
    return timedelta(seconds=settings.QUEUE_EXPIRY_SECONDS) if risky else HARMLESS_QUEUE_EXPIRY


@transaction.atomic
def request_operation(actor: Actor, data: Any, *, key: str | None = None) -> Operation:
    """Queue the operation in `data`, which is `{"kind", its subject, "params"}`.

    A repeated key returns the first one.
    """
    actor.require_anywhere(Role.OPERATOR)
    request = validate(OperationSerializer, data)
    earlier, identity = earlier_request(Operation, actor, key, request)
    if earlier:
        return earlier
    action = ACTIONS[request["kind"]]
    if action.subject == "host":
        [request["host"]] = host_ids(actor, [request["host"]], "host")
    if not actor.may(action.role):
        _subject(actor, request, lock=False)
    subject = _subject(actor, request, lock=True)
    params = validate_params(actor, action, request.get("params", {}))
    if isinstance(subject, Cluster):
        return _accept_for_cluster(actor, action, subject, params, identity)
    if isinstance(subject, Ironic):
        return _accept_for_ironic(actor, action, subject, params, identity)
    return accept_for_host(actor, action, subject, params, identity)


def _subject(actor: Actor, request: dict[str, Any], *, lock: bool) -> Host | Ironic | Cluster:
    """Return what the request names, if the actor has the role for it."""
    action = ACTIONS[request["kind"]]
    try:
        if action.subject == "host":
            subject: Host | Ironic | Cluster = get_host(actor, request["host"], lock=lock)
        elif action.subject == "cluster":
            subject = get_cluster(actor, request["cluster"], lock=lock)
        else:
            subject = get_ironic(actor, request["ironic"], lock=lock)
    except NotFound as missing:
        raise InvalidInput({action.subject: [missing.detail]}) from None
    if lacking := actor.lacks_any(action.role, _sites_of(subject)):
        raise lacking
    return subject


def _sites_of(subject: Host | Ironic | Cluster) -> list[Site]:
    return subject.sites if isinstance(subject, Cluster) else [subject.site]


def validate_params(actor: Actor, action: Action, given: Any) -> dict[str, Any]:
    params = validate(action.params, given, prefix="params")
    for named in filter(None, (params.get("ironic"), params.get("target"))):
        actor.require(action.role, named.site)
    return {name: _with_host_ids(actor, value, f"params.{name}") for name, value in params.items()}


def _with_host_ids(actor: Actor, value: Any, field: str) -> Any:
    """Put the id in the place of each host's name, so that a retry means the same host whatever it is called then."""
    if isinstance(value, HostName):
        return str(host_ids(actor, [value], field)[0])
    if isinstance(value, list) and any(isinstance(each, HostName) for each in value):
        return list(map(str, host_ids(actor, value, field)))
    return value


def split_params(action: Action, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the params as they are shown, and separately those that are secret."""
    secret = {name: value for name, value in params.items() if name in action.secret_params}
    shown = {name: str(value) if isinstance(value, Model) else value for name, value in params.items()}
    return shown | dict.fromkeys(secret, MASK), secret


def checked_plan(
    actor: Actor,
    action: Action,
    host: Host,
    params: dict[str, Any],
    *,
    for_cluster: bool = False,
    plan: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the frozen plan of a request, which is empty for most kinds, or raise the host's refusal."""
    if refused := refusal(actor, action, host, params=params, for_cluster=for_cluster, plan=plan):
        raise refused
    frozen = plan or (action.freeze([host], params)[0] if action.freeze else {})
    if isinstance(frozen, IronyardError):
        raise frozen
    if refused := quorum_refusal(host, action.kind, params, actor=actor, plan=frozen):
        raise refused
    return frozen


def accept_for_host(
    actor: Actor,
    action: Action,
    host: Host,
    params: dict[str, Any],
    identity: dict[str, Any] | None = None,
    *,
    for_cluster: bool = False,
    plan: dict[str, Any] | None = None,
) -> Operation:
    """Queue an operation for a host, or raise its refusal. The caller holds its lock, and has validated the params.

    `plan` is given if it was frozen earlier, with the host's batch.
    """
    plan = checked_plan(actor, action, host, params, for_cluster=for_cluster, plan=plan)
    if action.registers_node and not host.ironic:
        _claim_discovered_node(host, params.get("ironic"))
    _refuse_wrong_ironic(action, host, params)

    operation = Operation(
        host=host, ironic=host.ironic or params.get("ironic"), target=params.get("target"), **identity or {}
    )
    operation.subject_id, operation.plan = str(host.pk), plan
    addresses = AddressPlan()
    addressed = with_addresses(host, addresses, lock=True) if "image" in params else host
    params, deployment = _checked_deployment(action, addressed, params, None, addresses)
    if deployment:
        take_addresses(host, addressed, deployment, checked=not params.get(SKIP_CHECKS))
        operation.secret_params = {"params": {}, "deployment": deployment}
        if host.cluster_id:
            operation.plan = deployment_record(host, params["image"], deployment) | plan
    if action.removes_subject:
        detail = f"{actor.name} had the host forgotten."
        if deferred := deferred_request(host):
            supersede(actor, deferred.pk, host, OperationState.CANCELLED, detail)
        supersede(actor, host.operation_id, host, OperationState.CANCELLED, detail)
        operation.host = None
        if is_claimed_elsewhere(host):
            params = params | {"keep_node": True}
        elif params.get("keep_node") and host.managed and host.ironic and host.node_uuid:
            operation.plan = {"node": str(host.node_uuid)}
    elif not action.internal and (recovery := recovery_of(host)):
        operation.deferred_by, operation.note = recovery, waiting_note(recovery, host)
    _queue(actor, action, operation, host, params)
    if action.removes_subject:
        ownership.forget(actor, host, keep_node=params.get("keep_node", False))
    elif not (operation.deferred_by and host.operation_id):
        host.operation = operation
        save_host(actor, host)
    return operation


def params_refusal(
    action: Action, host: Host, params: dict[str, Any], archive: HostArchive | None, addresses: AddressPlan
) -> IronyardError | None:
    """Return what `accept_for_host` would raise for a host that has passed `checked_plan`. Nothing is changed."""
    try:
        if action.registers_node and not host.ironic:
            _discovered_node(host, params.get("ironic"))
        _refuse_wrong_ironic(action, host, params)
        _checked_deployment(action, host, params, archive, addresses)
    except IronyardError as refused:
        return refused
    return None


def _refuse_wrong_ironic(action: Action, host: Host, params: dict[str, Any]) -> None:
    if action.needs_source and params["target"] == host.ironic:
        raise InvalidInput({"params.target": [f"{host} is in {host.ironic} already."]})
    if host.ironic and params.get("ironic") not in (None, host.ironic):
        raise InvalidInput(
            {"params.ironic": [f"The node of {host} is in {host.ironic}. Leave this out, and migrate it later."]}
        )
    if refused := address_refusal(host, params.get("target") or params.get("ironic")):
        raise refused


def _checked_deployment(
    action: Action, host: Host, params: dict[str, Any], archive: HostArchive | None, addresses: AddressPlan
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the params with those that a cluster's member needs, and what to deploy, which is empty for most kinds."""
    rendered = rendered_params([host], params).get(host, {})
    if isinstance(rendered, IronyardError):
        raise rendered
    if action.keeps_deployment and "user_data" not in params | rendered:
        params = params | rejoining_params(host)
    # The operation keeps the template and not its text, so that a retry renders it afresh.
    deployment = plan_deployment(host, action.kind, params | rendered, archive, addresses) if "image" in params else {}
    if deployment and not params.get(SKIP_CHECKS):
        refuse_foreseen_failure(host, deployment, archive)
        refuse_addresses_of_others(host, deployment)
    return params, deployment


def _claim_discovered_node(host: Host, named: Ironic | None) -> None:
    if discovered := _discovered_node(host, named):
        host.epoch = ownership.next_epoch(host)
        ownership.link_discovered_node(host, discovered.ironic, discovered.node_uuid)


def _discovered_node(host: Host, named: Ironic | None) -> Drift | None:
    """Return the node that the host would claim, if any. A host with none must have BMC credentials."""
    discovered = discovered_node_of(host, named)
    if not discovered and not (host.bmc_address and host.has_bmc_credentials):
        raise InvalidInput({"params.ironic": [f"{named} has not discovered {host}, so it needs BMC credentials."]})
    return discovered


def _accept_for_ironic(
    actor: Actor, action: Action, ironic: Ironic, params: dict[str, Any], identity: dict[str, Any]
) -> Operation:
    if refused := ironic_refusal(actor, action, ironic):
        raise refused
    target = (params.get("target") or ironic.standby) if action.accepts("target") else None
    if target == ironic:
        raise InvalidInput({"params.target": [f"The hosts are in {ironic} already. Name another Ironic."]})
    if target:
        actor.require(action.role, target.site)
        if (action.needs_source or action.abandons_source) and (refused := target_refusal(ironic, target)):
            raise refused
    elif action.accepts("target") and not (action.may_route and ironic.site.ironics.count() > 1):
        raise InvalidInput({"params.target": [f"{ironic} has no standby. Name a target, or set a standby."]})
    other = ironic.operations.filter(subject_type="ironic", state__in=OPEN_STATES).first()
    asked = f"{actor.name} asked for a {action.name}."
    supersede(actor, other.pk if other else None, None, OperationState.CANCELLED, asked)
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
    shown, secret = split_params(action, params)
    operation.kind, operation.actor, operation.params = action.kind, actor.name, shown
    if secret:
        operation.secret_params |= {"params": secret}
    operation.subject_type, operation.subject_name, sites = action.subject, subject.name, _sites_of(subject)
    operation.site = sites[0] if len(sites) == 1 else None
    operation.expires_at = timezone.now() + queue_timeout(action)
    operation.reason = context.reason.get()
    operation.save(force_insert=True)
    operation.loaded_steps = Step.objects.bulk_create(
        Step(
            operation=operation,
            position=position,
            name=step.name,
            title=STEPS[step.name].title,
            arguments=step.arguments,
        )
        for position, step in enumerate(planned_steps(action, operation.host, params, operation.ironic, operation.plan))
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
