"""These dialogs release held addresses, on a person's word that no system uses them any more."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from console.pages.networks.interfaces_form import digest_of
from inventory.base.errors import Conflict
from inventory.models import Address, Host, Network, Role
from inventory.services.hosts.held_addresses import release_held_addresses
from inventory.services.hosts.host_records import get_host
from inventory.services.networks.network_records import get_network, release_forgotten


class ReleaseDialog(RecordDialog):
    template = "console/networks/release.html"
    least_role: Role

    @cached_property
    def subject(self) -> Any:
        raise NotImplementedError

    def held(self) -> QuerySet[Address]:
        raise NotImplementedError

    def release(self) -> None:
        raise NotImplementedError

    def back(self) -> str:
        raise NotImplementedError

    @cached_property
    def rows(self) -> list[Address]:
        return list(self.held().select_related("host").order_by("ip"))

    @property
    def digest(self) -> str:
        return digest_of([{row.ip: row.host_name} for row in self.rows])

    def form(self, data: Any) -> ConfirmationForm:
        form = ConfirmationForm(data)
        form.fields["shown"] = forms.CharField(required=False, widget=forms.HiddenInput)
        return form

    def content(self) -> dict[str, Any]:
        lacking = why_not(self.actor, self.least_role, self.subject.site)
        obstacle = lacking or (None if self.rows else "No address is held that could be released here.")
        shown = {"subject": self.subject, "rows": self.rows, "digest": self.digest}
        return shown | {"obstacle": obstacle, "back": self.back()}

    def submit(self, form: ConfirmationForm) -> str:
        self.actor.require(self.least_role, self.subject.site)
        if form.cleaned_data["shown"] != self.digest:
            raise Conflict("The held addresses have changed since this dialog opened. Read the list again.")
        self.release()
        messages.success(self.request, "The held addresses are released.")
        return self.back()


class ReleaseForHost(ReleaseDialog):
    section = "hosts"
    least_role = Role.OPERATOR

    @cached_property
    def subject(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def held(self) -> QuerySet[Address]:
        return self.subject.addresses.filter(interface="")

    def release(self) -> None:
        release_held_addresses(self.actor, self.subject.pk)

    def back(self) -> str:
        return reverse("host", args=[self.subject.pk])


class ReleaseForgotten(ReleaseDialog):
    section = "networks"
    least_role = Role.ADMIN

    @cached_property
    def subject(self) -> Network:
        return get_network(self.actor, self.kwargs["name"])

    def held(self) -> QuerySet[Address]:
        return self.subject.addresses.filter(host=None)

    def release(self) -> None:
        release_forgotten(self.actor, self.subject.name)

    def back(self) -> str:
        return reverse("network", args=[self.subject.name])
