"""Requests one operation for many hosts, and pauses, cancels or retries that. `batch_feed` creates the operations."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base import context
from inventory.base.errors import Conflict, InvalidInput, IronyardError, NotFound
from inventory.base.locks import Channel, notify
from inventory.base.query_plans import analyze_after_writing
from inventory.models import OPEN_STATES, Batch, BatchItem, Host, HostState, Operation, OperationState, Role, Site
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, kinds_where
from inventory.policy.clusters.quorum import can_wait_for_quorum, quorum_refusal
from inventory.policy.kinds import Action, Params
from inventory.policy.refusals import refusal
from inventory.serializers.base import validate
from inventory.serializers.batches import BatchSerializer
from inventory.serializers.params import USER_DATA_TEMPLATE
from inventory.services.batches.foreseen_failures import foreseen_failures
from inventory.services.hosts.host_choice import chosen_hosts
from inventory.services.idempotency import earlier_request
from inventory.services.networks.config_drive import refuse_one_address_for_many
from inventory.services.operations.operation_requests import split_params, validate_params
from inventory.services.operations.retry import escalation_refusal

# The error of a host that its batch did not reach, because too many others had failed.
STOPPED = "stopped"
_PUTS_IN_SERVICE = kinds_where(lambda action: action.ends_in == HostState.PROVISIONED or action.adopts)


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
    """Open a batch. A host that refuses the operation now fails when the batch reaches it, even if it would allow it
    then. A repeated key returns the first batch, whatever its selector or its hosts' names would find by now.
    """
    actor.require_anywhere(Role.OPERATOR)
    request = validate(BatchSerializer, data)
    if request.pop("dry_run", False):
        raise InvalidInput({"dry_run": ["This request starts a batch, and cannot be a dry run."]})
    earlier, identity = earlier_request(Batch, actor, key, request)
    if earlier:
        return earlier
    action, params, verdicts = checked_batch(actor, request)
    if params.get(USER_DATA_TEMPLATE):
        accepted = [host for host, verdict in verdicts.items() if not isinstance(verdict, IronyardError)]
        failures = foreseen_failures(action, accepted, params)
        verdicts |= {host: failures[host.pk] for host in accepted if host.pk in failures}
    shown, secret = split_params(action, params)
    batch = Batch(kind=action.kind, params=shown, actor=actor.name, user_id=actor.user_id, **identity)
    batch.concurrency, batch.max_failures, batch.secret_params = (
        request["concurrency"],
        request.get("max_failures"),
        secret,
    )
    items = [item_for(host) for host in verdicts]
    for item, verdict in zip(items, verdicts.values(), strict=True):
        if isinstance(verdict, IronyardError):
            item.error_code, item.error_detail = verdict.code, verdict.detail
        else:
            item.plan = verdict
    open_batch(actor, batch, items)
    return batch


def checked_batch(actor: Actor, request: dict[str, Any]) -> tuple[Action, Params, dict[Host, Params | IronyardError]]:
    """Return a validated request's action, its params, and each host's plan or refusal. Nothing is stored."""
    action, hosts = ACTIONS[request["kind"]], chosen_hosts(actor, request)
    for site in {host.site for host in hosts}:
        actor.require(action.role, site)
    params = validate_params(actor, action, request.get("params", {}))
    verdicts = plans_or_refusals(actor, action, hosts, params, one_at_a_time=request["concurrency"] == 1)
    return action, params, dict(zip(hosts, verdicts, strict=True))


def plans_or_refusals(
    actor: Actor, action: Action, hosts: Sequence[Host], params: Params, *, one_at_a_time: bool = False
) -> list[Params | IronyardError]:
    """Return each host's refusal, or else its frozen plan, which is empty for most kinds."""
    refuse_one_address_for_many(hosts, params)
    plans = action.freeze(hosts, params) if action.freeze else [{} for _ in hosts]
    found = refusals(actor, action, hosts, params, plans, one_at_a_time=one_at_a_time)
    return [refused or plan for refused, plan in zip(found, plans, strict=True)]


def refusals(
    actor: Actor,
    action: Action,
    hosts: Sequence[Host],
    params: Params,
    plans: Sequence[Params | IronyardError] = (),
    *,
    one_at_a_time: bool = False,
) -> list[IronyardError | None]:
    """Return each host's refusal, or None. With no `plans`, each host's plan is taken to be the worst.

    Against a quorum they count together. Hosts that go one at a time wait for it instead, wherever a wait can help.
    """
    found, lost = list[IronyardError | None](), set[UUID]()
    # It takes a query to tell, and the answer holds for a whole control plane.
    may_wait: dict[tuple[int | None, str, bool], bool] = {}
    for host, plan in zip(hosts, plans or [{} for _ in hosts], strict=True):
        refused = refusal(actor, action, host, params=params)
        if isinstance(plan, IronyardError):
            found.append(refused or plan)
            continue
        peers = (host.cluster_id, host.role, action.leaves_down(params, plan))
        if one_at_a_time and peers not in may_wait:
            may_wait[peers] = can_wait_for_quorum(host, action.kind, params, plan)
        if not refused and not may_wait.get(peers):
            refused = quorum_refusal(host, action.kind, params, also_lost=lost, actor=actor, plan=plan)
        found.append(refused)
        if not found[-1] and plan.get("reboots", True):
            lost.add(host.pk)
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
    analyze_after_writing(len(items), BatchItem)
    events.record(actor, "started", batch)
    notify(Channel.OPERATIONS)


