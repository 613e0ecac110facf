"""This page shows the free and used hosts, cores, memory and GPUs, by site and model."""

from itertools import groupby
from typing import Any

from django.http import HttpRequest, HttpResponse

from console.countable_hosts import countable_hosts
from console.pages.common.base import Page
from inventory.base.errors import InvalidInput
from inventory.services.capacity.usage import capacity_of, summed


class FleetCapacity(Page):
    template = "console/capacity/usage.html"
    section = "capacity"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        try:
            rows = capacity_of(countable_hosts(self.actor, request.GET))
        except InvalidInput as refusal:
            return self.show(400, errors=refusal.errors)
        by_site = {site: list(models) for site, models in groupby(rows, lambda row: row.site)}
        return self.show(fleet=summed(rows), sites=[(summed(models, site), models) for site, models in by_site.items()])
