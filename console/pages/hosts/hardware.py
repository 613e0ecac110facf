"""This dialog accepts the changes in a host's hardware since the previous inspection."""

import hashlib
import json
from functools import cached_property
from typing import Any

from django.db import transaction
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from inventory.base.errors import Conflict
from inventory.models import Host, Role
from inventory.services.hosts.hardware import accept_hardware
from inventory.services.hosts.host_records import get_host


def _digest(host: Host) -> str:
    return hashlib.sha256(json.dumps(host.hardware_changes, sort_keys=True).encode()).hexdigest()


class AcceptHardware(RecordDialog):
    template = "console/hosts/accept_hardware.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        unchanged = None if self.host.hardware_changes else "There is no change to accept."
        return {
            "host": self.host,
            "digest": _digest(self.host),
            "obstacle": why_not(self.actor, Role.OPERATOR, self.host.site) or unchanged,
            "back": reverse("host", args=[self.kwargs["id"]]),
        }

    @transaction.atomic
    def submit(self, form: ConfirmationForm) -> str:
        self.actor.require(Role.OPERATOR, self.host.site)
        host = get_host(self.actor, self.kwargs["id"], lock=True)
        # A loss that nobody has seen must not be accepted along with the others.
        if host.hardware_changes and self.request.POST.get("shown_changes") != _digest(host):
            raise Conflict("An inspection has found other changes meanwhile. Check them, and send it again.")
        return reverse("host", args=[accept_hardware(self.actor, host.pk).pk])
