"""Records a rollout's way from wave to wave: the beginning, the gate, the soak time and the approval of each.

Its workflow calls these in order. Each is safe to repeat, and says what the workflow is to do next.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone

from inventory.models import (
    Approval,
    HostStage,
    OperationState,
    Rollout,
    RolloutHost,
    RolloutHostState,
    WaitsFor,
    Wave,
    WaveStage,
)
from inventory.policy.access import SYSTEM
from inventory.policy.rollouts.availability import LEFT_ALONE
from inventory.policy.rollouts.gates import Check, Result
from inventory.services.rollouts.rollout_rows import announce, current_wave, locked_rollout

# A workflow that waits for a person also reads its row this often, and so notices a restore.
REREAD = timedelta(days=1)
# A gate that gets no current reading for this long fails.
READING_TIMEOUT = timedelta(minutes=20)
_NO_CANARY = "No host of the canary was operated on, so the next wave would be the first to get the change."
_SHOWN = ("state", "waits_for", "note", "counts", "started_at")
_SHOWN_OF_WAVE = ("state", "stage", "gate", "soak_until", "started_at", "finished_at")


@dataclass(frozen=True)
class Next:
    """By default the workflow goes on to the wave's next stage."""

    detail: str = ""
    # It waits this long or for a signal, and then repeats the stage.
    wait_seconds: float | None = None
    # It asks again which wave is due.
    leaves_wave: bool = False


@dataclass
class Changes:
    of_hosts: bool = False


@contextmanager
def changing(rollout: Rollout, wave: Wave | None) -> Iterator[Changes]:
    """Save and announce what the block changes in a locked rollout and its wave. If nothing, write nothing."""

    def shown() -> list[object]:
        return [*_values(rollout, _SHOWN), *_values(wave, _SHOWN_OF_WAVE)]

    before, since, changes = shown(), wave and wave.stage_since, Changes()
    was_waiting, had_started = rollout.state == OperationState.WAITING, rollout.started_at
    # A rollout that was paused before it started, or is retried after its end, comes back as queued.
    if rollout.state == OperationState.QUEUED:
        rollout.state, rollout.started_at = OperationState.RUNNING, rollout.started_at or timezone.now()
        rollout.save(update_fields=["state", "started_at"])
    yield changes
    changed = shown() != before
    if wave and (changed or wave.stage_since != since):
        wave.save(force_update=True)
    if rollout.state == OperationState.WAITING and not was_waiting:
        announce(SYSTEM, "waiting" if rollout.waits_for == WaitsFor.APPROVAL else "paused", rollout)
    elif changed or changes.of_hosts:
        announce(SYSTEM, "started" if rollout.started_at and not had_started else "updated", rollout)


def _values(row: Model | None, names: Sequence[str]) -> list[object]:
    return [getattr(row, name, None) for name in names]


def pause(rollout: Rollout, waits_for: WaitsFor, note: str) -> None:
    """Make a locked rollout wait for a person. One that already does keeps its first cause."""
    if rollout.state == OperationState.RUNNING and not rollout.ending:
        rollout.state, rollout.waits_for, rollout.note = OperationState.WAITING, waits_for, note
        rollout.save(update_fields=["state", "waits_for", "note"])


def wait_for_person(rollout: Rollout) -> Next:
    return Next(rollout.note, wait_seconds=REREAD.total_seconds())


def pending_hosts(rollout: Rollout) -> QuerySet[RolloutHost]:
    return rollout.hosts.filter(stage=HostStage.PENDING, state=RolloutHostState.QUEUED)


def is_overtaken(wave: Wave) -> bool:
    """Return whether an earlier wave has hosts to retry, which go first."""
    return pending_hosts(wave.rollout).filter(wave__number__lt=wave.number).exists()


@transaction.atomic
def begin_wave(rollout_id: str) -> Wave | None:
    """Return the wave that is due, or None if the rollout is to end. Waves with hosts to retry are opened again."""
    rollout = locked_rollout(rollout_id)
    if rollout.ending or not rollout.is_open:
        return None
    retried = rollout.waves.filter(pk__in=pending_hosts(rollout).values("wave"))
    retried.exclude(stage__in=[WaveStage.PENDING, WaveStage.RUNNING]).update(
        stage=WaveStage.PENDING, gate=[], soak_until=None, approved_by="", finished_at=None, stage_since=None
    )
    if (wave := current_wave(rollout)) is None:
        return None
    set_aside = rollout.waves.exclude(stage=WaveStage.DONE).exclude(pk=wave.pk).exclude(state=OperationState.QUEUED)
    set_aside.update(stage=WaveStage.PENDING, state=OperationState.QUEUED, stage_since=None)
    with changing(rollout, wave):
        if wave.stage == WaveStage.PENDING:
            wave.state, wave.stage = OperationState.RUNNING, WaveStage.RUNNING
            wave.started_at = wave.started_at or timezone.now()
    return wave


