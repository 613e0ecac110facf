"""Estimates when a rollout will end, from the time that its hosts have taken so far."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil

from inventory.models import OPEN_STATES, Rollout, Wave, WaveStage
from inventory.policy.rollouts.window import is_open, next_opening

# The window is read at most this often in one estimate.
_MOST_STEPS = 2000
_SHORTEST_STEP = timedelta(minutes=5)
# A rollout that needs more windows than this gets no estimate.
_MOST_OPENINGS = 100


def time_left(rollout: Rollout, waves: Sequence[Wave], now: datetime) -> timedelta | None:
    """Return the time that its work and its soaks still need, or None until a host has succeeded.

    The waves are those of `Wave.objects.with_progress()`. Waits for a person or for the window are not included.
    """
    timed = sum(wave.timed_hosts for wave in waves)
    if not timed or not rollout.is_open or rollout.ending:
        return None
    pace = sum((wave.host_time or timedelta() for wave in waves), timedelta()) / timed
    left = timedelta()
    for wave in waves:
        hosts = sum(wave.counts[state] for state in OPEN_STATES)
        left += pace * ceil(hosts / (1 if wave.control_plane else rollout.max_unavailable))
        if hosts or wave.stage in (WaveStage.RUNNING, WaveStage.GATE):
            left += timedelta(seconds=rollout.soak_seconds)
        elif wave.stage == WaveStage.SOAK and wave.soak_until:
            left += max(wave.soak_until - now, timedelta())
    return left


def estimated_end(rollout: Rollout, waves: Sequence[Wave], now: datetime) -> datetime | None:
    """Return when it would end if no person held it up from now on, counting only the time inside its window."""
    if (left := time_left(rollout, waves, now)) is None:
        return None
    if not rollout.window or not any(wave.counts["queued"] for wave in waves):
        return now + left
    step, moment, openings = max(left / _MOST_STEPS, _SHORTEST_STEP), now, 0
    while left > timedelta():
        if not is_open(rollout.window, moment):
            if (openings := openings + 1) > _MOST_OPENINGS:
                return None
            moment = next_opening(rollout.window, moment)
        moment, left = moment + min(step, left), left - step
    return moment
