from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Accepting
from inventory.models import Rollout
from inventory.serializers.rollouts import (
    RolloutHostSerializer,
    RolloutPlanSerializer,
    RolloutRequestSerializer,
    RolloutSerializer,
    SkipSerializer,
)
from inventory.services.rollouts import rollout_requests
from inventory.services.rollouts.planning import plan_rollout

_ACCEPTED = {202: RolloutSerializer}
_control_schema = extend_schema(request=None, responses=_ACCEPTED)
_HOST_FILTERS = [OpenApiParameter("state"), OpenApiParameter("stage"), OpenApiParameter("wave", int)]


class Rollouts(Accepting):
    """A rollout runs one kind of operation on many hosts, wave by wave, with a gate after each wave.

    The list shows the newest first.
    """

    queryset = Rollout.objects.none()
    serializer_class = RolloutSerializer
    filterset_class = filters.RolloutFilters
    order = filters.OPERATION_ORDER
    instead = {
        "DELETE": "Rollouts are kept. To stop one, POST to its cancel/.",
        "PATCH": "A rollout is fixed when it starts. Cancel it, and ask for another.",
    }
    visible = rollout_requests.rollouts_with_waves
    find = rollout_requests.get_rollout

    @extend_schema(
        request=RolloutRequestSerializer,
        responses={200: RolloutPlanSerializer, **_ACCEPTED},
        parameters=[IDEMPOTENCY_KEY],
    )
    def create(self, request: Request) -> Response:
        """Request a rollout. With `dry_run`, show its waves and the hosts that would be refused, and store nothing."""
        if self.dry_run:
            return Response(RolloutPlanSerializer(plan_rollout(self.actor, self.body)).data)
        return self.accepted(rollout_requests.request_rollout(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(responses=RolloutHostSerializer(many=True), filters=False, parameters=_HOST_FILTERS)
    @action(detail=True, order=("id",))
    def hosts(self, request: Request, **_: Any) -> Response:
        """List the rollout's hosts in the order of their waves, and then those that were refused at its start."""
        rows = rollout_requests.rollout_hosts(self.actor, self.key)
        rows = filters.filtered(filters.RolloutHostFilters, request.query_params, rows)
        return self.get_paginated_response(RolloutHostSerializer(self.paginate_queryset(rows), many=True).data)

    @_control_schema
    @action(["POST"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        """Pause the rollout. Operations that have begun go on, and no other begins."""
        self.refuse_any_fields()
        return self.accepted(rollout_requests.pause_rollout(self.actor, self.key))

    @_control_schema
    @action(["POST"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        """Resume a paused rollout. A gate that failed is checked again."""
        self.refuse_any_fields()
        return self.accepted(rollout_requests.resume_rollout(self.actor, self.key))

    @_control_schema
    @action(["POST"], detail=True)
    def confirm(self, request: Request, **_: Any) -> Response:
        """Approve the wave that the rollout waits at."""
        self.refuse_any_fields()
        return self.accepted(rollout_requests.confirm_rollout(self.actor, self.key))

    @_control_schema
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """Cancel the rollout. No other operation begins, the open ones are cancelled, and Nodes are uncordoned."""
        self.refuse_any_fields()
        return self.accepted(rollout_requests.cancel_rollout(self.actor, self.key))

    @extend_schema(request=SkipSerializer, responses=_ACCEPTED)
    @action(["POST"], detail=True)
    def skip(self, request: Request, **_: Any) -> Response:
        """Take one host out of the rollout, so that no wave or gate waits for it."""
        return self.accepted(rollout_requests.skip_host(self.actor, self.key, self.body))

    @_control_schema
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Try the failed hosts again, in the same rollout, and go on."""
        self.refuse_any_fields()
        return self.accepted(rollout_requests.retry_failed(self.actor, self.key))
