"""This view creates clusters from OpenShift install-configs."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from console.api.base import Acting
from console.problems import Problem, refused_file
from inventory.base.errors import InvalidInput
from inventory.serializers.install_config import InstallConfigOptionsSerializer, InstallConfigReportSerializer
from inventory.services.imports.install_config import InstallConfigRefused, create_from_install_config

_HOW_TO_SEND = "Send multipart/form-data, as `curl -F file=@install-config.yaml -F site=SITE -F image=IMAGE` does."


class InstallConfigUploadSerializer(InstallConfigOptionsSerializer):
    file = serializers.FileField(help_text="install-config.yaml. Its pull secret, SSH key and proxy are not kept.")


class InstallConfigs(Acting):
    """Create a cluster and its hosts from an OpenShift install-config. No machine is touched."""

    parser_classes = [MultiPartParser]

    @extend_schema(
        request=InstallConfigUploadSerializer, responses=dict.fromkeys((200, 201), InstallConfigReportSerializer)
    )
    def create(self, request: Request) -> Any:
        """Create the cluster and all its hosts, or nothing.

        A dry run answers 200. A refused file gets the same report.
        """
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
            return refused_file(refused, refused.report.as_json())
        if not report.created:
            return Response(report.as_json())
        location = reverse("api-clusters-detail", [report.name], request=request)
        return Response(report.as_json(), 201, headers={"Location": location})
