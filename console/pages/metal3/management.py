"""These pages list the management clusters, and show the BareMetalHosts of one."""

from functools import cached_property
from typing import Any

from django.db.models import Count, Q, QuerySet

from console.filters import ResourceFilters
from console.pages.common.base import Page
from console.pages.common.listing import ListPage, Menu
from console.pages.common.records import in_place, why_not
from console.queries.failure_domains import by_namespace
from inventory.metal3.domains import domain_report
from inventory.metal3.management_clusters import get_management_cluster, visible_management_clusters, visible_resources
from inventory.models import ManagementCluster, Resource, Role


class ManagementList(Page):
    template = "console/management/list.html"
    section = "management"

    def content(self) -> dict[str, Any]:
        counted = visible_management_clusters(self.actor).annotate(
            resource_count=Count("resources"), failing=Count("resources", filter=Q(resources__problem__gt=""))
        )
        return {
            "rows": in_place(self.request, list(counted), lambda row: row.pk),
            "sees_all": self.actor.may(Role.VIEWER),
            "cannot_edit": why_not(self.actor, Role.ADMIN),
        }


class ManagementDetail(ListPage):
    template = "console/management/detail.html"
    section = "management"
    filter_set = ResourceFilters
    order = ("namespace", "name", "id")
    grows_at_end = True

    @cached_property
    def management(self) -> ManagementCluster:
        return get_management_cluster(self.actor, self.kwargs["name"])

    def visible(self) -> QuerySet[Resource]:
        return visible_resources(self.actor).filter(management_cluster=self.management).select_related("host__ironic")

    def menus(self) -> list[Menu]:
        return [
            self.menu("namespace", "Namespace", self._values_of("namespace")),
            self.menu("state", "State", self._values_of("state")),
            self.menu("failing", "Error", {"true": "reported", "false": "none"}),
        ]

    def _values_of(self, field: str) -> list[str]:
        values = self.management.resources.order_by(field).values_list(field, flat=True).distinct()
        return [value for value in values if value]

    def content(self) -> dict[str, Any]:
        report = domain_report(self.management)
        return super().content() | {
            "management": self.management,
            "cannot_edit": why_not(self.actor, Role.ADMIN),
            "failing": self.management.resources.exclude(problem="").count(),
            "unacknowledged": self.management.resources.exclude(unacknowledged={}).count(),
            "namespaces": by_namespace(report["failure_domains"]),
            "control_planes": report["clusters"],
        }
