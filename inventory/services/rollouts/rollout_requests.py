"""Accepts what people ask of rollouts. A request commits a row, and the dispatcher starts or signals the workflow."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Prefetch, QuerySet

from inventory.base import context
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.base.query_plans import analyze_after_writing
from inventory.models import (
    OPEN_STATES,
    Batch,
    Host,
    HostStage,
    OperationState,
    Role,
    Rollout,
    RolloutHost,
    RolloutHostState,
    Site,
    WaitsFor,
    Wave,
    WaveStage,
)
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.host_references import host_ids
from inventory.policy.rollouts import controls
from inventory.serializers.base import validate
from inventory.serializers.rollouts import RolloutRequestSerializer, SkipSerializer
from inventory.services.clusters.cluster_records import busy_refusal
from inventory.services.idempotency import earlier_request
from inventory.services.operations.operation_requests import split_params
from inventory.services.rollouts.planning import RolloutPlan, build_plan
from inventory.services.rollouts.rollout_rows import announce, locked_rollout

_OPTIONS = ("selector", "canary", "by", "max_unavailable", "max_failures", "soak_seconds", "approve", "window", "drain")


def visible_rollouts(actor: Actor) -> QuerySet[Rollout]:
    """Return the rollouts that the actor may see, newest first. One that spans sites needs a role in each."""
    rollouts = Rollout.objects.select_related("cluster").order_by("-created_at")
    return rollouts if actor.may(Role.VIEWER) else rollouts.filter(site_ids__contained_by=actor.site_ids)


def rollouts_with_waves(actor: Actor) -> QuerySet[Rollout]:
    waves = Prefetch("waves", Wave.objects.with_progress(), "shown_waves")
    # Django fills a cached property of that name, which its type stubs take for a clash.
    return visible_rollouts(actor).prefetch_related(waves)  # type: ignore[no-redef]


def get_rollout(actor: Actor, rollout_id: UUID | str) -> Rollout:
    if rollout := visible_rollouts(actor).filter(pk=rollout_id).first():
        return rollout
    raise NotFound(f"There is no rollout with the id {rollout_id}.")


def rollout_hosts(actor: Actor, rollout_id: UUID | str) -> QuerySet[RolloutHost]:
    return get_rollout(actor, rollout_id).hosts.select_related("wave").defer("plan", "wave__gate").order_by("id")


@transaction.atomic
def request_rollout(actor: Actor, data: Any, *, key: str | None = None) -> Rollout:
    """Queue a rollout. Its hosts are fixed now, and one that refuses the operation now is left alone for good."""
    actor.require_anywhere(Role.OPERATOR)
    request = validate(RolloutRequestSerializer, data)
    earlier, identity = earlier_request(Rollout, actor, key, request)
    return earlier or open_rollout(actor, build_plan(actor, request), **identity)


def open_rollout(actor: Actor, plan: RolloutPlan, **fields: Any) -> Rollout:
    """Store a plan as a queued rollout that has these further fields. Call this in a transaction."""
    if plan.request.get("dry_run"):
        raise InvalidInput({"dry_run": ["A dry run starts nothing. Leave this out to start the rollout."]})
    if not plan.waves:
        first = plan.refused[0].error
        raise Conflict(f"Every host refuses this, so no rollout was started. {first.detail}", code=first.code)
    shown, secret = split_params(plan.action, plan.params)
    options = {name: plan.request[name] for name in _OPTIONS if name in plan.request}
    rollout = Rollout(kind=plan.action.kind, params=shown, cluster=plan.cluster, **options, **fields)
    rollout.actor, rollout.user_id, rollout.reason = actor.name, actor.user_id, context.reason.get()
    rollout.secret_params, rollout.http_check = secret, plan.request.get("http_check", {})
    hosts = [*(host for wave in plan.waves for host in wave.hosts), *(each.host for each in plan.refused)]
    rollout.site_ids = sorted({*(host.site_id for host in hosts), *(plan.cluster.site_ids if plan.cluster else ())})
    rollout.save(force_insert=True)
    _store_waves(rollout, plan)
    return announce(actor, "queued", rollout)


def _store_waves(rollout: Rollout, plan: RolloutPlan) -> None:
    def row(host: Host, **fields: Any) -> RolloutHost:
        return RolloutHost(rollout=rollout, host_id=host.pk, subject_id=str(host.pk), subject_name=host.name, **fields)

    copied = ("number", "name", "canary", "control_plane", "site", "failure_domain")
    waves = [Wave(rollout=rollout, **{name: getattr(planned, name) for name in copied}) for planned in plan.waves]
    Wave.objects.bulk_create(waves, batch_size=1000)
    rows = [
        row(host, wave=wave, plan=plan.plans[host.pk])
        for wave, planned in zip(waves, plan.waves, strict=True)
        for host in planned.hosts
    ]
    rows += [
        row(host, state=RolloutHostState.SKIPPED, stage=HostStage.DONE, error_code=why.code, error_detail=why.detail)
        for host, why in plan.refused
    ]
    RolloutHost.objects.bulk_create(rows, batch_size=1000)
    analyze_after_writing(len(rows), RolloutHost, Wave)


def _locked(actor: Actor, rollout_id: UUID | str, refusal: Callable[[Rollout], Conflict | None]) -> Rollout:
    rollout = get_rollout(actor, rollout_id)
    actor.require_each(ACTIONS[rollout.kind].role, Site.objects.filter(pk__in=rollout.site_ids).order_by("name"))
    actor.require_anywhere(Role.OPERATOR)
    rollout = locked_rollout(rollout_id)
    if refused := refusal(rollout):
        raise refused
    return rollout


def _requested(actor: Actor, verb: str, rollout: Rollout, changes: dict[str, Any] | None = None) -> Rollout:
    rollout.revision += 1
    return announce(actor, verb, rollout, changes)


def _go_on(rollout: Rollout) -> None:
    rollout.state = OperationState.RUNNING if rollout.started_at else OperationState.QUEUED
    rollout.waits_for = rollout.note = ""


@transaction.atomic
def pause_rollout(actor: Actor, rollout_id: UUID | str) -> Rollout:
    """Pause a rollout. Operations that have begun go on, and no other begins."""
    rollout = _locked(actor, rollout_id, controls.ended_refusal)
    if rollout.ending or rollout.state == OperationState.WAITING:
        return rollout
    rollout.state, rollout.waits_for, rollout.note = OperationState.WAITING, WaitsFor.PAUSED, f"{actor.name} paused it."
    return _requested(actor, "paused", rollout)


@transaction.atomic
def resume_rollout(actor: Actor, rollout_id: UUID | str) -> Rollout:
    """Resume a paused rollout. A gate that failed is checked again, and the failures that paused it are accepted."""
    rollout = _locked(actor, rollout_id, controls.resume_refusal)
    if rollout.state != OperationState.WAITING:
        return rollout
    # Whoever paused it by hand may not have seen the hosts that failed afterwards.
    if rollout.waits_for in (WaitsFor.TOO_MANY_FAILURES, WaitsFor.GATE_FAILED):
        rollout.accepted_failures = rollout.hosts.filter(state=RolloutHostState.FAILED).count()
    _go_on(rollout)
    return _requested(actor, "resumed", rollout)


@transaction.atomic
def confirm_rollout(actor: Actor, rollout_id: UUID | str) -> Rollout:
    """Approve the wave that the rollout waits at, so that the next one starts."""
    rollout = _locked(actor, rollout_id, controls.confirm_refusal)
    waves = rollout.waves.filter(stage=WaveStage.APPROVAL, approved_by="")
    changes = {f"wave {wave.number}": {"before": "waiting", "after": "approved"} for wave in waves}
    waves.update(approved_by=actor.name)
    _go_on(rollout)
    return _requested(actor, "confirmed", rollout, changes)


@transaction.atomic
def cancel_rollout(actor: Actor, rollout_id: UUID | str) -> Rollout:
    """Cancel a rollout. No other host starts, and its workflow cancels the open operations and uncordons the Nodes."""
    rollout = _locked(actor, rollout_id, controls.ended_refusal)
    if rollout.ending == OperationState.CANCELLED:
        return rollout
    _go_on(rollout)
    rollout.ending, rollout.cancelled_by = OperationState.CANCELLED, actor.name
    rollout.note = f"{actor.name} cancelled it."
    return _requested(actor, "cancelling", rollout)


@transaction.atomic
def skip_host(actor: Actor, rollout_id: UUID | str, data: Any) -> Rollout:
    """Take the host in `data` out of the rollout, so that no wave or gate waits for it. A paused rollout stays so."""
    rollout = _locked(actor, rollout_id, controls.ending_refusal)
    (host_id,) = host_ids(actor, [validate(SkipSerializer, data)["host"]], "host")
    # The feed gives a host its operation under the batch's lock.
    batches = Batch.objects.filter(wave__rollout=rollout, state__in=OPEN_STATES)
    list(batches.select_for_update(no_key=True, of=["self"]).order_by("pk").values_list("pk"))
    row = rollout.hosts.select_for_update(no_key=True).filter(subject_id=str(host_id)).first()
    if row is None:
        raise InvalidInput({"host": ["This host is not in the rollout. Its hosts/ lists those that are."]})
    if row.state == RolloutHostState.SKIPPED:
        return rollout
    if refused := controls.skip_refusal(rollout, row):
        raise refused
    if row.state == RolloutHostState.FAILED:
        rollout.accepted_failures = max(rollout.accepted_failures - 1, 0)
    changes = {row.subject_name: {"before": row.state, "after": RolloutHostState.SKIPPED}}
    row.error_detail = f"{actor.name} skipped it, when it was {row.state}. {row.error_detail}".strip()
    row.state, row.error_code = RolloutHostState.SKIPPED, "skipped"
    row.save(update_fields=["state", "error_code", "error_detail"])
    return _requested(actor, "host_skipped", rollout, changes)


def hosts_to_retry(rollout: Rollout) -> QuerySet[RolloutHost]:
    """Return the failed hosts that `retry_failed` would take. A rollout that was cancelled or restored has none."""
    if controls.retry_refusal(rollout):
        return rollout.hosts.none()
    return rollout.hosts.filter(state=RolloutHostState.FAILED, stage=HostStage.DONE).exclude(host=None)


@transaction.atomic
def retry_failed(actor: Actor, rollout_id: UUID | str) -> Rollout:
    """Queue the failed hosts again in their waves, with their first plans, and go on. A failed rollout opens again."""
    if get_rollout(actor, rollout_id).updates_cluster:
        hold_until_commit(Lock.PLACEMENT)
    rollout = _locked(actor, rollout_id, controls.retry_refusal)
    if rollout.updates_cluster and rollout.cluster and not rollout.is_open and (busy := busy_refusal(rollout.cluster)):
        raise busy
    retried = hosts_to_retry(rollout).update(
        state=RolloutHostState.QUEUED, stage=HostStage.PENDING, operation=None, error_code="", error_detail=""
    )
    if not retried:
        raise Conflict("The rollout has no failed host that could be retried now.", code="wrong_state")
    rollout.accepted_failures = max(rollout.accepted_failures - retried, 0)
    was_open = rollout.is_open
    _go_on(rollout)
    if not was_open:
        rollout.state, rollout.ending, rollout.finished_at = OperationState.QUEUED, "", None
    return _requested(actor, "retried", rollout)
