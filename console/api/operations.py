from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Accepting
from console.api.openapi import operation_request
from inventory.models import Operation
from inventory.serializers.configure_params import OperationPlanSerializer
from inventory.serializers.operations import OperationSerializer
from inventory.services.batches.plans import plan_operation
from inventory.services.operations import operation_requests
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from inventory.services.operations.retry import retry_operation

_ACCEPTED = {202: OperationSerializer}


class Operations(Accepting):
    """An operation is one request to act on a host, an Ironic or a cluster.

    It is accepted at once and then runs as a workflow. The list shows the newest first.
    """

    queryset = Operation.objects.none()
    serializer_class = OperationSerializer
    filterset_class = filters.OperationFilters
    order = filters.OPERATION_ORDER
    instead = {"DELETE": "Operations are kept. To stop one, POST to its cancel/."}
    visible = operation_requests.visible_operations
    find = operation_requests.get_operation

    @extend_schema(request=operation_request(), responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Request an operation. The `params` depend on its `kind`."""
        return self.accepted(operation_requests.request_operation(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(request=operation_request(), responses=OperationPlanSerializer)
    @action(["POST"], detail=False)
    def plan(self, request: Request, **_: Any) -> Response:
        """Show what a `configure` or a `burn_in` would do, or answer with its refusal. Nothing is stored or sent."""
        return Response(OperationPlanSerializer(plan_operation(self.actor, self.body)).data)

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """Cancel the operation.

        A queued one ends now. A running one starts no more work, and ends once its undo steps have run.
        While firmware is being flashed, this is refused with `too_late`.
        """
        self.refuse_any_fields()
        return self.accepted(cancel_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def confirm(self, request: Request, **_: Any) -> Response:
        """Confirm an operation that waits for a person, so that it goes on."""
        self.refuse_any_fields()
        return self.accepted(confirm_operation(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Repeat the request of a failed or cancelled operation. The response is the new operation."""
        self.refuse_any_fields()
        return self.accepted(retry_operation(self.actor, self.key, key=self.idempotency_key))
