"""A webhook that fails is seen, with its cause."""

from datetime import timedelta

from django.utils import timezone

from inventory.models import Delivery
from inventory.policy.access import SYSTEM
from inventory.services.webhooks import deliveries, endpoints
from tests.support.builders import fleet
from tests.support.web.clients import make_user

CAUSE = "It answered HTTP 503."


def attempt(webhook, succeeded):
    Delivery.objects.filter(state="queued").update(next_attempt_at=timezone.now())
    deliveries.record_attempt(deliveries.claim(webhook.pk), succeeded, "It answered." if succeeded else CAUSE)


def test_a_failing_webhook_shows_its_cause_and_reaches_the_overview_of_admins(admin_client, client):
    fleet.make_host(ironic=fleet.make_ironic())
    endpoints.create_webhook(SYSTEM, {"name": "on-call", "url": "http://127.0.0.1:1/"})
    webhook = endpoints.get_webhook(SYSTEM, "on-call")
    Delivery.objects.create(webhook=webhook, type="operation.failed", summary="It failed.", body="{}")
    attempt(webhook, succeeded=False)

    assert CAUSE in admin_client.get("/webhooks/").text.partition('id="deliveries"')[0]
    assert "on-call" not in admin_client.get("/").text
    Delivery.objects.update(created_at=timezone.now() - timedelta(minutes=10))
    page = admin_client.get("/").text
    assert "Webhook on-call is failing" in page and CAUSE in page
    client.force_login(make_user("olga", "operator"))
    assert "on-call" not in client.get("/").text

    attempt(webhook, succeeded=True)
    assert "on-call" not in admin_client.get("/").text
