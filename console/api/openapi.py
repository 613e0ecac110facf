"""This module tells the schema generator what it cannot work out from the views alone."""

import re
from functools import partial
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, PolymorphicProxySerializer, inline_serializer
from rest_framework import serializers

from console.middleware.reasons import HEADER
from console.problems import CONTENT_TYPE
from inventory.base.reasons import MAX_LENGTH
from inventory.policy.actions import PUBLIC_ACTIONS
from inventory.serializers.host_references import HOW_TO_NAME_A_HOST, HostReference

_REASON = OpenApiParameter(
    HEADER,
    {"type": "string", "maxLength": MAX_LENGTH},
    OpenApiParameter.HEADER,
    description="Why, for the audit log. An operation, a batch or a rollout keeps it, and its children inherit it.",
)


class ProblemSerializer(serializers.Serializer):
    """An error follows RFC 9457, and has a stable `code`."""

    status = serializers.IntegerField()
    title = serializers.CharField()
    code = serializers.CharField(help_text="Stable, for programs.")
    detail = serializers.CharField(help_text="The cause and the next step, for people.")
    errors = serializers.DictField(  # type: ignore[assignment]
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="For bad input: each field, dotted where nested, and what is wrong with it.",
    )


class Description(AutoSchema):
    def get_serializer_name(self, serializer: Any, direction: Any) -> str:
        return type(serializer).__name__.removesuffix("Serializer").removesuffix("Field")

    def get_override_parameters(self) -> list[Any]:
        return [*super().get_override_parameters(), *([] if self.method == "GET" else [_REASON])]

    def get_operation(self, *args: Any, **options: Any) -> Any:
        if operation := super().get_operation(*args, **options):
            content = {CONTENT_TYPE: {"schema": self.resolve_serializer(ProblemSerializer, "response").ref}}
            for status, meaning in self._problems().items():
                operation["responses"][status] = {"description": meaning, "content": content}
        return operation

    def _problems(self) -> dict[str, str]:
        problems = {"400": "Bad input. Nothing was changed.", "401": "No valid token or session."}
        if self.method != "GET":
            problems |= {"403": "A role is lacking.", "409": "The present state forbids it."}
        if self.method in ("POST", "PATCH"):
            problems |= {"413": "The body is too large.", "415": "The body is of another media type."}
        if "{" in self.path:
            problems["404"] = "There is no such object, or you may not see it."
        return dict(sorted(problems.items())) | {"default": "Any other failure, such as 503 without the database."}


def merge_blank_forms(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Correct the finished schema wherever a string's pattern accepts the blank.

    The generator offers the blank as a second form, and `oneOf` refuses a value that matches both forms.
    """
    pending: list[Any] = [result]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            match part.get("oneOf"):
                case [{"pattern": pattern} as first, {"maxLength": 0}]:
                    if re.search(pattern, "") and not first.get("minLength"):
                        part.update(part.pop("oneOf")[0])
            pending += part.values()
    return result


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "console.api.authentication.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer", "description": "From `tokens/`, or from `endpoints.json`."}


class NameOfObject(OpenApiSerializerFieldExtension):
    """This extension states the field's type, since these serializers have no model to derive it from."""

    target_class = serializers.SlugRelatedField
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        return {"type": "string"}


class HostByIdOrName(OpenApiSerializerFieldExtension):
    """This extension states that a request may give a host's name, while an answer always has its id."""

    target_class = HostReference
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        return {"type": "string"} | ({} if direction == "request" else {"format": "uuid"})


def operation_request() -> PolymorphicProxySerializer:
    """Return the schema of an operation request, with one variant for each kind and that kind's `params`."""
    forms: dict[str, Any] = {}
    subjects: dict[str, Any] = {
        "host": partial(HostReference, help_text=HOW_TO_NAME_A_HOST),
        "ironic": partial(serializers.CharField, help_text="The Ironic's name."),
        "cluster": partial(serializers.CharField, help_text="The cluster's name."),
    }
    for kind, action in PUBLIC_ACTIONS.items():
        params = action.params
        needed = any(field.required for field in params().fields.values())
        fields: dict[str, Any] = {
            "kind": serializers.ChoiceField([kind], help_text=action.summary),
            action.subject: subjects[action.subject](),
            "params": params(required=needed) if params().fields else serializers.DictField(required=False),
        }
        forms[kind] = inline_serializer(f"{kind.title().replace('_', '')}Operation", fields)
    return PolymorphicProxySerializer("AnyOperation", forms, resource_type_field_name="kind")
