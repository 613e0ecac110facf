from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Accepting
from inventory.models import Batch
from inventory.schemas.base import checked
from inventory.schemas.batches import BatchItemSchema, BatchSchema
from inventory.schemas.params import NoParams
from inventory.services import batches

_ACCEPTED = {202: BatchSchema}
_steering = extend_schema(request=None, responses=_ACCEPTED)


class Batches(Accepting):
    """One kind of operation over many hosts, newest first. Drains, failovers and recoveries each have one too."""

    queryset = Batch.objects.none()
    serializer_class = BatchSchema
    filterset_class = filters.BatchFilters
    order = filters.OPERATION_ORDER
    instead = {"DELETE": "Batches are kept. To stop one, POST to its cancel/."}
    visible = batches.visible_batches
    find = batches.get_batch

    @extend_schema(responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Ask for an operation on each of the hosts, in their order."""
        return self.accepted(batches.request_batch(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(responses=BatchItemSchema(many=True), filters=False, parameters=[OpenApiParameter("state")])
    @action(detail=True, order=("id",))
    def hosts(self, request: Request, **_: Any) -> Response:
        """Each host of the batch, with its operation or the reason that it has none."""
        items = filters.filtered(
            filters.BatchItemFilters, request.query_params, batches.batch_items(self.actor, self.key)
        )
        return self.get_paginated_response(BatchItemSchema(self.paginate_queryset(items), many=True).data)

    @_steering
    @action(["POST"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        """Operations that have begun go on; no other begins."""
        checked(NoParams, self.body)
        return self.accepted(batches.pause_batch(self.actor, self.key))

    @_steering
    @action(["POST"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        """Let a paused batch go on."""
        checked(NoParams, self.body)
        return self.accepted(batches.resume_batch(self.actor, self.key))

    @_steering
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """No other operation begins, and those that are open are cancelled."""
        checked(NoParams, self.body)
        return self.accepted(batches.cancel_batch(self.actor, self.key))

    @extend_schema(request=None, responses=_ACCEPTED, parameters=[IDEMPOTENCY_KEY])
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """A new batch of the hosts that failed, and of those that the failures kept from starting."""
        checked(NoParams, self.body)
        return self.accepted(batches.retry_batch(self.actor, self.key, key=self.idempotency_key))
