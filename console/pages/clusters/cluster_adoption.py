"""This dialog records hosts that already run a cluster as its machines. Nothing is sent to any of them."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm, Line
from console.pages.operations.bulk import Bulk
from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.models import Cluster, Host, HostState, Role
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER
from inventory.services.clusters.cluster_records import create_cluster


class AdoptionForm(ConfirmationForm):
    name = Line("The cluster's name", example="edge", required=True)
    api_vip = Line("API address", "Optional.", example="192.0.2.5")
    workers_only = forms.BooleanField(label="All are workers: its control plane runs elsewhere", required=False)


class AdoptAsCluster(Bulk):
    template = "console/clusters/adopt_hosts.html"

    def refusal_of(self, host: Host) -> IronyardError | None:
        if lacking := self.actor.lacks(Role.OPERATOR, host.site):
            return lacking
        if host.cluster_id:
            return Conflict(f"{host} is in a cluster already.")
        if host.allocation:
            return Conflict(f"{host} is in the allocation {host.allocation}.")
        if host.resource:
            return Conflict(f"{host} belongs to a BareMetalHost in {host.resource.management_cluster}.")
        if host.operation:
            return Conflict(f"{host} is busy with a {host.operation.kind} operation.")
        if host.state != HostState.PROVISIONED and (host.state != HostState.NEW or host.ironic_id):
            return Conflict(f"{host} is {host.state}, so it runs no part of a cluster.")
        return None

    @property
    def control_plane(self) -> set[str]:
        return set(self.request.POST.getlist(CONTROL_PLANE)) & set(map(str, self.ids))

    def form(self, data: Any) -> ConfirmationForm:
        return self.with_ids(AdoptionForm(data))

    def content(self) -> dict[str, Any]:
        return super().content() | {"control_plane": self.control_plane}

    def submit(self, form: AdoptionForm) -> Cluster:
        given, control_plane = form.cleaned_data, self.control_plane
        # A control plane that passed for workers would be neither protected nor held to its quorum.
        if given["workers_only"] == bool(control_plane):
            raise InvalidInput({"workers_only": ["Either tick the control-plane machines above, or tick this."]})
        machines = [{"host": pk, "role": CONTROL_PLANE if pk in control_plane else WORKER} for pk in map(str, self.ids)]
        request = {"name": given["name"], "api_vip": given["api_vip"], "machines": machines}
        return create_cluster(self.actor, request, key=given["key"])

    def lead_to(self, cluster: Cluster) -> HttpResponse:
        return self.go_to(reverse("cluster", args=[cluster.name]))
