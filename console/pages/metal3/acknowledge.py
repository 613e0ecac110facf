"""These dialogs acknowledge what BareMetalHosts have on hold, for one of them or a whole management cluster."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from inventory.metal3 import holds
from inventory.metal3.management_clusters import get_management_cluster
from inventory.models import ManagementCluster, Resource, Role

MOST_LISTED = 50


class AcknowledgeManagement(RecordDialog):
    template = "console/management/acknowledge.html"
    section = "management"

    @cached_property
    def stored(self) -> ManagementCluster:
        return get_management_cluster(self.actor, self.kwargs["name"])

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.stored.name)

    def content(self) -> dict[str, Any]:
        waiting = self.stored.resources.exclude(unacknowledged={}).order_by("namespace", "name")
        return {
            "subject": f"everything in {self.stored}",
            "waiting": waiting[:MOST_LISTED],
            "unlisted": max(0, waiting.count() - MOST_LISTED),
            "erasing": waiting.filter(unacknowledged__has_key="raid").count(),
            "obstacle": why_not(self.actor, Role.ADMIN),
            "back": reverse("management", args=[self.stored.name]),
        }

    def submit(self, form: ConfirmationForm) -> str:
        count = holds.acknowledge_management_cluster(self.actor, self.stored.name)
        messages.success(self.request, f"BareMetalHosts acknowledged: {count:,}.")
        return reverse("management", args=[self.stored.name])


class AcknowledgeResource(RecordDialog):
    template = "console/management/acknowledge.html"
    section = "management"

    @cached_property
    def stored(self) -> Resource:
        return holds.get_resource(self.actor, self.kwargs["id"])

    @property
    def back(self) -> str:
        host = getattr(self.stored, "host", None)
        return reverse("host", args=[host.pk]) if host else reverse("management", args=[self.stored.management_cluster])

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.stored.name if "raid" in self.stored.unacknowledged else None)

    def content(self) -> dict[str, Any]:
        host = getattr(self.stored, "host", None)
        return {
            "subject": f"{self.stored.namespace}/{self.stored.name}",
            "waiting": [self.stored] if self.stored.unacknowledged else [],
            "erasing": int("raid" in self.stored.unacknowledged),
            "obstacle": why_not(self.actor, Role.ADMIN, host.site if host else None),
            "back": self.back,
        }

    def submit(self, form: ConfirmationForm) -> str:
        holds.acknowledge_resource(self.actor, self.stored.pk)
        messages.success(self.request, f"The {self.stored} is acknowledged.")
        return self.back
