"""All collections share these base views. A view names its services, which check the input and the actor's role."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, cast

from django.contrib.auth.models import User
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BooleanField, ValidationError
from rest_framework.viewsets import GenericViewSet

from inventory.base.errors import InvalidInput
from inventory.models import Role
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.params import NoParams

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="A repeat with the same key gives back the first, and starts no other.",
)


class Acting(GenericViewSet):
    filterset_class: ClassVar[type | None] = None
    # For a method that is not allowed: what to do instead.
    instead: ClassVar[dict[str, str]] = {}
    lookup_field = "name"
    lookup_value_converter = "str"

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """Refuse a dry run in the address. Were it ignored like other unknown parameters, it would be a real run."""
        super().initial(request, *args, **kwargs)
        for name, values in request.query_params.lists() if request.method not in SAFE_METHODS else ():
            if re.fullmatch(r"dry[_-]?run", name, re.I) and not BooleanField.FALSE_VALUES.issuperset(values):
                self.actor.require_anywhere(Role.OPERATOR)
                raise InvalidInput({name: ["Send it in the body, if the route has a dry run."]})

    @cached_property
    def actor(self) -> Actor:
        return Actor.for_user(cast(User, self.request.user))

    @property
    def key(self) -> Any:
        return self.kwargs[self.lookup_field]

    @property
    def body(self) -> Any:
        # With no body, the framework makes up an empty form, whose checkboxes would all read as false.
        return self.request.data if self.request.stream else {}

    @property
    def dry_run(self) -> bool:
        """Say whether the body asks for a dry run. Any other value than true or false fails the body's validation."""
        with suppress(ValidationError):
            return isinstance(self.body, Mapping) and BooleanField().to_internal_value(self.body.get("dry_run", False))
        return False

    def refuse_any_fields(self) -> None:
        """Call this in an action for operators that takes no fields. A missing role is reported first."""
        if self.body != {}:
            self.actor.require_anywhere(Role.OPERATOR)
            validate(NoParams, self.body)

    def get_serializer_context(self) -> dict[str, Any]:
        # The OpenAPI schema is made with no user.
        asker = {} if getattr(self, "swagger_fake_view", False) else {"actor": self.actor}
        return {**super().get_serializer_context(), **asker}

    def shown(self, row: Any, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status)

    @property
    def idempotency_key(self) -> str | None:
        return self.request.headers.get(IDEMPOTENCY_KEY.name)


class Collection(Acting):
    visible: ClassVar[Callable[..., QuerySet[Any]]]
    order: ClassVar[tuple[str, ...]] = ("name",)

    def list(self, request: Request) -> Response:
        rows = self.paginate_queryset(self.filter_queryset(type(self).visible(self.actor)))
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)


class Readable(Collection):
    find: ClassVar[Callable[..., Any]]

    def retrieve(self, request: Request, **_: Any) -> Response:
        return self.shown(type(self).find(self.actor, self.key))


class Editable(Readable):
    add: ClassVar[Callable[..., Any]]
    edit: ClassVar[Callable[..., Any]]

    def create(self, request: Request) -> Response:
        return self.created(type(self).add(self.actor, self.body))

    def created(self, row: Any) -> Response:
        response = self.shown(row, 201)
        response["Location"] = self.reverse_action("detail", [getattr(row, self.lookup_field)])
        return response

    def partial_update(self, request: Request, **_: Any) -> Response:
        return self.shown(type(self).edit(self.actor, self.key, self.body))


class Removable(Readable):
    remove: ClassVar[Callable[..., None]]

    def destroy(self, request: Request, **_: Any) -> Response:
        type(self).remove(self.actor, self.key)
        return Response(status=204)


class Accepting(Readable):
    """This is the base for views whose requests are accepted at once and carried out later."""

    lookup_field = "id"
    lookup_value_converter = "uuid"

    def accepted(self, row: Any) -> Response:
        response = self.shown(row, 202)
        response["Location"] = self.reverse_action("detail", [row.pk])
        return response
