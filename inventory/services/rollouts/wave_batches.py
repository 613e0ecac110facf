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
from inventory.services.batches.batch_queries import drained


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


def link_operation(batch: Batch, item: BatchItem) -> None:
    RolloutHost.objects.filter(wave=batch.wave_id, subject_id=item.subject_id).update(operation=item.operation)


def follow_rollout(batch: Batch) -> None:
    """Bring the items of a wave's batch in line with its hosts. The caller has locked the rollout and the batch."""
    assert batch.wave
    # A failover ends the operations that are queued on its Ironic. They sent nothing, so their hosts can wait for it.
    superseded = batch.items.filter(state=OperationState.FAILED, error_code="superseded", operation__started_at=None)
    for item in superseded.filter(drained(batch)):
        item.operation, item.state, item.error_code, item.error_detail = None, OperationState.QUEUED, "", ""
        item.save(update_fields=["operation", "state", "error_code", "error_detail"])
        link_operation(batch, item)
    ended = batch.wave.hosts.filter(state__in=[RolloutHostState.SKIPPED, RolloutHostState.FAILED])
    batch.items.filter(state=OperationState.QUEUED, operation=None, subject_id__in=ended.values("subject_id")).update(
        state=OperationState.CANCELLED, error_code="cancelled", error_detail="It was not started. See its rollout."
    )
