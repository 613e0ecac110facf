"""These pages show a host's node history and its BMC's event log, and ask a worker to read them."""

from functools import cached_property
from typing import Any

from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from inventory.models import Host, Role
from inventory.services.hosts.host_records import get_host
from inventory.services.hosts.logs import logs_of, request_logs


class Logs(Page):
    template = "console/hosts/logs.html"
    section = "hosts"

    def content(self) -> dict[str, Any]:
        host = get_host(self.actor, self.kwargs["id"])
        return {"host": host, "logs": logs_of(host), "cannot_edit": self.actor.lacks(Role.OPERATOR, host.site)}


class ReadLogs(RecordDialog):
    template = "console/hosts/read_logs.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.OPERATOR, self.host.site)
        return {"host": self.host, "obstacle": obstacle, "back": reverse("host", args=[self.host.pk])}

    def submit(self, form: ConfirmationForm) -> str:
        return reverse("host-logs", args=[request_logs(self.actor, self.host.pk).pk])
