from functools import cached_property
from typing import Any

from django.db.models import F, QuerySet, TextField, Value
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from console.filters import HOST_ORDER, OPERATION_ORDER, HostFilters
from console.pages.common.base import Page
from console.pages.common.listing import ListPage, Menu
from console.pages.hosts.offers import grouped, offers_for
from console.queries.resources import owned_refusal
from inventory.base.errors import InvalidInput
from inventory.models import FailureDomain, Host, HostState, Intake, Role
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.host_references import host_id_in_address
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.hosts.compliance import host_compliance
from inventory.services.hosts.hardware import health_history
from inventory.services.hosts.host_records import get_host, visible_hosts
from inventory.services.hosts.logs import logs_of
from inventory.services.ironics.ironic_records import visible_drift, visible_ironics
from inventory.services.operations.operation_requests import visible_operations
from inventory.services.sites import visible_sites

HISTORY_LENGTH = 10
# Each value of `sort`, and its column. A leading "-" reverses it.
SORTS = {"name": "name", "state": "state", "power": "power", "site": "site__name", "ironic": "ironic__name"}
MORE_FILTERS = {
    "error=true": "Has an error",
    "error=false": "No error",
    "healthy=false": "Unhealthy",
    "healthy=true": "No health problem",
    "maintenance=true": "In maintenance",
    "maintenance=false": "Not in maintenance",
    "managed=true": "Managed",
    "managed=false": "Watched or discovered",
    "recoverable=true": "Recoverable",
    "recoverable=false": "Not recoverable",
    "protected=true": "Protected",
    "protected=false": "Not protected",
    "uncleaned=true": "Uncleaned",
    "uncleaned=false": "Not marked uncleaned",
    "compliance=differs": "Differs from its profile",
    "compliance=compliant": "Complies with its profile",
    "profile_conflict=true": "Several profiles match",
    "role=control_plane": "Control plane",
    "role=worker": "Worker",
}


class HostList(ListPage):
    template = "console/hosts/list.html"
    section = "hosts"
    filter_set = HostFilters
    order = HOST_ORDER
    states = HostState.values
    grows_at_end = True
    searches = ("selector",)

    def visible(self) -> QuerySet[Host]:
        return visible_hosts(self.actor)

    def arranged(self, rows: QuerySet[Host]) -> tuple[QuerySet[Host], tuple[str, ...]]:
        sort = self.request.GET.get("sort") or "name"
        column, sign = SORTS.get(sort.removeprefix("-")), "-" if sort.startswith("-") else ""
        if not column:
            raise InvalidInput({"sort": [f"Use one of {', '.join(SORTS)}, with a '-' in front to reverse it."]})
        if column == "name":
            return rows, tuple(sign + field for field in self.order)
        # A cursor cannot point at a null.
        key = Coalesce(F(column), Value(""), output_field=TextField())
        return rows.annotate(sort_key=key), (f"{sign}sort_key", *self.order)

    def menus(self) -> list[Menu]:
        domains = self.actor.visible(FailureDomain.objects.all()).values_list("name", flat=True).distinct()
        return [
            self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True)),
            self.menu("ironic", "Ironic", visible_ironics(self.actor).values_list("name", flat=True)),
            self.menu("failure_domain", "Domain", domains),
            self.menu("power", "Power", ["on", "off"]),
            *([self.menu("cluster", "Cluster", self.cluster_names)] if self.cluster_names else []),
        ]

    @cached_property
    def cluster_names(self) -> list[str]:
        members = self.actor.visible(Host.objects.filter(cluster__in=visible_clusters(self.actor)))
        return list(members.order_by("cluster__name").values_list("cluster__name", flat=True).distinct())

    def content(self) -> dict[str, Any]:
        ironics = list(visible_ironics(self.actor))
        return super().content() | {
            "has_site": visible_sites(self.actor).exists,
            "has_ironic": bool(ironics),
            "cannot_add_site": self.actor.lacks(Role.ADMIN),
            "cannot_add_ironic": self.actor.lacks_anywhere(Role.ADMIN),
            "cannot_add_host": self.actor.lacks_anywhere(Role.OPERATOR),
            "clustered": self.actor.visible(Host.objects.exclude(cluster=None)).exists(),
            "more_filters": MORE_FILTERS,
            "actions": sorted(HOST_ACTIONS.values(), key=lambda action: action.erases_disks),
            "ailing": [ironic for ironic in ironics if ironic.stale or ironic.status != "up"],
        }


class HostByName(Page):
    """This view redirects from a host's name, or `SITE/NAME`, to its page."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return redirect("host", get_host(self.actor, host_id_in_address(self.actor, self.kwargs["name"])).pk)


class HostDetail(Page):
    template = "console/hosts/detail.html"
    section = "hosts"

    def content(self) -> dict[str, Any]:
        host = get_host(self.actor, self.kwargs["id"])
        operations = visible_operations(self.actor).filter(subject_id=host.pk).order_by(*OPERATION_ORDER)
        history = list(operations[:HISTORY_LENGTH])
        health = list(health_history(self.actor, host.pk)[: HISTORY_LENGTH + 1])
        offers = offers_for(self.actor, host)
        return {
            "host": host,
            "offers": offers,
            "actions": grouped(offers),
            "cannot_edit": self.actor.lacks(Role.OPERATOR, host.site),
            "owned": owned_refusal(host, "Change the resource, or pause it to act here."),
            "history": history,
            "logs": logs_of(host),
            "compliance": host_compliance(host),
            "intake": Intake.objects.select_related("rule__image").filter(host=host).first(),
            "health_history": health[:HISTORY_LENGTH],
            "more_health": len(health) > HISTORY_LENGTH,
            "current": next((each for each in history if each.pk == host.operation_id), None),
            "culprit": next((each for each in history if each.error_detail == host.error_detail != ""), None),
            "drift": visible_drift(self.actor).filter(host=host).select_related("host").order_by("since"),
        }


class BiosSettings(Page):
    template = "console/hosts/bios.html"
    section = "hosts"

    def content(self) -> dict[str, Any]:
        host = get_host(self.actor, self.kwargs["id"])
        return {"host": host, "part": host_compliance(host).parts["bios"]}
