from typing import Any

from django.db.models import QuerySet

from console.filters import ERASURE_ORDER, ErasureFilters
from console.pages.common.base import Page
from console.pages.common.listing import ListPage, Menu
from inventory.models import Erasure, ErasureState
from inventory.services.hosts.erasures import get_erasure, visible_erasures
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.sites import visible_sites


class ErasureList(ListPage):
    template = "console/erasures/list.html"
    section = "erasures"
    filter_set = ErasureFilters
    order = ERASURE_ORDER
    states = ErasureState.values

    def visible(self) -> QuerySet[Erasure]:
        return visible_erasures(self.actor)

    def menus(self) -> list[Menu]:
        return [self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True))]


class ErasureDetail(Page):
    template = "console/erasures/detail.html"
    section = "erasures"

    def content(self) -> dict[str, Any]:
        erasure = get_erasure(self.actor, self.kwargs["id"])
        return {"erasure": erasure, "host_exists": visible_hosts(self.actor).filter(pk=erasure.host_id).exists()}
