"""A cluster's kubeconfig has a page of its own, because it needs an admin and may be replaced during an operation."""

from typing import Any

from django import forms
from django.contrib import messages
from django.urls import reverse

from console.pages.clusters.cluster_pages import OfCluster
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import Document
from inventory.models import Cluster, Role
from inventory.services.clusters import cluster_records


class Kubeconfig(Document):
    def prepare_value(self, value: Any) -> str:
        """Never send a kubeconfig back to the page, not even one that was refused."""
        return ""


class KubernetesForm(RecordForm):
    kubeconfig = Kubeconfig(
        "Kubeconfig",
        "With a token or a client certificate, as kubectl config view --minify --flatten prints it. "
        "It is never sent back to the page, so paste it again after a mistake.",
        10,
    )
    remove = forms.BooleanField(label="Remove the stored kubeconfig", required=False)
    approve_certificates = forms.BooleanField(
        label="Approve kubelet serving certificates",
        required=False,
        help_text="Only those whose requester, names and addresses match a machine. Any other is left pending.",
    )

    def __init__(self, data: Any, cluster: Cluster) -> None:
        super().__init__(data, {"approve_certificates": cluster.approve_certificates})
        self.fields["kubeconfig"].show_hidden_initial = False
        if not cluster.kubernetes:
            del self.fields["remove"]

    def clean(self) -> None:
        if self.cleaned_data.get("remove") and self.cleaned_data.get("kubeconfig"):
            self.add_error("kubeconfig", "Either give a new one, or remove the stored one.")

    @property
    def values(self) -> dict[str, Any]:
        given = self.edits
        return {"kubeconfig": ""} if given.pop("remove", False) else given


class EditKubernetes(OfCluster, Editor):
    template = "console/clusters/kubeconfig.html"
    least_role = Role.ADMIN

    def form(self, data: Any) -> KubernetesForm:
        return KubernetesForm(data, self.cluster)

    def content(self) -> dict[str, Any]:
        lacking = self.actor.lacks_any(Role.ADMIN, self.cluster.sites)
        back = reverse("cluster", args=[self.cluster.name])
        return {"cluster": self.cluster, "obstacle": lacking.detail if lacking else None, "back": back}

    def save(self, form: KubernetesForm) -> str:
        self.actor.require_each(Role.ADMIN, self.cluster.sites)
        cluster_records.edit_cluster(self.actor, self.cluster.name, form.values)
        messages.success(self.request, f"{self.cluster} is saved. No machine was touched.")
        return reverse("cluster", args=[self.cluster.name])
