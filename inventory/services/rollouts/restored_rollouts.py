"""Stops the rollouts that were open in a backup."""

from django.utils import timezone

from inventory.models import OPEN_STATES, HostStage, OperationState, Rollout, RolloutHostState
from inventory.policy.access import SYSTEM
from inventory.services.rollouts.rollout_rows import announce

_STOPPED = "Ironyard was restored from a backup in which this was open. Its hosts may have changed since."


def stop_restored_rollouts(code: str, detail: str) -> None:
    """Fail each open rollout for good, and its open hosts with this error. Any of them may have run since.

    Their Nodes stay cordoned, and the rollout names them.
    """
    for rollout in Rollout.objects.filter(state__in=OPEN_STATES):
        now = timezone.now()
        rollout.hosts.filter(state__in=OPEN_STATES).update(
            state=RolloutHostState.FAILED, error_code=code, error_detail=detail
        )
        # They no longer count against the `max_unavailable` of other rollouts.
        rollout.hosts.exclude(stage=HostStage.DONE).update(stage=HostStage.DONE)
        rollout.waves.filter(state__in=OPEN_STATES).update(state=OperationState.FAILED, finished_at=now)
        rollout.state, rollout.ending, rollout.finished_at = OperationState.FAILED, OperationState.FAILED, now
        rollout.waits_for, rollout.note, rollout.cancelled_by = "", _note(rollout), SYSTEM.name
        rollout.revision, rollout.secret_params = rollout.revision + 1, {}
        announce(SYSTEM, "failed", rollout)


def _note(rollout: Rollout) -> str:
    drains = rollout.hosts.filter(cordoned=True).order_by("pk").values_list("drain", flat=True)
    if not (nodes := " ".join(drain["node"] for drain in drains if "node" in drain)):
        return _STOPPED
    return f"{_STOPPED} Nodes may still be cordoned. Check their machines, then run: kubectl uncordon {nodes}"
