from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from console.pages.common.base import Page
from inventory.services.workers import live_workers


class WorkerStatus(Page):
    """This view says whether a worker runs. Open pages poll it, since a killed worker leaves no event."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return JsonResponse({"running": live_workers().exists()})
