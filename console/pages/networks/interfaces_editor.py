"""This page edits a host's interfaces. It does not touch the machine."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.urls import reverse

from console.pages.common.editor import Editor
from console.pages.common.records import why_not
from console.pages.networks.interfaces_form import MAX_ROWS, InterfacesForm, digest_of
from inventory.base.errors import Conflict
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Host, Role
from inventory.services.hosts.host_records import get_host, set_interfaces
from inventory.services.networks.network_records import visible_networks


class InterfacesEditor(Editor):
    template = "console/networks/interfaces.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def form(self, data: Any) -> InterfacesForm:
        return InterfacesForm(data, self.host.interfaces)

    def content(self) -> dict[str, Any]:
        host, obstacle = self.host, why_not(self.actor, Role.OPERATOR, self.host.site)
        if not obstacle and len(host.interfaces) > MAX_ROWS:
            obstacle = f"This form holds {MAX_ROWS} interfaces, and {host} has more. Edit them through the API."
        networks = visible_networks(self.actor).filter(site=host.site_id)
        return {
            "host": host,
            "nics": [nic for nic in (host.hardware or {}).get("nics", []) if nic.get("mac")],
            "networks": [each for each in networks if each.failure_domain_id in (None, host.failure_domain_id)],
            "obstacle": obstacle,
            "back": reverse("host", args=[host.pk]),
        }

    @transaction.atomic
    def save(self, form: InterfacesForm) -> str:
        self.actor.require(Role.OPERATOR, self.host.site)
        # Every edit of a host takes this lock, so none comes between the comparison and this one.
        hold_until_commit(Lock.HOSTS)
        if digest_of(get_host(self.actor, self.host.pk).interfaces) != form.cleaned_data["shown"]:
            raise Conflict("The interfaces have changed since this page was opened. Open it again.")
        set_interfaces(self.actor, self.host.pk, form.interfaces)
        messages.success(self.request, f"The interfaces of {self.host} are saved. Its next deployment applies them.")
        return reverse("host", args=[self.host.pk])
