from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.listing import Row
from console.pages.common.records import RecordDialog, in_place, why_not
from console.pages.fleet.fleet_forms import SiteForm
from console.queries.census import Census
from console.queries.racks import racks_of
from inventory.models import Role, Site
from inventory.services import sites
from inventory.services.discovery.discovery_rules import visible_rules


class SiteList(Page):
    template = "console/sites/list.html"
    section = "sites"

    def content(self) -> dict[str, Any]:
        census = Census(self.actor)
        prefetch_related_objects([row.site for row in census.sites], "failure_domains")
        rows = in_place(self.request, census.sites, lambda row: row.site.pk)
        return {"rows": rows, "cannot_add": why_not(self.actor, Role.ADMIN)}


class _OfSite(Page):
    section = "sites"

    @cached_property
    def site(self) -> Site:
        return sites.get_site(self.actor, self.kwargs["name"])


class SiteDetail(_OfSite):
    template = "console/sites/detail.html"

    def content(self) -> dict[str, Any]:
        site, census = self.site, Census(self.actor)
        return census.of_site(site)._asdict() | {
            "racks": racks_of(site, census.stale_ironics),
            "cannot_edit": why_not(self.actor, Role.ADMIN, site),
            "rules": [Row(rule.pk, rule) for rule in visible_rules(self.actor).filter(site=site)],
        }


class AddSite(RecordDialog):
    template = "console/sites/form.html"

    def form(self, data: Any) -> SiteForm:
        return SiteForm(data, None)

    def content(self) -> dict[str, Any]:
        return {"back": reverse("sites"), "obstacle": why_not(self.actor, Role.ADMIN)}

    def submit(self, form: SiteForm) -> str:
        return reverse("site", args=[sites.create_site(self.actor, form.values).name])


class EditSite(_OfSite, RecordDialog):
    template = "console/sites/form.html"

    def form(self, data: Any) -> SiteForm:
        return SiteForm(data, self.site)

    def content(self) -> dict[str, Any]:
        return {"back": reverse("site", args=[self.site.name]), "obstacle": why_not(self.actor, Role.ADMIN, self.site)}

    def submit(self, form: SiteForm) -> str:
        return reverse("site", args=[sites.edit_site(self.actor, self.site.name, form.values).name])


class DeleteSite(_OfSite, RecordDialog):
    template = "console/sites/delete.html"

    def content(self) -> dict[str, Any]:
        site, obstacle = self.site, why_not(self.actor, Role.ADMIN)
        if not obstacle and (site.hosts.exists() or site.ironics.exists()):
            obstacle = f"{site} still has hosts or Ironics. Remove them first."
        return {"site": site, "back": reverse("site", args=[site.name]), "obstacle": obstacle}

    def submit(self, form: Any) -> str:
        sites.delete_site(self.actor, self.site.name)
        messages.success(self.request, f"The site {self.site} is deleted.")
        return reverse("sites")
