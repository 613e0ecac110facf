"""Reads, locks and saves a rollout's row. A rollout is locked before its batches, and those before their hosts."""

from uuid import UUID

from django.db.models import Count

from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Rollout, RolloutHostState, Wave, WaveStage
from inventory.policy.access import Actor


def locked_rollout(rollout_id: UUID | str) -> Rollout:
    return Rollout.objects.select_for_update(no_key=True).get(pk=rollout_id)


def current_wave(rollout: Rollout) -> Wave | None:
    """Return its first wave that is not done."""
    return rollout.waves.exclude(stage=WaveStage.DONE).first()


def recount(rollout: Rollout) -> None:
    """Set its counts from its hosts. The caller saves it."""
    counted = rollout.hosts.values_list("state").annotate(Count("pk"))
    rollout.counts = dict.fromkeys(RolloutHostState.values, 0) | dict(counted)


def announce(actor: Actor, verb: str, rollout: Rollout, changes: dict[str, object] | None = None) -> Rollout:
    """Save a locked rollout with fresh counts, record an event, and wake the dispatcher."""
    recount(rollout)
    rollout.save(force_update=True)
    events.record(actor, verb, rollout, changes)
    notify(Channel.OPERATIONS)
    return rollout
