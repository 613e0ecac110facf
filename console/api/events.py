from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Collection
from inventory import events
from inventory.models import Event
from inventory.schemas.events import EventSchema


class Events(Collection):
    """Every change, oldest first: the audit log, and what the websocket sends."""

    queryset = Event.objects.none()
    serializer_class = EventSchema
    filterset_class = filters.EventFilters
    order = ("seq",)
    visible = events.visible_events

    def list(self, request: Request) -> Response:
        events.number_events()
        return super().list(request)
