from django.db.models import QuerySet

from console.filters import AuditFilters
from console.pages.listing import ListPage, Menu
from inventory.events import visible_events
from inventory.models import Event

OBJECTS = (
    *("host", "cluster", "operation", "batch", "ironic", "conductor", "drift", "site", "image"),
    *("discovery_rule", "ignored_machine", "management_cluster", "bare_metal_host", "user", "token"),
)


class AuditLog(ListPage):
    template = "console/audit/list.html"
    section = "audit"
    filter_set = AuditFilters
    order = ("-seq",)
    searches = ("actor", "type", "routine")

    def visible(self) -> QuerySet[Event]:
        return visible_events(self.actor)

    def menus(self) -> list[Menu]:
        return [self.menu("object", "Object", OBJECTS)]
