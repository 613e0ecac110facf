from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Accepting
from console.api.openapi import operation_request
from inventory.models import Operation
from inventory.schemas.base import checked
from inventory.schemas.operations import OperationSchema
from inventory.schemas.params import NoParams
from inventory.services import operations, steering

_ACCEPTED = {202: OperationSchema}


class Operations(Accepting):
    """Requests to change a machine, newest first. Each is accepted at once and then runs as a workflow."""

    queryset = Operation.objects.none()
    serializer_class = OperationSchema
    filterset_class = filters.OperationFilters
    order = filters.OPERATION_ORDER
    instead = {"DELETE": "Operations are kept. To stop one, POST to its cancel/."}
    visible = operations.visible_operations
    find = operations.get_operation

    @extend_schema(request=operation_request(), responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Ask for an operation. The `params` depend on its `kind`."""
        return self.accepted(operations.request_operation(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """A queued operation ends now. A running one sends nothing more, and ends when it has wound down."""
        checked(NoParams, self.body)
        return self.accepted(steering.cancel_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def confirm(self, request: Request, **_: Any) -> Response:
        """Let an operation that waits for a person go on."""
        checked(NoParams, self.body)
        return self.accepted(steering.confirm_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Ask again for what a failed or cancelled operation asked. The answer is the new operation."""
        checked(NoParams, self.body)
        return self.accepted(steering.retry_operation(self.actor, self.key, key=self.idempotency_key))
