"""Makes one pass over a wave whose hosts are under way. The worker repeats it, and drains the Nodes in between."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from inventory.base.errors import IronyardError
from inventory.base.reasons import with_reason
from inventory.models import (
    OPEN_STATES,
    Batch,
    BatchItem,
    HostStage,
    OperationState,
    Rollout,
    RolloutHost,
    RolloutHostState,
    Site,
    WaitsFor,
    Wave,
    WaveStage,
)
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.policy.rollouts import window
from inventory.policy.rollouts.gates import first_few
from inventory.services.batches.batch_requests import open_batch
from inventory.services.batches.changed_hosts import actor_of
from inventory.services.rollouts import host_stages, places
from inventory.services.rollouts.host_stages import NodeWork
from inventory.services.rollouts.progress import Next, changing, is_overtaken, pause, pending_hosts, wait_for_person
from inventory.services.rollouts.rollout_rows import announce, locked_rollout, recount
from inventory.services.rollouts.wave_batches import hold_of

# A wave in which no host could start for this long, inside its change window, pauses its rollout.
STALL_TIMEOUT = timedelta(hours=6)
_FOR_AN_ITEM = ("rollout", "subject_id", "subject_name", "plan", "host__site")


@dataclass
class Pass:
    revision: int
    # What the workflow does next. While it is None, the wave needs another pass.
    next: Next | None = None
    work: list[tuple[RolloutHost, NodeWork]] = field(default_factory=list)
    # The cluster of each host that has work, by row. Each cluster's API server is called on threads of its own.
    clusters: dict[int, int | None] = field(default_factory=dict)


@dataclass
class _Places:
    """The hosts that hold places after a pass, and what they wait for."""

    rows: list[RolloutHost]
    not_back: dict[RolloutHost, str]
    # Whether an operation has been created and has not ended.
    operating: bool
    # Whether a host was with its batch before this pass, so that the batch's note can be about it.
    drained: bool
    moved: bool
    # Whether any of them has failed, including those that have just given up their places.
    failed: bool


@transaction.atomic
def advance(rollout_id: str, number: int, revision: int | None, node_waits: Mapping[int, str]) -> Pass:
    """Move the hosts on, and give out the places that are free.

    `revision` is that of the activity's last pass, and `node_waits` has what its drains wait for, by row. Wave 0
    stands for a rollout that is ending.
    """
    rollout = locked_rollout(rollout_id)
    if not rollout.is_open:
        return Pass(rollout.revision, Next(leaves_wave=True))
    if revision not in (None, rollout.revision):
        # Signals add to the history, and the workflow can continue as new only between activities.
        return Pass(rollout.revision, Next("A person changed the rollout.", wait_seconds=0))
    wave = rollout.waves.filter(number=number).first()
    with changing(rollout, wave) as changes:
        held = hold_of(rollout) is not None
        standing = _follow_hosts(rollout, held)
        changes.of_hosts = standing.moved
        if revision is None:
            _prepare(rollout, wave)
        if revision is None or standing.failed:
            recount(rollout)
        _pause_if_due(rollout, standing)
        overtaken = wave is None or is_overtaken(wave)
        claimed = places.Wait()
        if wave and not overtaken and not hold_of(rollout) and len(standing.rows) < rollout.max_unavailable:
            claimed = places.claim(wave.pk)
            standing.rows = host_stages.holding_places(rollout)
            changes.of_hosts |= _hand_over(rollout, [row for row in standing.rows if _needs_no_drain(row)])
            # Announcing a change counts the hosts too.
            if not changes.of_hosts:
                recount(rollout)
        if wave and not rollout.ending:
            _note_wait(rollout, wave, standing, claimed, node_waits)
    result = Pass(rollout.revision)
    for row in standing.rows:
        if work := host_stages.node_work(row, hold_of(rollout) is not None):
            result.work.append((row, work))
            result.clusters[row.pk] = row.host.cluster_id if row.host else None
    # A host that was overdue has paused the rollout, and is not watched again until a person acts.
    paused = rollout.state == OperationState.WAITING
    if all(paused and row in standing.not_back and row.stage_since is None for row in standing.rows):
        result.next = _next_when_quiet(rollout, wave, overtaken)
    return result


def _follow_hosts(rollout: Rollout, held: bool) -> _Places:
    rows = host_stages.holding_places(rollout)
    before = [(row.stage, row.state) for row in rows]
    items = host_stages.latest_items([row for row in rows if row.stage == HostStage.OPERATING])
    not_back = host_stages.follow(rollout, rows, items, held)
    return _Places(
        [row for row in rows if row.stage not in (HostStage.PENDING, HostStage.DONE)],
        not_back,
        operating=any(item.operation_id and item.state in OPEN_STATES for item in items.values()),
        drained=any(row.stage == HostStage.OPERATING for row in rows),
        moved=before != [(row.stage, row.state) for row in rows],
        failed=any(row.state == RolloutHostState.FAILED for row in rows),
    )


def _prepare(rollout: Rollout, wave: Wave | None) -> None:
    """Do what is due when a wave begins, when its window opens, and after each request of a person."""
    rollout.hosts.filter(stage=HostStage.PENDING, state=RolloutHostState.SKIPPED).update(stage=HostStage.DONE)
    if wave is None or hold_of(rollout) or not pending_hosts(rollout).filter(wave=wave).exists():
        return
    actor, sites = actor_of(rollout), Site.objects.filter(pk__in=wave.hosts.values("host__site")).order_by("name")
    if lacking := actor.lacks_any(ACTIONS[rollout.kind].role, sites):
        cause = f"{rollout.actor}, who asked for the rollout, may no longer start wave {wave.number}. {lacking.detail}"
        pause(rollout, WaitsFor.FORBIDDEN, f"{cause} Then resume the rollout, or cancel it.")
        return
    wave.stage = WaveStage.RUNNING
    _open_batch(rollout, wave, pending_hosts(rollout).filter(wave=wave))


def _open_batch(rollout: Rollout, wave: Wave, rows: QuerySet[RolloutHost]) -> None:
    """Open a batch for those of the hosts that no batch of the wave has yet to start."""
    unstarted = BatchItem.objects.filter(batch__wave=wave, state=OperationState.QUEUED, operation=None)
    lacking = rows.exclude(Exists(unstarted.filter(subject_id=OuterRef("subject_id"))))
    items = [
        BatchItem(host=row.host, subject_id=row.subject_id, subject_name=row.subject_name, plan=row.plan)
        for row in lacking.select_related("host").only(*_FOR_AN_ITEM).order_by("pk")
    ]
    if items:
        batch = Batch(kind=rollout.kind, params=rollout.params, wave=wave, concurrency=rollout.max_unavailable)
        batch.actor, batch.user_id, batch.secret_params = rollout.actor, rollout.user_id, rollout.secret_params
        with with_reason(rollout.reason):
            # It names its rollout, so it is for those who see the rollout.
            open_batch(SYSTEM, batch, items, site_ids=rollout.site_ids)


def _pause_if_due(rollout: Rollout, standing: _Places) -> None:
    failures = rollout.counts[RolloutHostState.FAILED] - rollout.accepted_failures
    if failures > rollout.max_failures and rollout.state == OperationState.RUNNING:
        failed = rollout.hosts.filter(state=RolloutHostState.FAILED).order_by("-pk")[: min(failures, 3)]
        causes = " ".join(f"{row} failed: {row.error_detail}" for row in failed)
        pause(
            rollout,
            WaitsFor.TOO_MANY_FAILURES,
            f"More hosts have failed ({failures}) than max_failures allows ({rollout.max_failures}). {causes} "
            "Retry or skip them, resume without them, or cancel the rollout.",
        )
    if overdue := [row for row in standing.not_back if host_stages.is_overdue(row)]:
        pause(
            rollout,
            WaitsFor.GATE_FAILED,
            f"Not every host came back after its operation. {first_few([standing.not_back[row] for row in overdue])} "
            "Fix the cause or skip the host, then resume the rollout.",
        )
        for row in overdue:
            row.stage_since = None
            row.save(update_fields=["stage_since"])


def _note_wait(
    rollout: Rollout, wave: Wave, standing: _Places, claimed: places.Wait, node_waits: Mapping[int, str]
) -> None:
    """Show what the wave waits for, and pause the rollout if no host could start for too long."""
    hold, now = hold_of(rollout), timezone.now()
    if hold:
        if hold.code != WaitsFor.WINDOW:
            wave.stage_since = None
        else:
            rollout.waits_for, rollout.note = hold if pending_hosts(rollout).filter(wave=wave).exists() else ("", "")
        return
    drains = [f"{row}: {node_waits[row.pk]}" for row in standing.rows if node_waits.get(row.pk)]
    notes = wave.batches.filter(state__in=OPEN_STATES).exclude(note="").values_list("note", flat=True)
    if drains:
        code, note = WaitsFor.DRAIN.value, first_few(drains)
    elif standing.drained and not standing.operating and (note := notes.first() or ""):
        code = WaitsFor.AVAILABILITY.value
    elif standing.not_back:
        code, note = WaitsFor.GATE.value, first_few(list(standing.not_back.values()))
    else:
        code, note = claimed
    rollout.waits_for, rollout.note = code, note
    # An operation, a drain and a host's return each have a deadline of their own.
    if not note or standing.operating or drains or standing.not_back:
        wave.stage_since = None
    elif wave.stage_since is None:
        wave.stage_since = now
    elif window.time_open(rollout.window, wave.stage_since, now) > STALL_TIMEOUT:
        wave.stage_since, hours = None, STALL_TIMEOUT // timedelta(hours=1)
        way_out = "Fix the cause or skip the hosts, then resume the rollout."
        pause(rollout, WaitsFor(code), f"No host could start for {hours} hours. {note} {way_out}")


def _next_when_quiet(rollout: Rollout, wave: Wave | None, overtaken: bool) -> Next | None:
    if rollout.state == OperationState.WAITING:
        return wait_for_person(rollout)
    if wave is None or rollout.ending or overtaken:
        return Next(leaves_wave=True)
    if not pending_hosts(rollout).filter(wave=wave).exists():
        # A host that its claim has just refused may be one failure too many, which the next pass finds.
        too_many = rollout.counts[RolloutHostState.FAILED] - rollout.accepted_failures > rollout.max_failures
        return None if too_many else Next("Every host of the wave has ended.")
    now = timezone.now()
    if note := window.waiting_note(rollout.window, now):
        return Next(note, wait_seconds=(window.next_opening(rollout.window, now) - now).total_seconds())
    return None


@transaction.atomic
def record_drained(row: RolloutHost) -> None:
    """Hand a drained host to its wave's batch, unless a person has stepped in meanwhile."""
    rollout = locked_rollout(row.rollout_id)
    draining = rollout.hosts.filter(pk=row.pk, stage=HostStage.DRAINING, state=RolloutHostState.RUNNING)
    if not hold_of(rollout) and _hand_over(rollout, list(draining)):
        announce(SYSTEM, "updated", rollout)


