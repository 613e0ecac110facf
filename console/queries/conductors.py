"""This module finds the conductors that have stopped lately."""

from collections.abc import Iterator
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from console.queries.concern import Concern, Link
from inventory.policy.access import Actor
from inventory.services.ironics.ironic_records import visible_conductors

# Ironic also lists conductors that were renamed or retired, so one that stays down is no concern for good.
SHOWN_FOR = timedelta(hours=24)
MOST_CONDUCTORS = 5


def stopped_conductors(actor: Actor) -> Iterator[Concern]:
    stopped = visible_conductors(actor).filter(alive=False, alive_changed_at__gte=timezone.now() - SHOWN_FOR)
    for conductor in stopped.order_by("-alive_changed_at")[:MOST_CONDUCTORS]:
        yield Concern(
            f"conductor-{conductor.pk}",
            "warning",
            "exclamation-triangle",
            f"Conductor {conductor} of {conductor.ironic} is down",
            "Ironic hands its hosts to the other conductors of its group, if there are any. Ironyard moves nothing.",
            Link("See the conductors", reverse("ironic", args=[conductor.ironic.name]) + "#conductors"),
            conductor.alive_changed_at,
            "noticed",
        )
