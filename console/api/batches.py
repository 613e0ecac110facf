from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Accepting
from inventory.models import Batch
from inventory.serializers.batches import BatchDryRunSerializer, BatchItemSerializer, BatchSerializer
from inventory.serializers.configure_params import BatchPlanSerializer
from inventory.services.batches import batch_requests
from inventory.services.batches.plans import dry_run_batch, plan_batch

_ACCEPTED = {202: BatchSerializer}
_control_schema = extend_schema(request=None, responses=_ACCEPTED)


class Batches(Accepting):
    """A batch runs one kind of operation on many hosts.

    Each drain, failover and recovery has a batch too. The list shows the newest first.
    """

    queryset = Batch.objects.none()
    serializer_class = BatchSerializer
    filterset_class = filters.BatchFilters
    order = filters.OPERATION_ORDER
    instead = {"DELETE": "Batches are kept. To stop one, POST to its cancel/."}
    visible = batch_requests.visible_batches
    find = batch_requests.get_batch

    @extend_schema(responses={200: BatchDryRunSerializer, **_ACCEPTED}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Request an operation on each of `hosts` in the order given, or on each host that `selector` matches now.

        With `dry_run`, the answer is a 200 with the hosts and the refusals, and nothing is stored.
        """
        if self.dry_run:
            return Response(BatchDryRunSerializer(dry_run_batch(self.actor, self.body)).data)
        return self.accepted(batch_requests.request_batch(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(responses=BatchPlanSerializer(many=True), filters=False)
    @action(["POST"], detail=False, pagination_class=None)
    def plan(self, request: Request, **_: Any) -> Response:
        """Show what a batch of `configure` or `burn_in` would do to each host. Nothing is stored or sent."""
        return Response(BatchPlanSerializer(plan_batch(self.actor, self.body), many=True).data)

    @extend_schema(responses=BatchItemSerializer(many=True), filters=False, parameters=[OpenApiParameter("state")])
    @action(detail=True, order=("id",))
    def hosts(self, request: Request, **_: Any) -> Response:
        """List the batch's hosts, each with its operation or the reason that it has none."""
        items = filters.filtered(
            filters.BatchItemFilters, request.query_params, batch_requests.batch_items(self.actor, self.key)
        )
        return self.get_paginated_response(BatchItemSerializer(self.paginate_queryset(items), many=True).data)

    @_control_schema
    @action(["POST"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        """Pause the batch. Operations that have begun go on, and no other begins."""
        self.refuse_any_fields()
        return self.accepted(batch_requests.pause_batch(self.actor, self.key))

    @_control_schema
    @action(["POST"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        """Resume a paused batch."""
        self.refuse_any_fields()
        return self.accepted(batch_requests.resume_batch(self.actor, self.key))

    @_control_schema
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """Cancel the batch. No other operation begins, and the open ones are cancelled."""
        self.refuse_any_fields()
        return self.accepted(batch_requests.cancel_batch(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Create a new batch of the hosts that failed or were never started. A batch can be retried only once."""
        self.refuse_any_fields()
        return self.accepted(batch_requests.retry_batch(self.actor, self.key, key=self.idempotency_key))