def _locked_wave(rollout_id: str, number: int) -> tuple[Rollout, Wave, Next | None]:
    """Return the rows, and what the workflow must do in place of the stage if a person has stepped in."""
    rollout = locked_rollout(rollout_id)
    wave = rollout.waves.get(number=number)
    if rollout.ending or not rollout.is_open or pending_hosts(rollout).filter(wave__number__lte=number).exists():
        return rollout, wave, Next(leaves_wave=True)
    return rollout, wave, wait_for_person(rollout) if rollout.state == OperationState.WAITING else None


@transaction.atomic
def reach_gate(rollout_id: str, number: int) -> tuple[Wave, Next | None]:
    """Return the wave, and None if its gate is to be checked now."""
    rollout, wave, instead = _locked_wave(rollout_id, number)
    if instead is None:
        with changing(rollout, wave):
            wave.stage, wave.stage_since = WaveStage.GATE, timezone.now()
    return wave, instead


@transaction.atomic
def record_gate(checked: Wave, checks: list[Check], patient: bool) -> Next | None:
    """Store a gate's checks, and return None if they are to be made again. If `patient`, a failure is not final."""
    rollout, wave, instead = _locked_wave(str(checked.rollout_id), checked.number)
    if instead:
        return instead
    if rollout.revision != checked.rollout.revision:
        return Next("A person changed the rollout.", wait_seconds=0)
    failed = any(check["result"] == Result.FAILED for check in checks)
    causes = " ".join(check["detail"] for check in checks if check["result"] in (Result.FAILED, Result.WAITING))
    with changing(rollout, wave):
        wave.gate = checks
        rollout.waits_for, rollout.note = WaitsFor.GATE if causes else "", causes
        if not causes:
            return Next(" ".join(f"{check['name']}: {check['result']}." for check in checks))
        if (patient or not failed) and timezone.now() - (wave.stage_since or timezone.now()) <= READING_TIMEOUT:
            return None
        way_out = "Fix the cause, or retry or skip the hosts. Resuming checks the gate again."
        pause(rollout, WaitsFor.GATE_FAILED, f"The gate of wave {wave.number} ({wave}) failed. {causes} {way_out}")
    return wait_for_person(rollout)


@transaction.atomic
def soak_wave(rollout_id: str, number: int) -> Next:
    rollout, wave, instead = _locked_wave(rollout_id, number)
    if instead:
        return instead
    if not wave.hosts.exclude(operation=None).exists():
        return Next("No host was operated on.")
    with changing(rollout, wave):
        now = timezone.now()
        wave.soak_until = wave.soak_until or now + timedelta(seconds=rollout.soak_seconds)
        if wave.soak_until <= now:
            return Next("The soak time is over.")
        wave.stage, rollout.waits_for = WaveStage.SOAK, WaitsFor.SOAK
        rollout.note = f"Wave {wave.number} ({wave}) soaks until {wave.soak_until:%Y-%m-%d %H:%M:%S} UTC."
    return Next(rollout.note, wait_seconds=(wave.soak_until - now).total_seconds())


@transaction.atomic
def finish_wave(rollout_id: str, number: int) -> Next:
    """End the wave, once a person has approved it if the rollout asks for that."""
    rollout, wave, instead = _locked_wave(rollout_id, number)
    if instead:
        return instead
    with changing(rollout, wave):
        if wave.stage != WaveStage.DONE and _needs_approval(rollout, wave):
            wave.stage, wave.state = WaveStage.APPROVAL, OperationState.WAITING
            found = _NO_CANARY if _is_untried_canary(wave) else f"Wave {wave.number} ({wave}) has passed its gate."
            pause(rollout, WaitsFor.APPROVAL, f"{found} Confirm the rollout to approve, or cancel it.")
            return wait_for_person(rollout)
        failed = wave.hosts.filter(state=RolloutHostState.FAILED).exists()
        wave.stage, wave.state = WaveStage.DONE, OperationState.FAILED if failed else OperationState.SUCCEEDED
        wave.finished_at, wave.stage_since = wave.finished_at or timezone.now(), None
        rollout.waits_for = rollout.note = ""
    return Next(f"{wave.approved_by} approved it." if wave.approved_by else f"The wave has {wave.state}.")


def _needs_approval(rollout: Rollout, wave: Wave) -> bool:
    """Return whether this wave lacks an approval that it needs. None is needed if no host is left."""
    if wave.approved_by or not pending_hosts(rollout).exists():
        return False
    if _is_untried_canary(wave):
        return True
    # With no canary, the first wave stands in for it.
    return rollout.approve == Approval.EACH_WAVE or (rollout.approve == Approval.CANARY and wave.number == 1)


def _is_untried_canary(wave: Wave) -> bool:
    """Return whether every host of a canary was left alone, without a person having skipped any."""
    return wave.canary and not wave.hosts.exclude(state=RolloutHostState.SKIPPED, error_code__in=LEFT_ALONE).exists()


@transaction.atomic
def pause_after_bug(rollout_id: str, cause: str) -> None:
    """Pause with plain updates, since the bug may be in what announces a change."""
    rollouts = Rollout.objects.filter(pk=rollout_id, ending="", state__in=["queued", "running"])
    note = f"{cause} Resume the rollout to try again, or cancel it."
    rollouts.update(state=OperationState.WAITING, waits_for=WaitsFor.PAUSED, note=note)
