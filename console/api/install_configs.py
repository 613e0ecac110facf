"""Clusters from OpenShift install-configs."""

from typing import Any

from django.http import JsonResponse
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from console.api.base import Acting
from console.problems import CONTENT_TYPE, Problem
from inventory.errors import InvalidInput
from inventory.schemas.install_config import InstallConfigOptionsSchema, InstallConfigReportSchema
from inventory.services.install_config import InstallConfigRefused, create_from_install_config

_HOW_TO_SEND = "Send multipart/form-data, as `curl -F file=@install-config.yaml -F site=SITE -F image=IMAGE` does."


class InstallConfigUploadSchema(InstallConfigOptionsSchema):
    file = serializers.FileField(help_text="install-config.yaml. Its pull secret, SSH key and proxy are not kept.")


class InstallConfigs(Acting):
    """Create a cluster and its hosts from an OpenShift install-config. No machine is touched."""

    parser_classes = [MultiPartParser]

    @extend_schema(request=InstallConfigUploadSchema, responses=dict.fromkeys((200, 201), InstallConfigReportSchema))
    def create(self, request: Request) -> Any:
        """All of it or nothing. A dry run answers 200. A refusal of the file carries this report too."""
        try:
            files: Any = request.FILES
        except exceptions.UnsupportedMediaType:
            return Problem(415, "unsupported_media_type", _HOW_TO_SEND).as_json()
        except exceptions.ParseError:
            return Problem(400, "bad_request", f"The body could not be read. {_HOW_TO_SEND}").as_json()
        # A dry run that was asked for in the address must not become a real one.
        errors = {name: ["Send this as a field of the form, not in the address."] for name in request.query_params}
        for name in {*request.POST, *files}:
            if len(request.POST.getlist(name) + files.getlist(name)) > 1:
                errors[name] = ["Give this once."]
        if "file" not in files:
            errors["file"] = [f"Give the install-config as a file. {_HOW_TO_SEND}"]
        if errors:
            raise InvalidInput(errors)
        data = request.POST.dict() | {name: files[name].read() for name in files if name != "file"}
        try:
            report = create_from_install_config(self.actor, files["file"].read(), data)
        except InstallConfigRefused as refused:
            body = {"status": 400, "title": "Bad Request", "code": refused.code, "detail": refused.detail}
            body |= {"errors": refused.errors, **refused.report.as_json()}
            return JsonResponse(body, status=400, content_type=CONTENT_TYPE)
        if not report.created:
            return Response(report.as_json())
        location = reverse("api-clusters-detail", [report.name], request=request)
        return Response(report.as_json(), 201, headers={"Location": location})
