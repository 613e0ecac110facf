"""Inventory files, in and out."""

from functools import cached_property
from typing import Any, cast

from django.contrib.auth.models import User
from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from console.filters import HostFilters
from console.problems import CONTENT_TYPE, Problem
from inventory.access import Actor
from inventory.errors import InvalidInput
from inventory.formats.exports import FORMATS
from inventory.models import Host
from inventory.schemas.base import checked
from inventory.schemas.imports import ExportOptionsSchema, ImportOptionsSchema, ImportReportSchema
from inventory.services.exports import export_hosts
from inventory.services.hosts import visible_hosts
from inventory.services.imports import import_file
from inventory.services.imports_report import ImportRefused

_HOW_TO_SEND = "Send the file as multipart/form-data, as `curl -F file=@hosts.csv -F site=SITE` does."
# The YAML is a stream of any number of documents, which a schema cannot say.
_CONTENTS = {"csv": OpenApiTypes.BINARY, "json": OpenApiTypes.OBJECT, "bmh": OpenApiTypes.ANY}


class UploadSchema(ImportOptionsSchema):
    file = serializers.FileField(help_text="Its format is told from its content.")


class _Files(GenericViewSet):
    queryset = Host.objects.none()
    pagination_class = None
    filterset_class: type | None = None

    @cached_property
    def actor(self) -> Actor:
        return Actor.for_user(cast(User, self.request.user))


class Imports(_Files):
    """Create and update host records from a file. No machine is touched."""

    parser_classes = [MultiPartParser]

    @extend_schema(request=UploadSchema, responses=ImportReportSchema)
    def create(self, request: Request) -> Any:
        """All of the file or none of it, unless `skip_errors` is set. A refusal carries this report too."""
        try:
            files = request.FILES.getlist("file")
        except exceptions.UnsupportedMediaType:
            return Problem(415, "unsupported_media_type", _HOW_TO_SEND).as_json()
        except exceptions.ParseError:
            return Problem(400, "bad_request", f"The body could not be read. {_HOW_TO_SEND}").as_json()
        if len(files) != 1:
            raise InvalidInput({"file": [f"Give one file. {_HOW_TO_SEND}"]})
        # Were these ignored like other unknown parameters, a dry run would be a real one.
        if misplaced := [name for name in request.query_params if name in ImportOptionsSchema().fields]:
            raise InvalidInput({name: ["Send this as a field of the form, not in the address."] for name in misplaced})
        try:
            return Response(import_file(self.actor, files[0].read(), request.POST.dict()).as_json())
        except ImportRefused as refused:
            problem = {"status": 400, "title": "Bad Request", "code": refused.code, "detail": refused.detail}
            body = problem | {"errors": refused.errors} | refused.report.as_json()
            return JsonResponse(body, status=400, content_type=CONTENT_TYPE)


class Exports(_Files):
    """The hosts that you may see, as a file that can be imported again. It holds no secret."""

    filterset_class = HostFilters

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # `format` decides, whatever `Accept` says.
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(
        parameters=[ExportOptionsSchema],
        responses={(200, each.content_type): _CONTENTS[name] for name, each in FORMATS.items()},
        filters=True,
    )
    def list(self, request: Request) -> HttpResponse:
        name = checked(ExportOptionsSchema, {"format": request.query_params.get("format") or "csv"})["format"]
        text = export_hosts(self.filter_queryset(visible_hosts(self.actor)), name)
        response = HttpResponse(text, content_type=f"{FORMATS[name].content_type}; charset=utf-8")
        response["Content-Disposition"] = content_disposition_header(True, f"hosts.{FORMATS[name].extension}") or ""
        return response
