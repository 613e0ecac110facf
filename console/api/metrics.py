from typing import Any, cast

from django.contrib.auth.models import User
from django.http import HttpResponse
from prometheus_client import generate_latest
from rest_framework.request import Request
from rest_framework.views import APIView

from console.metrics import FleetMetrics
from inventory.policy.access import Actor

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(APIView):
    """This view serves the metrics. It is an API view, so that tokens are checked and refused as in the API."""

    schema = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # A scraper does not accept JSON, which only a refusal is.
        return super().perform_content_negotiation(request, force=True)

    def get(self, request: Request) -> HttpResponse:
        metrics = FleetMetrics(Actor.for_user(cast(User, request.user)))
        return HttpResponse(generate_latest(metrics), content_type=CONTENT_TYPE)
