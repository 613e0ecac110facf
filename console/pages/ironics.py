from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Count, Q
from django.utils import timezone

from console.fleet.census import Census
from console.pages.base import Page
from console.pages.fleet_forms import FENCING_MEANS
from console.pages.records import in_place, why_not, why_not_add_ironic
from inventory.access import Actor
from inventory.actions import IRONIC_ACTIONS, Action, ironic_refusal
from inventory.events import public_form
from inventory.models import OPEN_STATES, Fencing, Host, Ironic, Operation, Role
from inventory.services.ironics import get_ironic, visible_ironics

MOST_OPERATIONS = 10
MOST_NODES = 50
# For this long after it is added, its page leads with the connection test.
NEW_FOR = timedelta(minutes=10)
ICONS = {"drain": "arrow-right-start-on-rectangle", "failover": "lifebuoy", "recover": "arrow-path-rounded-square"}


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
    """Its standby first, then the others of its site."""
    others = [each for each in visible_ironics(actor) if each != ironic and actor.may(Role.OPERATOR, each.site_id)]
    return sorted(others, key=lambda each: (each != ironic.standby, each.site_id != ironic.site_id))


def why_not_ask(actor: Actor, action: Action, ironic: Ironic) -> str | None:
    if refused := ironic_refusal(actor, action, ironic):
        return refused.detail
    if action.kind != "recover" and not targets_for(actor, ironic):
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
        return Census(actor).of_ironic(ironic)._asdict() | {
            "shown": public_form(ironic),
            "is_new": timezone.now() - ironic.created_at < NEW_FOR and not operations.exists(),
            "offers": [(each, ICONS[kind], why_not_ask(actor, each, ironic)) for kind, each in IRONIC_ACTIONS.items()],
            "cannot_edit": why_not(actor, Role.ADMIN, ironic.site),
            "cannot_regroup": why_not(actor, Role.OPERATOR, ironic.site),
            "fencing_means": FENCING_MEANS[Fencing(ironic.fencing)],
            "stands_in_for": visible_ironics(actor).filter(standby=ironic),
            "conductors": self._conductors(),
            "current": still_open.filter(subject_type="ironic", ironic=ironic).first(),
            "open_count": still_open.count(),
            "operations": [*still_open[:MOST_OPERATIONS], *ended[:MOST_OPERATIONS]],
            "drift": drift[:MOST_NODES],
            "drift_count": drift.count(),
            "copies": copies[:MOST_NODES],
            "copy_count": copies.count(),
        }

    def _conductors(self) -> list[tuple[Any, int]]:
        """Each with the number of hosts in its group."""
        hosts = dict(self.ironic.hosts.values_list("conductor_group").annotate(Count("pk")))
        conductors = self.ironic.conductors.order_by("conductor_group", "hostname")
        return [(conductor, hosts.get(conductor.conductor_group, 0)) for conductor in conductors]
