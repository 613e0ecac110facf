"""Moves a rollout's hosts on from the places that they were given: to their operations, back, and to their end."""

from datetime import timedelta
from enum import Enum, auto

from django.utils import timezone

from inventory.base.errors import IronyardError
from inventory.models import OPEN_STATES, BatchItem, HostStage, OperationState, Rollout, RolloutHost, RolloutHostState
from inventory.models.rollouts import UNAVAILABLE_STAGES
from inventory.policy.rollouts import gates
from inventory.policy.rollouts.availability import LEFT_ALONE
from inventory.services.batches.batch_queries import items_of

# How long a host may take to be back after its operation, which has already seen it powered.
RETURN_TIMEOUT = timedelta(minutes=1)
# A cluster's machine has this long after its boot time, and so has a host of which there is no current reading.
SLOW_RETURN_TIMEOUT = timedelta(minutes=20)
UNFINISHED = (RolloutHostState.QUEUED, RolloutHostState.RUNNING, RolloutHostState.WAITING)
_MOVED = ("stage", "stage_since", "returned_at", "state", "error_code", "error_detail")


class NodeWork(Enum):
    """What the worker has to do to a host's Node before the host can move on."""

    DRAIN = auto()
    UNCORDON = auto()


def holding_places(rollout: Rollout) -> list[RolloutHost]:
    """Return the hosts that hold places, locked so that no drain records a cordon on one that is being put back."""
    rows = rollout.hosts.filter(stage__in=UNAVAILABLE_STAGES).select_related("host").defer("host__hardware")
    return list(rows.select_for_update(no_key=True, of=["self"]).order_by("pk"))


def latest_items(rows: list[RolloutHost]) -> dict[str, BatchItem]:
    """Return each host's item in the newest batch of its wave that has one, by the host's id."""
    if not rows:
        return {}
    wanted = items_of((row.host_id, row.subject_id) for row in rows)
    items = BatchItem.objects.filter(wanted, batch__wave__in={row.wave_id for row in rows}).defer("plan")
    return {item.subject_id: item for item in items.order_by("pk")}


def node_work(row: RolloutHost, held: bool) -> NodeWork | None:
    """Return what is due for the host's Node. While the rollout is `held`, no Node is drained or kept drained."""
    if row.stage == HostStage.DRAINING and row.state in UNFINISHED and not held:
        return NodeWork.DRAIN
    over = row.stage == HostStage.DRAINING or (row.stage == HostStage.RETURNING and row.state not in UNFINISHED)
    return NodeWork.UNCORDON if over and (row.cordoned or row.drain.get("waits")) else None


def follow(
    rollout: Rollout, rows: list[RolloutHost], items: dict[str, BatchItem], held: bool
) -> dict[RolloutHost, str]:
    """Move the hosts as far as the records allow, and return why some are not back. The rollout is locked."""
    before = {row: _position(row) for row in rows}
    for row in rows:
        if row.stage == HostStage.OPERATING:
            _follow_item(rollout, row, items.get(row.subject_id), held)
    returning = [row for row in rows if row.stage == HostStage.RETURNING and row.state in UNFINISHED]
    # A rollout that is ending starts no other host, so it need not wait for these.
    not_back = {} if rollout.ending else gates.why_not_back(returning)
    for row in returning:
        if row in not_back:
            row.stage_since = row.stage_since or (None if rollout.state == OperationState.WAITING else timezone.now())
        else:
            row.state, row.returned_at = RolloutHostState.SUCCEEDED, timezone.now()
    for row in rows:
        if row.stage != HostStage.OPERATING and row not in not_back and not node_work(row, held):
            if row.state in UNFINISHED:
                row.stage, row.state = HostStage.PENDING, RolloutHostState.QUEUED
            else:
                row.stage = HostStage.DONE
        if before[row] != _position(row):
            row.save(update_fields=_MOVED)
    return not_back


def _position(row: RolloutHost) -> list[object]:
    return [getattr(row, name) for name in _MOVED]


def _follow_item(rollout: Rollout, row: RolloutHost, item: BatchItem | None, held: bool) -> None:
    unstarted = item is not None and item.operation_id is None and item.state == OperationState.QUEUED
    if item is None or (unstarted and (held or row.state not in UNFINISHED)):
        row.stage = HostStage.DRAINING
    elif item.state in OPEN_STATES:
        if row.state in UNFINISHED:
            row.state = RolloutHostState.WAITING if item.state == OperationState.WAITING else RolloutHostState.RUNNING
    else:
        row.stage, row.stage_since = HostStage.RETURNING, timezone.now()
        if row.state in UNFINISHED:
            row.state, row.error_code, row.error_detail = (
                _state_after(rollout, item),
                item.error_code,
                item.error_detail,
            )


def _state_after(rollout: Rollout, item: BatchItem) -> RolloutHostState:
    if item.state == OperationState.SUCCEEDED:
        return RolloutHostState.RUNNING
    if item.error_code in LEFT_ALONE and item.operation_id is None:
        return RolloutHostState.SKIPPED
    # An operation that someone cancelled by itself counts as a failure, since its host may be left down.
    cancelled = item.state == OperationState.CANCELLED and rollout.ending
    return RolloutHostState.CANCELLED if cancelled else RolloutHostState.FAILED


def is_overdue(row: RolloutHost) -> bool:
    """Return whether a host that is not back has had its time."""
    if row.stage_since is None or (waited := timezone.now() - row.stage_since) <= RETURN_TIMEOUT:
        return False
    if row.host and row.host.cluster:
        return waited > timedelta(seconds=row.host.cluster.boot_seconds) + SLOW_RETURN_TIMEOUT
    return waited > SLOW_RETURN_TIMEOUT or not gates.is_unknown(row)


def fail(row: RolloutHost, error: IronyardError) -> None:
    """Fail a host that was being drained. It keeps its place until its Node is uncordoned."""
    draining = RolloutHost.objects.filter(pk=row.pk, stage=HostStage.DRAINING, state__in=UNFINISHED)
    draining.update(state=RolloutHostState.FAILED, error_code=error.code, error_detail=error.detail)
