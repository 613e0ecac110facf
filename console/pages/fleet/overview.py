from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from console.filters import HostFilters, filtered
from console.pages.common.base import Page
from console.queries.attention import concerns
from console.queries.census import Census, SiteRow
from console.queries.first_run import stages
from inventory.models import OPEN_STATES
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.operations.operation_requests import visible_operations
from inventory.services.sites import visible_sites

MOST_SITE_CARDS = 12


def _site_cards(sites: list[SiteRow]) -> list[SiteRow]:
    """Return the sites that get a card, in their order. Those whose Ironics are in trouble are chosen first."""
    chosen = {row.site for row in sorted(sites, key=lambda row: not row.in_trouble)[:MOST_SITE_CARDS]}
    return [row for row in sites if row.site in chosen]


class Overview(Page):
    template = "console/overview/page.html"
    section = "overview"

    def content(self) -> dict[str, Any]:
        census = Census(self.actor)
        guide = stages(self.actor, census)
        return {
            "census": census,
            "site_cards": _site_cards(census.sites),
            "concerns": concerns(self.actor, census),
            "stages": guide,
            "stages_done": sum(stage.done for stage in guide),
            "next_stage": next((stage for stage in guide if not stage.done), None),
            "open_operations": visible_operations(self.actor).filter(state__in=OPEN_STATES).count(),
        }


class Search(Page):
    """This view redirects to the one thing that the query names, or else to the matching hosts or clusters."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        words = request.GET.get("q", "").strip()[:500]
        if visible_ironics(self.actor).filter(name=words).exists():
            return redirect("ironic", words)
        if visible_sites(self.actor).filter(name=words).exists():
            return redirect("site", words)
        query, hosts, clusters = urlencode({"q": words}), visible_hosts(self.actor), visible_clusters(self.actor)
        if clusters.filter(name=words).exists():
            return redirect("cluster", words)
        found = list(hosts.filter(name=words)[:2] or filtered(HostFilters, QueryDict(query), hosts)[:2])
        if words and not found and clusters.filter(name__icontains=words).exists():
            return redirect(f"{reverse('clusters')}?{query}")
        return redirect("host", found[0].pk) if words and len(found) == 1 else redirect(f"{reverse('hosts')}?{query}")
