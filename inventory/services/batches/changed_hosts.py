"""Finds out whether a host, or the grants of whoever asked, have changed since a batch or a rollout was asked for."""

from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Q

from inventory.base.errors import Conflict
from inventory.models import Batch, Host, Rollout
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS, kinds_where
from inventory.services.clusters.machine_updates import update_refusal

# After one of these, a host is no longer what the person who asked saw.
_CHANGES_A_HOST = kinds_where(lambda action: action.erases_disks or action.adopts)


def changed_since_batch(batch: Batch, host: Host) -> Conflict | None:
    if batch.wave:
        return changed_since_rollout(batch.wave.rollout, host)
    if not (ACTIONS[batch.kind].erases_disks or ACTIONS[batch.kind].changes_power):
        return None
    own = Q(item__batch__cluster_operation=batch.cluster_operation) if batch.cluster_operation else Q()
    return _changed(host, (batch.cluster_operation or batch).created_at, own, "batch")


def changed_since_rollout(rollout: Rollout, host: Host) -> Conflict | None:
    own = Q(item__batch__wave__rollout=rollout)
    return _changed(host, rollout.created_at, own, "rollout") or update_refusal(rollout, host)


def _changed(host: Host, since: datetime, own: Q, request: str) -> Conflict | None:
    others = host.operations.filter(kind__in=_CHANGES_A_HOST, created_at__gt=since).exclude(started_at=None)
    # There is seldom any, and the first query is much cheaper to build than the second.
    if others.exists() and (other := others.exclude(plan__contains={"erases": False}).exclude(own).first()):
        detail = f"{host} has had a {other.kind} since the {request} was asked for, so it was left alone."
        return Conflict(detail, code="host_changed")
    return None


def actor_of(request: Batch | Rollout) -> Actor:
    """Return whoever asked, with the grants that they have now."""
    if request.user_id is None:
        return Actor(request.actor, SYSTEM.grants)
    user = User.objects.filter(pk=request.user_id).first()
    return Actor.for_user(user) if user else Actor(request.actor, frozenset())
