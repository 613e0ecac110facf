"""This module finds the rollouts that only a person can make go on."""

from collections.abc import Iterator

from django.urls import reverse

from console.queries.concern import Concern, Link, counted
from inventory.models import OperationState, WaitsFor
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.services.rollouts.rollout_requests import visible_rollouts

MOST_ROLLOUTS = 4


def rollout_concerns(actor: Actor) -> Iterator[Concern]:
    waiting = visible_rollouts(actor).filter(state=OperationState.WAITING).select_related("cluster")
    first = list(waiting.order_by("created_at")[: MOST_ROLLOUTS + 1])
    for rollout in first[:MOST_ROLLOUTS]:
        approval = rollout.waits_for == WaitsFor.APPROVAL
        title = "Update" if rollout.updates_cluster else ACTIONS[rollout.kind].title
        subject = f"cluster {rollout.cluster}" if rollout.cluster else counted(sum(rollout.counts.values()), "host")
        yield Concern(
            f"rollout-{rollout.pk}",
            "warning" if approval or rollout.waits_for == WaitsFor.PAUSED else "bad",
            "hand-raised" if approval else "pause-circle",
            f"{title} rollout of {subject}: {'waiting for approval' if approval else 'paused'}",
            rollout.note,
            Link("Approve or cancel" if approval else "Resume or cancel", reverse("rollout", args=[rollout.pk])),
            rollout.created_at,
            "asked",
        )
    if len(first) > MOST_ROLLOUTS:
        title = counted(waiting.count() - MOST_ROLLOUTS, "more waiting rollout")
        listed = Link("List them", reverse("rollouts", query={"state": "waiting"}))
        yield Concern("more-rollouts", "warning", "pause-circle", title, "", listed)
