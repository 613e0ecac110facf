"""Asking for one operation on many hosts, and steering that. `batch_feed` creates the operations."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory import context, events
from inventory.access import Actor
from inventory.actions import ACTIONS, Action, refusal
from inventory.errors import Conflict, IronyardError, NotFound
from inventory.locks import Channel, notify
from inventory.models import Batch, BatchItem, Host, HostState, Operation, OperationState, Role, Site
from inventory.quorum import quorum_refusal
from inventory.schemas.base import checked
from inventory.schemas.batches import BatchSchema
from inventory.services.hosts import find_hosts
from inventory.services.idempotency import earlier_request
from inventory.services.operations import checked_params, split_params

# The error of a host that its batch did not reach, because too many others had failed.
STOPPED = "stopped"
_PUTS_IN_SERVICE = [kind for kind, each in ACTIONS.items() if each.ends_in == HostState.PROVISIONED or kind == "adopt"]


def visible_batches(actor: Actor) -> QuerySet[Batch]:
    batches = Batch.objects.order_by("-created_at")
    return batches if actor.may(Role.VIEWER) else batches.filter(site_ids__contained_by=actor.site_ids)


def get_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    if batch := visible_batches(actor).filter(pk=batch_id).first():
        return batch
    raise NotFound(f"There is no batch with the id {batch_id}.")


def batch_items(actor: Actor, batch_id: UUID | str) -> QuerySet[BatchItem]:
    return get_batch(actor, batch_id).items.order_by("id")


@transaction.atomic
def request_batch(actor: Actor, data: Any, *, key: str | None = None) -> Batch:
    """A host that refuses the operation now fails when its turn comes, even if it would allow it by then."""
    request = checked(BatchSchema, data)
    earlier, identity = earlier_request(Batch, actor, key, request)
    if earlier:
        return earlier
    action, hosts = ACTIONS[request["kind"]], find_hosts(actor, request["hosts"])
    for site in {host.site for host in hosts}:
        actor.require(action.role, site)
    shown, secret = split_params(checked_params(actor, action, request.get("params", {})))
    batch = Batch(kind=action.kind, params=shown, actor=actor.name, user_id=actor.user_id, **identity)
    batch.concurrency, batch.max_failures, batch.secret_params = (
        request["concurrency"],
        request.get("max_failures"),
        secret,
    )
    items = [item_for(host) for host in hosts]
    for item, refused in zip(items, refusals(actor, action, hosts, shown), strict=True):
        if refused:
            item.error_code, item.error_detail = refused.code, refused.detail
    open_batch(actor, batch, items)
    return batch


def refusals(actor: Actor, action: Action, hosts: Sequence[Host], params: dict[str, Any]) -> list[IronyardError | None]:
    """For each host. Against a quorum they count together, even if they would go one at a time."""
    found, accepted = [], set[UUID]()
    for host in hosts:
        refused = refusal(actor, action, host)
        found.append(refused or quorum_refusal(host, action.kind, params, also_lost=accepted, actor=actor))
        if not found[-1]:
            accepted.add(host.pk)
    return found


def item_for(host: Host) -> BatchItem:
    return BatchItem(host=host, subject_id=str(host.pk), subject_name=host.name)


def open_batch(actor: Actor, batch: Batch, items: Sequence[BatchItem], *, site_ids: Sequence[int] = ()) -> None:
    batch.site_ids = sorted({*site_ids, *(item.host.site_id for item in items if item.host)})
    batch.counts = dict.fromkeys(OperationState.values, 0) | {OperationState.QUEUED.value: len(items)}
    batch.reason = batch.works_for.reason if batch.works_for else context.reason.get()
    batch.save()
    for item in items:
        item.batch = batch
    BatchItem.objects.bulk_create(items, batch_size=1000)
    events.record(actor, "started", batch)
    notify(Channel.OPERATIONS)


def _steered(actor: Actor, batch_id: UUID | str) -> Batch:
    for site in Site.objects.filter(pk__in=get_batch(actor, batch_id).site_ids):
        actor.require(Role.OPERATOR, site)
    batch = Batch.objects.select_for_update(no_key=True).get(pk=batch_id)
    if not batch.is_open:
        raise Conflict(f"The batch has ended ({batch.state}).", code="batch_ended")
    return batch


def _announce(actor: Actor, verb: str, batch: Batch) -> Batch:
    batch.progressed_at = timezone.now()
    batch.save()
    events.record(actor, verb, batch)
    notify(Channel.OPERATIONS)
    return batch


@transaction.atomic
def pause_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    """Operations that have begun go on; no other begins."""
    batch = _steered(actor, batch_id)
    if batch.ending or batch.state == OperationState.WAITING:
        return batch
    batch.state, batch.note = OperationState.WAITING, f"{actor.name} paused it."
    return _announce(actor, "paused", batch)


@transaction.atomic
def resume_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    batch = _steered(actor, batch_id)
    if batch.state != OperationState.WAITING:
        return batch
    batch.state, batch.note = OperationState.RUNNING, ""
    return _announce(actor, "resumed", batch)


@transaction.atomic
def cancel_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    """No other operation begins, and those that are open are cancelled."""
    batch = _steered(actor, batch_id)
    batch.state, batch.ending, batch.note = (
        OperationState.RUNNING,
        OperationState.CANCELLED,
        f"{actor.name} cancelled it.",
    )
    return _announce(actor, "cancelling", batch)


def hosts_to_retry(batch: Batch) -> QuerySet[BatchItem]:
    items = batch.items.exclude(host=None)
    if ACTIONS[batch.kind].erases_disks:
        # Whoever retries has not been shown the system that such a host runs now.
        deployed = Operation.objects.filter(
            kind__in=_PUTS_IN_SERVICE, state=OperationState.SUCCEEDED, created_at__gt=batch.created_at
        )
        items = items.exclude(host__in=deployed.exclude(host=None).values("host"))
    return (items.filter(state=OperationState.FAILED) | items.filter(error_code=STOPPED)).order_by("id")


def retry_batch(actor: Actor, batch_id: UUID | str, *, key: str | None = None) -> Batch:
    """A new batch of the hosts that failed, and of those that the failures kept from starting."""
    batch = get_batch(actor, batch_id)
    if batch.is_open:
        raise Conflict("The batch has not ended. Wait for it, or cancel it.", code="wrong_state")
    if batch.works_for:
        raise Conflict(
            f"Ask for the {batch.works_for} again. It takes only the hosts that are left.", code="wrong_state"
        )
    if not (hosts := [item.subject_id for item in hosts_to_retry(batch)]):
        raise Conflict(
            "No host of this batch failed, or each has been deployed or forgotten since.", code="wrong_state"
        )
    request = {"kind": batch.kind, "hosts": hosts, "params": batch.params | batch.secret_params}
    return request_batch(
        actor, request | {"concurrency": batch.concurrency, "max_failures": batch.max_failures}, key=key
    )
