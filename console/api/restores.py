from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.base import Readable
from inventory.models import Restore
from inventory.serializers.restores import (
    AcceptMovesSerializer,
    AcceptRestoreSerializer,
    DifferenceSerializer,
    ReportRowSerializer,
    RestoreSerializer,
    differences_of,
)
from inventory.services.backup import restore_moves, restores
from inventory.services.backup.restore_report import report_rows

_DIFFERENCES = inline_serializer(
    "DifferenceList", {"next": serializers.URLField(allow_null=True), "results": DifferenceSerializer(many=True)}
)
_ROWS = inline_serializer(
    "ReportRowList", {"next": serializers.URLField(allow_null=True), "results": ReportRowSerializer(many=True)}
)


class Restores(Readable):
    """A restore records that this database was loaded from a backup.

    Ironyard is paused until the restore is accepted. The list shows the newest first.
    """

    queryset = Restore.objects.none()
    serializer_class = RestoreSerializer
    order = ("-id",)
    lookup_field = "id"
    lookup_value_converter = "int"
    visible = restores.visible_restores
    find = restores.get_restore

    @extend_schema(responses=_DIFFERENCES)
    @action(detail=True)
    def differences(self, request: Request, **_: Any) -> Response:
        """List where the Ironics differ from the restored records."""
        found = differences_of(restores.get_restore(self.actor, self.key))
        return Response({"next": None, "results": DifferenceSerializer(found, many=True).data})

    @extend_schema(responses=_ROWS)
    @action(detail=True)
    def hosts(self, request: Request, **_: Any) -> Response:
        """List the hosts that differ from the restored records, each with what to do about it."""
        rows = report_rows(restores.get_restore(self.actor, self.key))
        return Response({"next": None, "results": ReportRowSerializer(rows, many=True).data})

    @extend_schema(request=AcceptMovesSerializer, responses={204: None})
    @action(["POST"], detail=True, url_path="accept-moves")
    def accept_moves(self, request: Request, **_: Any) -> Response:
        """Accept where these hosts' nodes are now. Each host keeps its record, and nothing is sent to an Ironic."""
        restore_moves.accept_moves(self.actor, self.key, self.body)
        return Response(status=204)

    @extend_schema(request=AcceptRestoreSerializer)
    @action(["POST"], detail=True)
    def accept(self, request: Request, **_: Any) -> Response:
        """Accept the restore, which ends the pause. No record changes: drift stays until it is fixed or adopted."""
        return self.shown(restores.accept_restore(self.actor, self.key, self.body))
