from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Readable
from console.api.openapi import operation_request
from inventory.models import Operation
from inventory.schemas.base import checked
from inventory.schemas.operations import OperationSchema
from inventory.schemas.params import NoParams
from inventory.services import operations

_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="A repeat with the same key gives back the first operation, and starts no other.",
)
_ACCEPTED = {202: OperationSchema}


class Operations(Readable):
    """Requests to change a machine, newest first. Each is accepted at once and then runs as a workflow."""

    queryset = Operation.objects.none()
    serializer_class = OperationSchema
    filterset_class = filters.OperationFilters
    order = filters.OPERATION_ORDER
    instead = {"DELETE": "Operations are kept. To stop one, POST to its cancel/."}
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = operations.visible_operations
    find = operations.get_operation

    @extend_schema(request=operation_request(), responses=_ACCEPTED, parameters=[_KEY])
    def create(self, request: Request) -> Response:
        """Ask for an operation. The `params` depend on its `kind`."""
        return self._accepted(operations.request_operation(self.actor, self.body, key=self._idempotency_key))

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """A queued operation ends now. A running one sends nothing more, and ends when it has wound down."""
        checked(NoParams, self.body)
        return self._accepted(operations.cancel_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def confirm(self, request: Request, **_: Any) -> Response:
        """Let an operation that waits for a person go on."""
        checked(NoParams, self.body)
        return self._accepted(operations.confirm_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED, parameters=[_KEY])
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Ask again for what a failed or cancelled operation asked. The answer is the new operation."""
        checked(NoParams, self.body)
        return self._accepted(operations.retry_operation(self.actor, self.key, key=self._idempotency_key))

    @property
    def _idempotency_key(self) -> str | None:
        return self.request.headers.get(_KEY.name)

    def _accepted(self, operation: Operation) -> Response:
        response = self.shown(operation, 202)
        response["Location"] = self.reverse_action("detail", [operation.pk])
        return response
