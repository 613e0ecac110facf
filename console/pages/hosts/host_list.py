"""These views serve the host list, the suggestions of its selector box and its long selections."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from console.countable_hosts import countable_hosts
from console.filters import HOST_FILTERS, HOST_ORDER, HostFilters
from console.host_list_query import COLUMNS, SORTS, columns_in, sorted_by, view_query
from console.pages.common.base import Page
from console.pages.common.listing import ListPage, Menu, Row
from console.pages.common.selections import keep_selection, selected_ids
from console.queries.host_columns import cells_of
from console.queries.host_pages import in_order, may_be_on_page
from console.queries.selector_completion import complete
from inventory.base.errors import InvalidInput
from inventory.models import FailureDomain, Host, HostState, Ironic, Role
from inventory.models.ironics import AGE_FIELDS
from inventory.policy.actions import HOST_ACTIONS
from inventory.services.accounts.saved_views import visible_views
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.hosts.host_counts import Group
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.sites import visible_sites

DEFAULT_COLUMNS = ("power", "site", "ironic", "hardware")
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
    # What `count_states` found.
    groups: list[Group]

    def visible(self) -> QuerySet[Host]:
        return visible_hosts(self.actor)

    def count_states(self, query: QueryDict) -> Mapping[str, int]:
        # With no filter, the index of names finds a page at once.
        is_narrowed = any(map(self.request.GET.get, (*HOST_FILTERS, "sort"))) or not self.actor.may(Role.VIEWER)
        self.groups = countable_hosts(self.actor, query).groups("state", facts={"state"}, with_counts=is_narrowed)
        found: Counter[str] = Counter()
        for group in self.groups:
            found[group.values[0]] += group.hosts
        return found

    def arranged(self, rows: QuerySet[Host], query: QueryDict) -> tuple[QuerySet[Host], tuple[str, ...]]:
        sign, column = sorted_by(query)
        states = set(query.getlist("state")) - {""} or self.states
        if all(group.counts is not None for group in self.groups):
            counts = [group.counts for group in self.groups if group.values[0] in states]
            rows = rows.filter(may_be_on_page(counts, sign, column, query))
        return in_order(rows, sign, column)

    def menus(self) -> list[Menu]:
        domains = self.actor.visible(FailureDomain.objects.all()).values_list("name", flat=True).distinct()
        return [
            self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True)),
            self.menu("ironic", "Ironic", [ironic.name for ironic in self.ironics]),
            self.menu("failure_domain", "Domain", domains),
            self.menu("power", "Power", ["on", "off"]),
            *([self.menu("cluster", "Cluster", self.cluster_names)] if self.cluster_names else []),
        ]

    @cached_property
    def ironics(self) -> list[Ironic]:
        return list(
            visible_ironics(self.actor).select_related(None).only("name", "status", "status_detail", *AGE_FIELDS)
        )

    @cached_property
    def cluster_names(self) -> list[str]:
        members = self.actor.visible(Host.objects.filter(cluster=OuterRef("pk")))
        clusters = visible_clusters(self.actor).prefetch_related(None).alias(member=Subquery(members.values("pk")[:1]))
        return list(clusters.exclude(member=None).order_by("name").values_list("name", flat=True))

    @cached_property
    def chosen_columns(self) -> str:
        """Return the columns that the address names, or else those last chosen in this browser, or else nothing."""
        for text in (self.request.GET.get("columns"), self.request.COOKIES.get("host_columns")):
            try:
                if text:
                    columns_in(text)
                    return text
            except InvalidInput:
                # A mistake in the address is shown once, in place of the rows. An outdated cookie is passed over.
                if text == self.request.GET.get("columns") and not self.errors:
                    raise
        return ""

    def table(self, rows: list[Row]) -> dict[str, Any]:
        if self.chosen_columns:
            columns = columns_in(self.chosen_columns)
        else:
            clustered = self.actor.visible(Host.objects.exclude(cluster=None)).exists()
            columns = [*DEFAULT_COLUMNS, *["cluster"] * clustered]
        hosts = [row.object for row in rows if row.object]
        cells = dict(zip(hosts, cells_of(hosts, columns), strict=True))
        return {
            "all_columns": COLUMNS,
            "sortable": SORTS,
            "columns": columns,
            "has_chosen_columns": bool(self.chosen_columns),
            "rows": [(row, cells.get(row.object)) for row in rows],
        }

    def views(self) -> dict[str, Any]:
        query, views = self.request.GET.copy(), list(visible_views(self.actor))
        in_address = view_query(query)
        query["columns"] = self.chosen_columns
        current = next((view for view in views if view.query in (in_address, view_query(query))), None)
        return {"saved_views": views, "current_view": current, "view_query": view_query(query)}

    def content(self) -> dict[str, Any]:
        ironics, listed = self.ironics, super().content()
        listed |= self.table(listed["listing"].rows) | self.views()
        return listed | {
            "has_site": visible_sites(self.actor).exists,
            "has_ironic": bool(ironics),
            "cannot_add_site": self.actor.lacks(Role.ADMIN),
            "cannot_add_ironic": self.actor.lacks_anywhere(Role.ADMIN),
            "cannot_add_host": self.actor.lacks_anywhere(Role.OPERATOR),
            "more_filters": MORE_FILTERS,
            "actions": sorted(HOST_ACTIONS.values(), key=lambda action: action.erases_disks),
            "ailing": [ironic for ironic in ironics if ironic.stale or ironic.status != "up"],
        }


class SelectorCompletions(Page):
    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return JsonResponse(asdict(complete(self.actor, request.GET.get("text", ""))))


class KeepSelection(Page):
    """This view takes a selection that is too long for an address, and redirects to the dialog that acts on it."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return redirect("hosts")

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        dialog = request.POST.get("dialog", "")
        if not (dialog.startswith("/") and url_has_allowed_host_and_scheme(dialog, None)):
            raise InvalidInput({"dialog": [f"Give a path of this console, such as {reverse('rollout-new')}."]})
        key = keep_selection(request, selected_ids(request.POST.get("hosts", "").split()))
        return redirect(f"{dialog}?selection={key}")