def _needs_no_drain(row: RolloutHost) -> bool:
    starting = (row.stage, row.state) == (HostStage.DRAINING, RolloutHostState.RUNNING)
    return starting and not (row.cordoned or (row.host and row.host.cluster_id))


def _hand_over(rollout: Rollout, rows: list[RolloutHost]) -> bool:
    """Let the feed create these hosts' operations, and return whether there are any."""
    items = host_stages.latest_items(rows)
    for row in rows:
        item = items.get(row.subject_id)
        if (item is None or item.operation_id or item.state != OperationState.QUEUED) and row.wave:
            _open_batch(rollout, row.wave, rollout.hosts.filter(pk=row.pk))
        row.stage = HostStage.OPERATING
    return bool(rollout.hosts.filter(pk__in=[row.pk for row in rows]).update(stage=HostStage.OPERATING))


@transaction.atomic
def record_node_failure(row: RolloutHost, work: NodeWork, error: IronyardError) -> None:
    """Fail a host that could not be drained. A Node left cordoned is no reason to repeat its host's operation."""
    rollout = locked_rollout(row.rollout_id)
    if not rollout.is_open:
        return
    if work == NodeWork.DRAIN:
        host_stages.fail(row, error)
    elif rollout.ending:
        rollout.note = f"{rollout.note} {error.detail}".strip()[:2000]
    else:
        pause(rollout, WaitsFor.GATE_FAILED, error.detail)
    announce(SYSTEM, "updated", rollout)
