"""These pages add, edit and delete a management cluster."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.urls import reverse

from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, EmptyTextarea, Line, Password, words_in
from console.pages.common.records import RecordDialog, why_not
from inventory.events import serialize
from inventory.metal3 import management_clusters
from inventory.models import Host, ManagementCluster, Role
from inventory.services.sites import visible_sites


class Kubeconfig(Password):
    def __init__(self) -> None:
        super().__init__(
            "Kubeconfig",
            "Its text, with a token or a client certificate. It may run no command and name no file. "
            "Stored encrypted, and never shown again.",
        )
        self.widget, self.strip = EmptyTextarea({"rows": 6, "spellcheck": "false", "autocomplete": "off"}), True


class ManagementForm(RecordForm):
    secret_words = "Paste the kubeconfig"

    name = Line("Name", example="mgmt", required=True)
    kubeconfig = Kubeconfig()
    in_cluster = forms.BooleanField(
        label="Use the worker's own service account instead",
        required=False,
        help_text="For an Ironyard that runs in this cluster. A stored kubeconfig is deleted.",
    )
    namespaces = Line("Namespaces", "Separated by commas. If empty, all.")
    default_site = forms.CharField(
        label="Default site",
        required=False,
        widget=forms.Select,
        help_text="For resources with no ironyard/site or ironyard/ironic label.",
    )
    discovered_namespace = Line(
        "Publish discovered hosts in", "A namespace. Each machine in the inbox appears there, unmanaged. Optional."
    )
    beside_operator = forms.BooleanField(
        label="Work beside a baremetal-operator",
        required=False,
        help_text="Only if that has other namespaces. Otherwise both would act on the same machines.",
    )

    def clean_namespaces(self) -> list[str]:
        return words_in(self.cleaned_data["namespaces"])

    def clean_default_site(self) -> str | None:
        return self.cleaned_data["default_site"] or None


class ManagementEditor(Editor):
    template = "console/management/edit.html"
    section = "management"

    @cached_property
    def stored(self) -> ManagementCluster | None:
        return (
            management_clusters.get_management_cluster(self.actor, self.kwargs["name"])
            if "name" in self.kwargs
            else None
        )

    def form(self, data: Any) -> ManagementForm:
        stored = self.stored
        shown = serialize(stored) | {"namespaces": ", ".join(stored.namespaces)} if stored else {}
        form = ManagementForm(data, shown)
        sites = [(site.name, site.name) for site in visible_sites(self.actor)]
        form.fields["default_site"].widget.choices = [("", "None"), *sites]
        if stored and stored.kubeconfig_sealed:
            form.fields["kubeconfig"].help_text = f"One is stored, for {stored.server}. Leave this empty to keep it."
        return form

    def content(self) -> dict[str, Any]:
        back = reverse("management", args=[self.stored.name]) if self.stored else reverse("management-clusters")
        return {"management": self.stored, "obstacle": why_not(self.actor, Role.ADMIN), "back": back}

    def save(self, form: ManagementForm) -> str:
        if self.stored:
            unsealed = {"kubeconfig": None} if form.edits.get("in_cluster") else {}
            saved = management_clusters.edit_management_cluster(self.actor, self.stored.name, unsealed | form.edits)
            messages.success(self.request, f"{saved} is saved.")
        else:
            saved = management_clusters.create_management_cluster(self.actor, form.cleaned_data)
        return reverse("management", args=[saved.name])


class DeleteManagement(RecordDialog):
    template = "console/management/delete.html"
    section = "management"

    @cached_property
    def stored(self) -> ManagementCluster:
        return management_clusters.get_management_cluster(self.actor, self.kwargs["name"])

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.stored.name)

    def content(self) -> dict[str, Any]:
        return {
            "management": self.stored,
            "host_count": Host.objects.filter(resource__management_cluster=self.stored).count(),
            "obstacle": why_not(self.actor, Role.ADMIN),
            "back": reverse("management", args=[self.stored.name]),
        }

    def submit(self, form: ConfirmationForm) -> str:
        management_clusters.delete_management_cluster(self.actor, self.stored.name)
        messages.success(self.request, f"{self.stored} is deleted. Its hosts stay as they are.")
        return reverse("management-clusters")
