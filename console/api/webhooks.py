from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.base import Editable, Removable
from inventory.models import Webhook
from inventory.schemas.webhooks import CreatedWebhookSchema, DeliverySchema, RequeuedSchema, WebhookSchema
from inventory.services import webhooks


class Webhooks(Editable, Removable):
    """Receivers that are told of failures, outages and failovers. Only for admins of all sites."""

    queryset = Webhook.objects.none()
    serializer_class = WebhookSchema
    visible = webhooks.visible_webhooks
    find = webhooks.get_webhook
    edit = webhooks.edit_webhook
    remove = webhooks.delete_webhook

    @extend_schema(responses={201: CreatedWebhookSchema})
    def create(self, request: Request) -> Response:
        """Add a webhook. Its secret is in this answer and nowhere else."""
        webhook = webhooks.create_webhook(self.actor, self.body)
        location = self.reverse_action("detail", [webhook.name])
        return Response(CreatedWebhookSchema(webhook).data, 201, headers={"Location": location})

    @extend_schema(request=None, responses={202: DeliverySchema})
    @action(["POST"], detail=True)
    def test(self, request: Request, **_: Any) -> Response:
        """Queue a test message. It is tried once."""
        return Response(DeliverySchema(webhooks.send_test(self.actor, self.key)).data, 202)

    @extend_schema(request=None, responses={202: RequeuedSchema})
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """Queue again the deliveries that were given up."""
        return Response({"queued": webhooks.retry_failed(self.actor, self.key)}, 202)

    @extend_schema(responses=DeliverySchema(many=True))
    @action(detail=True, order=("-created_at", "-id"))
    def deliveries(self, request: Request, **_: Any) -> Response:
        """Its messages, newest first. Those that have ended are kept for 30 days."""
        rows = webhooks.visible_deliveries(self.actor).filter(webhook=webhooks.get_webhook(self.actor, self.key))
        return self.get_paginated_response(DeliverySchema(self.paginate_queryset(rows), many=True).data)
