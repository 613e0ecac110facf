"""These pages reserve a new cluster after a dry run, and edit an existing one."""

from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from console.pages.clusters.cluster_form import ClusterForm
from console.pages.clusters.cluster_pages import SECRET_TITLES, OfCluster, why_not_create, why_not_edit
from console.pages.common.editor import Editor
from console.queries.cluster_plans import digest_of
from inventory.base.errors import Conflict, IronyardError
from inventory.services.clusters import cluster_records

_NOT_AS_SHOWN = "These are not the hosts that were shown. Read the placement, then reserve again."


def _digest(seats: Iterable[tuple[Any, str]]) -> str:
    return digest_of(sorted((str(host_id), role) for host_id, role in seats))


class NewCluster(Editor):
    template = "console/clusters/edit.html"
    section = "clusters"

    def form(self, data: Any) -> ClusterForm:
        return ClusterForm(data, self.actor, None)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        if "preview" not in request.GET:
            return super().post(request)
        # A dry run marks no field: the rest of the form may be unfinished.
        form = self.form(None)
        form.initial.update(request.POST.dict(), sites=request.POST.getlist("sites"))
        form.initial["render_templates"] = "render_templates" in request.POST
        return self.show(form=form)

    def content(self) -> dict[str, Any]:
        frame = {"obstacle": why_not_create(self.actor), "back": reverse("clusters"), "secret_names": SECRET_TITLES}
        return frame | ({} if frame["obstacle"] else self._dry_run())

    def _dry_run(self) -> dict[str, Any]:
        form = self.form(self.request.POST or self.form(None).initial)
        try:
            plan = cluster_records.plan_cluster(self.actor, form.placement)
        except IronyardError as refused:
            return {"missing": form.labelled(refused)}
        return {"placement": plan, "digest": _digest((each["host"], each["role"]) for each in plan.machines)}

    @transaction.atomic
    def save(self, form: ClusterForm) -> str:
        cluster = cluster_records.create_cluster(self.actor, form.values)
        if _digest(cluster.hosts.values_list("pk", "role")) != self.request.POST.get("shown_plan"):
            raise Conflict(_NOT_AS_SHOWN)
        return reverse("cluster", args=[cluster.name])


class EditCluster(OfCluster, Editor):
    template = "console/clusters/edit.html"

    def form(self, data: Any) -> ClusterForm:
        return ClusterForm(data, self.actor, self.cluster)

    def content(self) -> dict[str, Any]:
        back = reverse("cluster", args=[self.cluster.name])
        return {"cluster": self.cluster, "obstacle": why_not_edit(self.actor, self.cluster), "back": back}

    def save(self, form: ClusterForm) -> str:
        cluster_records.edit_cluster(self.actor, self.cluster.name, form.values)
        messages.success(self.request, f"{self.cluster} is saved. No machine was touched.")
        return reverse("cluster", args=[self.cluster.name])
