from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request

from console.api.base import Readable
from console.erasure_export import CONTENT_TYPES, exported
from console.filters import ERASURE_ORDER, ErasureFilters
from inventory.base.errors import InvalidInput
from inventory.models import Erasure
from inventory.serializers.erasures import ErasureSerializer
from inventory.services.hosts import erasures


class Erasures(Readable):
    """An erasure is the record of one attempt to erase a host's disks.

    It outlives the host, and nothing deletes it. The list shows the newest first.
    """

    queryset = Erasure.objects.none()
    serializer_class = ErasureSerializer
    filterset_class = ErasureFilters
    order = ERASURE_ORDER
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = erasures.visible_erasures
    find = erasures.get_erasure

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # For an export, `format` decides, whatever `Accept` says.
        return super().perform_content_negotiation(request, force or self.action == "export")

    @extend_schema(
        parameters=[OpenApiParameter("format", enum=[*CONTENT_TYPES], default="csv")],
        responses={
            (200, CONTENT_TYPES["csv"]): OpenApiTypes.BINARY,
            (200, CONTENT_TYPES["json"]): ErasureSerializer(many=True),
        },
        filters=True,
    )
    @action(detail=False, pagination_class=None)
    def export(self, request: Request) -> StreamingHttpResponse:
        """Download every matching record that you may see, as CSV or as one JSON array."""
        name = request.query_params.get("format") or "csv"
        if name not in CONTENT_TYPES:
            raise InvalidInput({"format": [f"Use {' or '.join(CONTENT_TYPES)}."]})
        return StreamingHttpResponse(
            exported(self.filter_queryset(erasures.visible_erasures(self.actor)), name),
            content_type=f"{CONTENT_TYPES[name]}; charset=utf-8",
            headers={"Content-Disposition": f'attachment; filename="erasures.{name}"'},
        )