def _locked(actor: Actor, batch_id: UUID | str) -> Batch:
    for site in Site.objects.filter(pk__in=get_batch(actor, batch_id).site_ids):
        actor.require(Role.OPERATOR, site)
    batch = Batch.objects.select_for_update(no_key=True).get(pk=batch_id)
    if batch.wave:
        raise Conflict(
            f"This batch is a wave of rollout {batch.wave.rollout_id}. Pause, resume, cancel or retry the rollout.",
            code="in_rollout",
        )
    return batch


def _lock_open_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    batch = _locked(actor, batch_id)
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
    """Pause a batch. Operations that have begun go on, and no other begins."""
    batch = _lock_open_batch(actor, batch_id)
    if batch.ending or batch.state == OperationState.WAITING:
        return batch
    batch.state, batch.note = OperationState.WAITING, f"{actor.name} paused it."
    return _announce(actor, "paused", batch)


@transaction.atomic
def resume_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    batch = _lock_open_batch(actor, batch_id)
    if batch.state != OperationState.WAITING:
        return batch
    batch.state, batch.note = OperationState.RUNNING, ""
    return _announce(actor, "resumed", batch)


@transaction.atomic
def cancel_batch(actor: Actor, batch_id: UUID | str) -> Batch:
    """Cancel a batch. Its open operations are cancelled, and no other begins."""
    batch = _lock_open_batch(actor, batch_id)
    batch.state, batch.ending, batch.note = (
        OperationState.RUNNING,
        OperationState.CANCELLED,
        f"{actor.name} cancelled it.",
    )
    batch.cancelled_by = actor.name
    return _announce(actor, "cancelling", batch)


def hosts_to_retry(batch: Batch) -> QuerySet[BatchItem]:
    """Return the hosts that failed or were never started. Once a batch is retried, they belong to its retry."""
    if batch.retry_id:
        return batch.items.none()
    done_since = Operation.objects.filter(
        host=OuterRef("host"),
        kind=batch.kind,
        params=batch.params,
        state__in=[*OPEN_STATES, OperationState.SUCCEEDED],
        created_at__gt=batch.created_at,
    )
    items = batch.items.exclude(host=None).exclude(Exists(done_since))
    if ACTIONS[batch.kind].erases_disks:
        # Whoever retries has not been shown the system that such a host runs now.
        deployed = Operation.objects.filter(
            kind__in=_PUTS_IN_SERVICE, state=OperationState.SUCCEEDED, created_at__gt=batch.created_at
        )
        items = items.exclude(host__in=deployed.exclude(host=None).values("host"))
    unstarted = Q(state=OperationState.CANCELLED, operation__started_at=None)
    return items.filter(Q(state=OperationState.FAILED) | unstarted).order_by("id")


@transaction.atomic
def retry_batch(actor: Actor, batch_id: UUID | str, *, key: str | None = None) -> Batch:
    """Open a new batch of the hosts that failed, and of those that were never started."""
    batch = _locked(actor, batch_id)
    if retry := batch.retry:
        if key and (retry.actor, retry.idempotency_key) == (actor.name, key):
            return retry
        raise Conflict(f"It was retried as batch {retry.pk}. Retry that one for what is left.", code="wrong_state")
    if batch.is_open:
        raise Conflict("The batch has not ended. Wait for it, or cancel it.", code="wrong_state")
    if batch.works_for:
        raise Conflict(
            f"Ask for the {batch.works_for} again. It takes only the hosts that are left.", code="wrong_state"
        )
    if not (hosts := [item.subject_id for item in hosts_to_retry(batch)]):
        raise Conflict(
            "No host of this batch is left, or each has been retried, deployed or forgotten since.", code="wrong_state"
        )
    request = {"kind": batch.kind, "hosts": hosts, "params": batch.params | batch.secret_params}
    request |= {"concurrency": batch.concurrency, "max_failures": batch.max_failures}
    batch.retry = retry = request_batch(actor, request, key=key)
    if retry.created_at <= batch.created_at:
        raise Conflict(
            f"This idempotency key was used for another request, {retry.pk}. Use a new key.", code="key_reused"
        )
    if ACTIONS[batch.kind].freeze:
        _refuse_escalations(batch, retry)
    batch.save(update_fields=["retry"])
    events.record(actor, "updated", batch)
    return retry


def _refuse_escalations(batch: Batch, retry: Batch) -> None:
    """Refuse the hosts whose new plans do more harm. A refused host keeps its earlier plan, for the next retry."""
    earlier, refused_items = dict(batch.items.values_list("subject_id", "plan")), []
    for item in retry.items.all():
        if refused := escalation_refusal(ACTIONS[batch.kind], earlier[item.subject_id], item.plan):
            item.error_code, item.error_detail = refused.code, refused.detail
        if item.error_code:
            item.plan = earlier[item.subject_id]
            refused_items.append(item)
    BatchItem.objects.bulk_update(refused_items, ["error_code", "error_detail", "plan"], batch_size=500)
