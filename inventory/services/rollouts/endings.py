"""Ends a rollout, once none of its hosts holds a place."""

from uuid import UUID

from django.db import transaction
from django.utils import timezone

from inventory.models import HostStage, OperationState, Rollout, RolloutHostState, WaveStage
from inventory.policy.access import SYSTEM, Actor
from inventory.services.rollouts.host_stages import UNFINISHED
from inventory.services.rollouts.rollout_rows import announce, locked_rollout, recount

# Temporal does not say who made a request. No user can have this name.
TEMPORAL = Actor("(temporal)", SYSTEM.grants)
TERMINATED = "Its workflow was terminated in Temporal. Ask again for the hosts that are left, if they are still wanted."


@transaction.atomic
def end_as_terminated(rollout_id: UUID) -> None:
    """Start no other host. A new run of the workflow then cancels the open operations and uncordons the Nodes."""
    rollout = locked_rollout(rollout_id)
    if rollout.is_open and not rollout.ending:
        rollout.state, rollout.ending = OperationState.RUNNING, OperationState.FAILED
        rollout.waits_for, rollout.note, rollout.cancelled_by = "", TERMINATED, TEMPORAL.name
        announce(TEMPORAL, "cancelling", rollout)


@transaction.atomic
def end_rollout(rollout_id: str) -> Rollout:
    """End the rollout and return it. It stays open if failed hosts were retried at the last moment."""
    rollout, now = locked_rollout(rollout_id), timezone.now()
    left = rollout.hosts.filter(state__in=UNFINISHED)
    if not rollout.is_open or (not rollout.ending and left.exists()):
        return rollout
    left.update(
        state=RolloutHostState.CANCELLED,
        stage=HostStage.DONE,
        error_code="cancelled",
        error_detail="It was not started before its rollout ended.",
    )
    cut_short = rollout.waves.exclude(stage=WaveStage.DONE)
    cut_short.update(state=OperationState.CANCELLED, stage=WaveStage.DONE, finished_at=now, stage_since=None)
    recount(rollout)
    failures = rollout.counts[RolloutHostState.FAILED]
    rollout.state = rollout.ending or (OperationState.FAILED if failures else OperationState.SUCCEEDED)
    rollout.finished_at, rollout.waits_for = now, ""
    if not rollout.ending:
        rollout.note = f"Hosts that failed: {failures}. Retry them once the cause is fixed." if failures else ""
        if skipped := rollout.counts[RolloutHostState.SKIPPED]:
            rollout.note = f"{rollout.note} Hosts that were refused or skipped: {skipped}.".strip()
    # Only a retry of failed hosts could still need them.
    if rollout.ending or not failures:
        rollout.secret_params = {}
    return announce(SYSTEM, rollout.state, rollout)
