"""These pages show webhooks and their recent deliveries to an admin of all sites."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm, Line
from console.queries.failing_webhooks import webhook_failures
from inventory.models import DeliveryState, Role, Topic, Webhook
from inventory.services.webhooks import endpoints
from inventory.services.webhooks.payloads import TEST

MOST_DELIVERIES = 50
_TOPICS = {
    Topic.FAILURES.value: "Failures of operations, batches and rollouts",
    Topic.OUTAGES.value: "Outages of Ironics and management clusters, and lost databases",
    Topic.FAILOVERS.value: "Failovers, from the request to the end",
}


class WebhookList(Page):
    template = "console/webhooks/list.html"
    section = "webhooks"

    def content(self) -> dict[str, Any]:
        failed = Q(deliveries__state=DeliveryState.FAILED) & ~Q(deliveries__type=TEST)
        listed = endpoints.visible_webhooks(self.actor).annotate(
            queued=Count("deliveries", filter=Q(deliveries__state=DeliveryState.QUEUED)),
            given_up=Count("deliveries", filter=failed),
        )
        deliveries = list(endpoints.visible_deliveries(self.actor)[:MOST_DELIVERIES])
        # An attempt leaves no event, so the page refreshes itself.
        fresh_for = 2 if any(each.state == DeliveryState.QUEUED for each in deliveries) else 15
        failures = webhook_failures()
        rows = [(webhook, failures.get(webhook.name)) for webhook in listed]
        return {"webhooks": rows, "deliveries": deliveries, "fresh_for": fresh_for}


class _WebhookDialog(Dialog):
    section = "webhooks"

    @cached_property
    def webhook(self) -> Webhook | None:
        self.actor.require(Role.ADMIN)
        return endpoints.get_webhook(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    def content(self) -> dict[str, Any]:
        return {"webhook": self.webhook, "back": reverse("webhooks")}

    def lead_to(self, news: Any) -> HttpResponse:
        messages.success(self.request, news)
        return self.go_to(reverse("webhooks"))


class WebhookForm(ConfirmationForm):
    name = Line("Name", example="on-call", required=True)
    url = Line("URL", "It is stored encrypted, and not shown again.", example="https://alerts.example.com/ironyard")
    topics = forms.MultipleChoiceField(
        label="Tell it of",
        choices=_TOPICS,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )
    enabled = forms.BooleanField(label="On", help_text="While it is off, nothing is queued or sent.", required=False)

    def __init__(self, data: Any, webhook: Webhook | None) -> None:
        super().__init__(data)
        self.initial = {"topics": Topic.values, "enabled": True}
        self.fields["url"].required = webhook is None
        if webhook:
            self.initial = {"name": webhook.name, "topics": webhook.topics, "enabled": webhook.enabled}
            self.fields["url"].help_text = f"One on {webhook.receiver} is set. Leave this empty to keep it."

    @property
    def values(self) -> dict[str, Any]:
        given = {name: self.cleaned_data[name] for name in ("name", "topics", "enabled")}
        return given | ({"url": self.cleaned_data["url"]} if self.cleaned_data["url"] else {})


class EditWebhook(_WebhookDialog):
    template = "console/webhooks/edit.html"

    def form(self, data: Any) -> WebhookForm:
        return WebhookForm(data, self.webhook)

    def submit(self, form: WebhookForm) -> str:
        return f"{endpoints.edit_webhook(self.actor, self.kwargs['name'], form.values)} is saved."


class AddWebhook(EditWebhook):
    def submit(self, form: WebhookForm) -> str:
        return endpoints.create_webhook(self.actor, form.values).secret

    def lead_to(self, secret: str) -> HttpResponse:
        # In this answer alone: a message would put it in a cookie or in the session.
        shown = "console/webhooks/secret.html"
        template = shown if self._in_dialog else "console/frames/form_page.html"
        return render(self.request, template, self.content() | {"dialog": shown, "secret": secret})


class SendTest(_WebhookDialog):
    template = "console/webhooks/test.html"

    def submit(self, form: ConfirmationForm) -> str:
        return f"A test is queued for {endpoints.send_test(self.actor, self.kwargs['name']).webhook}."


class RetryFailed(_WebhookDialog):
    template = "console/webhooks/retry.html"

    def submit(self, form: ConfirmationForm) -> str:
        return f"Deliveries queued again: {endpoints.retry_failed(self.actor, self.kwargs['name'])}."


class DeleteWebhook(_WebhookDialog):
    template = "console/webhooks/delete.html"

    def submit(self, form: ConfirmationForm) -> str:
        endpoints.delete_webhook(self.actor, self.kwargs["name"])
        return f"{self.kwargs['name']} is deleted."
