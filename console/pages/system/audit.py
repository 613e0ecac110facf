from typing import Any

from django.db.models import QuerySet

from console.filters import AuditFilters
from console.pages.common.listing import ListPage, Menu
from inventory.events import visible_events
from inventory.models import Event
from inventory.services.sites import visible_sites

OBJECTS = (
    *("host", "cluster", "operation", "batch", "ironic", "conductor", "drift", "site", "image", "profile"),
    *("discovery_rule", "ignored_machine", "management_cluster", "bare_metal_host", "user", "token"),
    *("rollout", "allocation", "restore", "webhook", "netbox_source", "netbox_sync"),
)


class AuditLog(ListPage):
    template = "console/audit/list.html"
    section = "audit"
    filter_set = AuditFilters
    order = ("-seq",)
    searches = ("actor", "token", "type", "reason", "after", "before", "routine")

    def visible(self) -> QuerySet[Event]:
        return visible_events(self.actor)

    def menus(self) -> list[Menu]:
        sites = visible_sites(self.actor).values_list("name", flat=True)
        return [self.menu("site", "Site", sites), self.menu("object", "Object", OBJECTS)]

    def content(self) -> dict[str, Any]:
        # The API includes routine updates unless it is told otherwise, and the export is of what the page lists.
        query = self.request.GET
        routine = query.get("type") or query.get("routine", "").lower() in ("true", "1")
        return super().content() | {"routine": "true" if routine else "false", "objects": OBJECTS}
