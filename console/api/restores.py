from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.base import Readable
from inventory.models import Restore
from inventory.schemas.restores import AcceptRestoreSchema, DifferenceSchema, RestoreSchema, differences_of
from inventory.services import restores

_DIFFERENCES = inline_serializer(
    "DifferenceList", {"next": serializers.URLField(allow_null=True), "results": DifferenceSchema(many=True)}
)


class Restores(Readable):
    """Each time that this database came from a backup, newest first. Ironyard is paused until that is accepted."""

    queryset = Restore.objects.none()
    serializer_class = RestoreSchema
    order = ("-id",)
    lookup_field = "id"
    lookup_value_converter = "int"
    visible = restores.visible_restores
    find = restores.get_restore

    @extend_schema(responses=_DIFFERENCES)
    @action(detail=True)
    def differences(self, request: Request, **_: Any) -> Response:
        """Where the Ironics differ from the restored records."""
        found = differences_of(restores.get_restore(self.actor, self.key))
        return Response({"next": None, "results": DifferenceSchema(found, many=True).data})

    @extend_schema(request=AcceptRestoreSchema)
    @action(["POST"], detail=True)
    def accept(self, request: Request, **_: Any) -> Response:
        """End the pause. It changes no record: drift stays until it is mended or adopted."""
        return self.shown(restores.accept_restore(self.actor, self.key, self.body))
