from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse

from console.pages.base import Page
from inventory.services.heartbeats import live_workers


class WorkerStatus(Page):
    """Open pages ask this now and then, since a killed worker leaves no event."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return JsonResponse({"running": live_workers().exists()})
