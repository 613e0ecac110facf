from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Collection
from console.audit_export import FORMATS, exported
from inventory import events
from inventory.base.errors import InvalidInput
from inventory.models import Event
from inventory.serializers.events import EventSerializer


class Events(Collection):
    """An event records one change.

    Events are the audit log, and the websocket sends them. The list shows the oldest first.
    """

    queryset = Event.objects.none()
    serializer_class = EventSerializer
    filterset_class = filters.EventFilters
    order = ("seq",)
    visible = events.visible_events

    def list(self, request: Request) -> Response:
        events.number_events()
        return super().list(request)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # For an export, `format` decides, whatever `Accept` says.
        return super().perform_content_negotiation(request, force or self.action == "export")

    @extend_schema(
        parameters=[OpenApiParameter("format", enum=[*FORMATS], default="csv")],
        responses={(200, each.content_type): OpenApiTypes.BINARY for each in FORMATS.values()},
        filters=True,
    )
    @action(detail=False, pagination_class=None)
    def export(self, request: Request) -> StreamingHttpResponse:
        """Download every matching event that you may see, up to the moment of the request, as CSV or JSON Lines."""
        name = request.query_params.get("format") or "csv"
        if name not in FORMATS:
            raise InvalidInput({"format": [f"Use {' or '.join(FORMATS)}."]})
        _, last = events.kept_range()
        rows = self.filter_queryset(events.visible_events(self.actor)).filter(seq__lte=last)
        return StreamingHttpResponse(
            exported(self.actor, rows, FORMATS[name]),
            content_type=f"{FORMATS[name].content_type}; charset=utf-8",
            headers={"Content-Disposition": f'attachment; filename="audit.{name}"'},
        )
