from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.base import Editable, Removable
from inventory.models import Webhook
from inventory.serializers.webhooks import (
    CreatedWebhookSerializer,
    DeliverySerializer,
    RequeuedSerializer,
    WebhookSerializer,
)
from inventory.services.webhooks import endpoints


class Webhooks(Editable, Removable):
    """A webhook is a receiver that is told of failures, outages and failovers.

    Only admins of all sites can use these.
    """

    queryset = Webhook.objects.none()
    serializer_class = WebhookSerializer
    visible = endpoints.visible_webhooks
    find = endpoints.get_webhook
    edit = endpoints.edit_webhook
    remove = endpoints.delete_webhook

    @extend_schema(responses={201: CreatedWebhookSerializer})
    def create(self, request: Request) -> Response:
        """Add a webhook. Its secret is in this response and nowhere else."""
        webhook = endpoints.create_webhook(self.actor, self.body)
        location = self.reverse_action("detail", [webhook.name])
        return Response(CreatedWebhookSerializer(webhook).data, 201, headers={"Location": location})

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(["POST"], detail=True)
    def test(self, request: Request, **_: Any) -> Response:
        """Queue a test message. It is tried once."""
        return Response(DeliverySerializer(endpoints.send_test(self.actor, self.key)).data, 202)

    @extend_schema(request=None, responses={202: RequeuedSerializer})
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Queue the failed deliveries again."""
        return Response({"queued": endpoints.retry_failed(self.actor, self.key)}, 202)

    @extend_schema(responses=DeliverySerializer(many=True))
    @action(detail=True, order=("-created_at", "-id"))
    def deliveries(self, request: Request, **_: Any) -> Response:
        """List the webhook's deliveries, newest first. Those that have ended are kept for 30 days."""
        rows = endpoints.visible_deliveries(self.actor).filter(webhook=endpoints.get_webhook(self.actor, self.key))
        return self.get_paginated_response(DeliverySerializer(self.paginate_queryset(rows), many=True).data)
