"""These views import and export inventory files."""

from functools import cached_property
from typing import Any, cast

from django.contrib.auth.models import User
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from console.filters import HostFilters
from console.problems import Problem, refused_file
from inventory.base.errors import InvalidInput
from inventory.formats.exports import FORMATS
from inventory.models import Host, HostState
from inventory.policy.access import Actor
from inventory.policy.selectors import states_asked_for
from inventory.serializers.base import validate
from inventory.serializers.imports import ExportOptionsSerializer, ImportOptionsSerializer, ImportReportSerializer
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.imports.exports import export_hosts
from inventory.services.imports.host_import import import_file
from inventory.services.imports.import_report import ImportRefused

_HOW_TO_SEND = "Send the file as multipart/form-data, as `curl -F file=@hosts.csv -F site=SITE` does."
# The YAML is a stream of any number of documents, which a schema cannot say.
_CONTENTS = {"csv": OpenApiTypes.BINARY, "json": OpenApiTypes.OBJECT, "bmh": OpenApiTypes.ANY}


class UploadSerializer(ImportOptionsSerializer):
    file = serializers.FileField(help_text="Its format is told from its content.")


class _Files(GenericViewSet):
    queryset = Host.objects.none()
    pagination_class = None
    filterset_class: type | None = None

    @cached_property
    def actor(self) -> Actor:
        return Actor.for_user(cast(User, self.request.user))


class Imports(_Files):
    """An import creates and updates hosts from a file. No machine is touched."""

    parser_classes = [MultiPartParser]

    @extend_schema(request=UploadSerializer, responses=ImportReportSerializer)
    def create(self, request: Request) -> Any:
        """Import the whole file or none of it, unless `skip_errors` is set. A refusal carries the same report."""
        try:
            files = request.FILES.getlist("file")
        except exceptions.UnsupportedMediaType:
            return Problem(415, "unsupported_media_type", _HOW_TO_SEND).as_json()
        except exceptions.ParseError:
            return Problem(400, "bad_request", f"The body could not be read. {_HOW_TO_SEND}").as_json()
        if len(files) != 1:
            raise InvalidInput({"file": [f"Give one file. {_HOW_TO_SEND}"]})
        # Were these ignored like other unknown parameters, a dry run would be a real one.
        if misplaced := [name for name in request.query_params if name in ImportOptionsSerializer().fields]:
            raise InvalidInput({name: ["Send this as a field of the form, not in the address."] for name in misplaced})
        try:
            return Response(import_file(self.actor, files[0].read(), request.POST.dict()).as_json())
        except ImportRefused as refused:
            return refused_file(refused, refused.report.as_json())


class Exports(_Files):
    """An export is a file of the hosts that you may see, which can be imported again. It holds no secret."""

    filterset_class = HostFilters

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # `format` decides, whatever `Accept` says.
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(
        parameters=[ExportOptionsSerializer],
        responses={(200, each.content_type): _CONTENTS[name] for name, each in FORMATS.items()},
        filters=True,
    )
    def list(self, request: Request) -> HttpResponse:
        query = request.query_params
        given = {"format": query.get("format"), "include": ",".join(filter(None, query.getlist("include")))}
        asked = validate(ExportOptionsSerializer, {key: value for key, value in given.items() if value})
        name = asked["format"]
        hosts = self.filter_queryset(visible_hosts(self.actor))
        states, selector = request.query_params.getlist("state"), ",".join(request.query_params.getlist("selector"))
        if HostState.RETIRED not in states and not (selector and HostState.RETIRED in states_asked_for(selector)):
            # An import sets no state, so it would bring them back as new hosts.
            hosts = hosts.exclude(state=HostState.RETIRED)
        text = export_hosts(hosts, name, asked.get("include", ()))
        response = HttpResponse(text, content_type=f"{FORMATS[name].content_type}; charset=utf-8")
        response["Content-Disposition"] = content_disposition_header(True, f"hosts.{FORMATS[name].extension}") or ""
        return response
