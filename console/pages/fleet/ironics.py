from collections import Counter
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Count, Q
from django.utils import timezone

from console.pages.common.base import Page
from console.pages.common.records import in_place, why_not, why_not_add_ironic
from console.pages.fleet.fleet_forms import FENCING_MEANS
from console.queries.census import Census
from inventory.events import serialize
from inventory.models import OPEN_STATES, Fencing, Host, Ironic, Operation, Role
from inventory.policy.access import Actor
from inventory.policy.actions import IRONIC_ACTIONS
from inventory.policy.kinds import Action
from inventory.policy.moves.warm_copies import copies_with_nodes
from inventory.policy.refusals import ironic_refusal
from inventory.services.failover.drill_results import failures_by_cause, last_drill
from inventory.services.failover.warm_readiness import warm_readiness
from inventory.services.ironics.ironic_records import get_ironic, visible_ironics

MOST_OPERATIONS = 10
MOST_NODES = 50
# For this long after it is added, its page leads with the connection test.
NEW_FOR = timedelta(minutes=10)


class IronicList(Page):
    template = "console/ironics/list.html"
    section = "ironics"

    def content(self) -> dict[str, Any]:
        rows = in_place(self.request, Census(self.actor).ironics, lambda row: row.ironic.pk)
        return {"rows": rows, "cannot_add": why_not_add_ironic(self.actor)}


class OfIronic(Page):
    section = "ironics"

    @cached_property
    def ironic(self) -> Ironic:
        return get_ironic(self.actor, self.kwargs["name"])


def targets_for(actor: Actor, ironic: Ironic) -> list[Ironic]:
    """Return the Ironics that the actor may move hosts to: the standby first, then those of the same site."""
    others = [each for each in visible_ironics(actor) if each != ironic and actor.may(Role.OPERATOR, each.site_id)]
    return sorted(others, key=lambda each: (each != ironic.standby, each.site_id != ironic.site_id))


def why_not_ask(actor: Actor, action: Action, ironic: Ironic) -> str | None:
    if refused := ironic_refusal(actor, action, ironic):
        return refused.detail
    if action.accepts("target") and not targets_for(actor, ironic):
        return "There is no other Ironic that you could move its hosts to. Add one first."
    return None


class IronicDetail(OfIronic):
    template = "console/ironics/detail.html"

    def content(self) -> dict[str, Any]:
        actor, ironic = self.actor, self.ironic
        operations = actor.visible(Operation.objects.filter(Q(ironic=ironic) | Q(target=ironic)))
        still_open = operations.filter(state__in=OPEN_STATES).order_by("-subject_type", "-state", "created_at")
        ended = operations.exclude(state__in=OPEN_STATES).order_by("-created_at")
        drift = actor.visible(ironic.drift.select_related("host").order_by("since", "pk"), "host__site")
        hidden = Host.objects.exclude(pk__in=actor.visible(Host.objects.values("pk")))
        copies = (
            ironic.tombstones.filter(cleared_at=None).exclude(host_id__in=hidden.values("pk")).order_by("host_name")
        )
        copies = copies.exclude(drill__state__in=OPEN_STATES)
        drill = last_drill(ironic, ironic.standby)
        warm = warm_readiness(ironic, ironic.standby)
        return Census(actor).of_ironic(ironic)._asdict() | {
            "shown": serialize(ironic),
            "is_new": timezone.now() - ironic.created_at < NEW_FOR and not operations.exists(),
            "offers": [(each, each.icon, why_not_ask(actor, each, ironic)) for each in IRONIC_ACTIONS.values()],
            "cannot_edit": why_not(actor, Role.ADMIN, ironic.site),
            "cannot_regroup": why_not(actor, Role.OPERATOR, ironic.site),
            "fencing_means": FENCING_MEANS[Fencing(ironic.fencing)],
            "stands_in_for": visible_ironics(actor).filter(standby=ironic),
            "warm": warm and warm.seen_by(actor),
            "held_copies": actor.visible(copies_with_nodes().filter(ironic=ironic), "host__site").count(),
            "drill": drill,
            "drill_causes": failures_by_cause(drill.operation, actor) if drill else [],
            "conductors": self._conductors(),
            "current": still_open.filter(subject_type="ironic", ironic=ironic).first(),
            "open_count": still_open.count(),
            "operations": [*still_open[:MOST_OPERATIONS], *ended[:MOST_OPERATIONS]],
            "drift": drift[:MOST_NODES],
            "drift_count": drift.count(),
            "copies": copies[:MOST_NODES],
            "copy_count": copies.count(),
        }

    def _conductors(self) -> list[tuple[Any, int, int]]:
        """Return each conductor with the number of hosts that it holds, and the number of hosts in its group."""
        held, grouped = Counter[str | None](), Counter[str]()
        for hostname, group, count in self.ironic.hosts.values_list("conductor", "conductor_group").annotate(
            Count("pk")
        ):
            held[hostname] += count
            grouped[group] += count
        conductors = self.ironic.conductors.order_by("conductor_group", "hostname")
        return [(each, held[each.hostname], grouped[each.conductor_group]) for each in conductors]
