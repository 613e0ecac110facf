"""These pages list, show, edit and delete networks."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.urls import reverse

from console.filters import NetworkFilters
from console.pages.common.base import Page
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Line, Words
from console.pages.common.listing import PAGE_SIZE, ListPage, Menu
from console.pages.common.records import RecordDialog, why_not
from console.paging import page_of
from inventory.events import serialize
from inventory.models import Network, Role
from inventory.policy.access import Actor
from inventory.services.networks import network_records
from inventory.services.sites import visible_sites


def _own_sites(actor: Actor) -> list[str]:
    return [site.name for site in visible_sites(actor) if actor.may(Role.ADMIN, site.pk)]


def _why_not_add(actor: Actor) -> str | None:
    if _own_sites(actor):
        return None
    return why_not(actor, Role.ADMIN) or "A network belongs to a site. Add a site first."


class NetworkList(ListPage):
    template = "console/networks/list.html"
    section = "networks"
    filter_set = NetworkFilters
    order = ("name",)
    grows_at_end = True

    def visible(self) -> QuerySet[Network]:
        return network_records.visible_networks(self.actor)

    def menus(self) -> list[Menu]:
        return [self.menu("site", "Site", [site.name for site in visible_sites(self.actor)])]

    def content(self) -> dict[str, Any]:
        content = super().content()
        rows = [(row, row.object and serialize(row.object)) for row in content["listing"].rows]
        return content | {"rows": rows, "cannot_add": _why_not_add(self.actor)}


class NetworkDetail(Page):
    template = "console/networks/detail.html"
    section = "networks"

    def content(self) -> dict[str, Any]:
        network = network_records.get_network(self.actor, self.kwargs["name"])
        return {
            "network": serialize(network),
            "addresses": page_of(network_records.addresses_in(network), ("ip",), self.request.GET, PAGE_SIZE),
            "holds_forgotten": network.addresses.filter(host=None).exists(),
            "cannot_edit": why_not(self.actor, Role.ADMIN, network.site),
        }


class NetworkForm(RecordForm):
    name = Line("Name", example="ams-servers", required=True)
    site = forms.CharField(label="Site", widget=forms.Select, error_messages={"required": "Choose a site."})
    failure_domain = Line("Failure domain", "If set, only its hosts may use the network.")
    cidr = Line("Subnet", "IPv4 or IPv6.", example="192.0.2.0/24", required=True)
    range = Line("Range", "The addresses to give. If empty, the whole subnet.", example="192.0.2.10-192.0.2.99")
    vlan = forms.IntegerField(label="VLAN id", required=False)
    gateway = Line("Gateway", "If empty, it gives no default route.")
    dns = Words("DNS servers", "With commas between.")


class NetworkEditor(Editor):
    template = "console/networks/edit.html"
    section = "networks"
    least_role = Role.ADMIN

    @cached_property
    def network(self) -> Network | None:
        return network_records.get_network(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    def form(self, data: Any) -> NetworkForm:
        sites = _own_sites(self.actor)
        suggested = self.request.GET.get("site") or (sites[0] if len(sites) == 1 else "")
        form = NetworkForm(data, serialize(self.network) if self.network else {"site": suggested})
        form.fields["site"].widget.choices = [("", "Choose a site"), *((name, name) for name in sites)]
        return form

    def content(self) -> dict[str, Any]:
        if not (network := self.network):
            return {"obstacle": _why_not_add(self.actor), "back": reverse("networks")}
        obstacle = why_not(self.actor, Role.ADMIN, network.site)
        return {"network": network, "obstacle": obstacle, "back": reverse("network", args=[network.name])}

    def save(self, form: NetworkForm) -> str:
        if self.network:
            # A change of site clears the failure domain, unless that is given too.
            domain = {"failure_domain": form.cleaned_data["failure_domain"]} if "site" in form.edits else {}
            network = network_records.edit_network(self.actor, self.network.name, form.edits | domain)
        else:
            network = network_records.create_network(self.actor, form.cleaned_data)
        messages.success(self.request, f"{network} is {'saved' if self.network else 'added'}.")
        return reverse("network", args=[network.name])


class DeleteNetwork(RecordDialog):
    template = "console/networks/delete.html"
    section = "networks"
    least_role = Role.ADMIN

    @cached_property
    def network(self) -> Network:
        return network_records.get_network(self.actor, self.kwargs["name"])

    def content(self) -> dict[str, Any]:
        network = self.network
        refused = self.actor.lacks(Role.ADMIN, network.site) or network_records.deletion_refusal(network)
        back = reverse("network", args=[network.name])
        return {"network": network, "obstacle": refused and refused.detail, "back": back}

    def submit(self, form: ConfirmationForm) -> str:
        network_records.delete_network(self.actor, self.network.name)
        messages.success(self.request, f"{self.network} is deleted.")
        return reverse("networks")
