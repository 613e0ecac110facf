from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from console.filters import HostFilters, filtered
from console.fleet.attention import concerns
from console.fleet.census import Census
from console.fleet.first_run import stages
from console.pages.base import Page
from inventory.models import OPEN_STATES
from inventory.services.clusters import visible_clusters
from inventory.services.hosts import visible_hosts
from inventory.services.ironics import visible_ironics
from inventory.services.operations import visible_operations
from inventory.services.sites import visible_sites


class Overview(Page):
    template = "console/overview/page.html"
    section = "overview"

    def content(self) -> dict[str, Any]:
        census = Census(self.actor)
        guide = stages(self.actor, census)
        return {
            "census": census,
            "concerns": concerns(self.actor, census),
            "stages": guide,
            "stages_done": sum(stage.done for stage in guide),
            "next_stage": next((stage for stage in guide if not stage.done), None),
            "open_operations": visible_operations(self.actor).filter(state__in=OPEN_STATES).count(),
        }


class Search(Page):
    """Leads to the one thing that the words name, or else to the hosts that match, or the clusters."""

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
