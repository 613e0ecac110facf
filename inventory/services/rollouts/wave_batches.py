"""What the batch feed and admission ask about a batch that is a rollout's wave."""

from typing import NamedTuple

from django.utils import timezone

from inventory.models import (
    Batch,
    BatchItem,
    Host,
    HostStage,
    OperationState,
    Rollout,
    RolloutHost,
    RolloutHostState,
    WaitsFor,
)
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.quorum import quorum_wait
from inventory.policy.moves.deferral import recovery_of
from inventory.policy.rollouts import availability, window
from inventory.services.batches.batch_queries import drained, items_of, move_count, unstarted


class Hold(NamedTuple):
    code: str
    note: str


def hold_of(rollout: Rollout) -> Hold | None:
    """Return why the rollout may start no host now, or None."""
    if rollout.ending or not rollout.is_open:
        return Hold("", "The rollout starts no more hosts.")
    if rollout.state != OperationState.RUNNING:
        return Hold(rollout.waits_for, "Waiting for the rollout to be resumed.")
    note = window.waiting_note(rollout.window, timezone.now())
    return Hold(WaitsFor.WINDOW, note) if note else None


def why_busy(host: Host) -> str:
    """Say what other work the host waits for, or return ""."""
    if recovery := recovery_of(host):
        return f"Waiting for the {ACTIONS[recovery.kind].name} of {recovery.subject_name} to move {host}."
    return f"Waiting for the open operation of {host}." if host.operation_id else ""


def why_held(batch: Batch, host: Host, plan: dict[str, object], *, admitting: bool = False) -> str:
    """Say what a host of the batch waits for, of its rollout and of its cluster's quorum, or return ""."""
    if batch.wave and (hold := hold_of(batch.wave.rollout)):
        return hold.note
    if batch.wave and not admitting and (busy := why_busy(host)):
        return busy
    if not (batch.waits_for_quorum and host.cluster_id):
        return ""
    # Those that are only drained are left out, or two of them could wait for each other.
    lost = availability.lost_to_rollouts(host, [HostStage.RETURNING])
    return quorum_wait(
        host, batch.kind, batch.params, plan, admitting=admitting, also_lost=lost, for_rollout=bool(batch.wave)
    )


def news_for_rollout(batch: Batch) -> object:
    """Return a value that changes whenever the batch's rollout has something to act on or to show."""
    under_way = (OperationState.QUEUED, OperationState.RUNNING)
    return batch.pk, batch.note, {state: items for state, items in batch.counts.items() if state not in under_way}


def link_operation(batch: Batch, item: BatchItem) -> None:
    assert batch.wave
    row = RolloutHost.objects.filter(rollout=batch.wave.rollout_id, subject_id=item.subject_id)
    row.update(operation=item.operation)


def follow_rollout(batch: Batch) -> None:
    """Bring the items of a wave's batch in line with its hosts, and its counts too.

    The caller has locked the rollout and the batch.
    """
    assert batch.wave
    if batch.counts[OperationState.FAILED]:
        _requeue_superseded(batch)
    ended = batch.wave.rollout.hosts.filter(
        wave=batch.wave, state__in=[RolloutHostState.SKIPPED, RolloutHostState.FAILED]
    )
    if hosts := list(ended.values_list("host", "subject_id")):
        unwanted, detail = unstarted(batch).filter(items_of(hosts)), "It was not started. See its rollout."
        cancelled = unwanted.update(state=OperationState.CANCELLED, error_code="cancelled", error_detail=detail)
        move_count(batch, OperationState.QUEUED, OperationState.CANCELLED, cancelled)


def _requeue_superseded(batch: Batch) -> None:
    """A failover ends the operations that are queued on its Ironic. They sent nothing, so their hosts can wait."""
    superseded = batch.items.filter(state=OperationState.FAILED, error_code="superseded", operation__started_at=None)
    for item in superseded.filter(drained(batch)):
        item.operation, item.state, item.error_code, item.error_detail = None, OperationState.QUEUED, "", ""
        item.save(update_fields=["operation", "state", "error_code", "error_detail"])
        move_count(batch, OperationState.FAILED, OperationState.QUEUED)
        link_operation(batch, item)
