"""These pages list, edit and delete NetBox sources."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import F, Func, IntegerField
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Line, Password, menu
from console.pages.common.records import RecordDialog, why_not
from inventory.events import serialize
from inventory.models import NetBoxSource, Role, WriteBack
from inventory.policy.access import Actor
from inventory.services.netbox import sources, syncs
from inventory.services.netbox.write_back import STATE_FIELD
from inventory.services.sites import visible_sites

RECENT_SYNCS = 30


def _why_not_add(actor: Actor) -> str | None:
    if refused := actor.lacks_anywhere(Role.ADMIN):
        return refused.detail
    return None if visible_sites(actor).exists() else "A source belongs to a site. Add a site first."


class SourceList(Page):
    template = "console/netbox/list.html"
    section = "netbox"

    def content(self) -> dict[str, Any]:
        conflicts = Func(F("report__conflicts"), function="jsonb_array_length", output_field=IntegerField())
        recent = syncs.visible_syncs(self.actor).annotate(counts=F("report__counts"), conflict_count=conflicts)
        return {
            "sources": sources.visible_sources(self.actor),
            "syncs": recent[:RECENT_SYNCS],
            "cannot_add": _why_not_add(self.actor),
        }


class SourceForm(RecordForm):
    secret_words = "Type the token and the password"

    name = Line("Name", required=True)
    site = menu("Site")
    url = Line("NetBox's URL", example="https://netbox.example.com", required=True)
    token = Password("API token", "Stored encrypted, and never shown again.")
    filter = Line("Filter", "The query of NetBox's list of devices.", example="site=ams&role=server", required=True)
    bmc_address = Line(
        "Address template",
        "It may hold {bmc_ip} for the OOB IP, {name}, {serial}, {asset_tag}, or {cf_NAME} for a custom field.",
        required=True,
    )
    bmc_username = Line("BMC user name", "For hosts that have no credentials.")
    bmc_password = Password("BMC password", "Stored encrypted, and never shown again.")
    bmc_verify_tls = forms.BooleanField(label="Verify the BMCs' certificates", required=False)
    sync_minutes = forms.IntegerField(
        label="Minutes between syncs",
        required=False,
        help_text="If empty, it syncs only on request. The schedule starts once you have applied a preview.",
    )

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial | {f"write_{each}": True for each in initial.get("write_back", [])})
        for value, label in WriteBack.choices:
            words = f"{label}, in the custom field {STATE_FIELD}" if value == WriteBack.STATE else label
            self.fields[f"write_{value}"] = forms.BooleanField(label=words, required=False, show_hidden_initial=True)

    @property
    def write_back_fields(self) -> list[forms.BoundField]:
        return [self[f"write_{each}"] for each in WriteBack.values]

    def as_request(self, typed: dict[str, Any]) -> dict[str, Any]:
        values = {name: value for name, value in typed.items() if not name.startswith("write_")}
        if len(values) < len(typed):
            values["write_back"] = [each for each in WriteBack.values if self.cleaned_data[f"write_{each}"]]
        # A password that is left empty is kept, but none outlives its user name.
        return {"bmc_password": ""} | values if values.get("bmc_username") == "" else values


class SourceEditor(Editor):
    template = "console/netbox/edit.html"
    section = "netbox"

    @cached_property
    def source(self) -> NetBoxSource | None:
        return sources.get_source(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    def form(self, data: Any) -> SourceForm:
        source = self.source
        sites = [source.site] if source else visible_sites(self.actor)
        defaults = {name: getattr(NetBoxSource(), name) for name in ("bmc_address", "bmc_verify_tls")}
        form = SourceForm(data, serialize(source) if source else defaults)
        form.fields["site"].widget.choices = [(each.name,) * 2 for each in sites if self.actor.may(Role.ADMIN, each.pk)]
        for secret in ("token", "bmc_password"):
            if source and getattr(source, f"{secret}_sealed"):
                form.fields[secret].help_text = "It is stored. Leave this empty to keep it."
        return form

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN, self.source.site) if self.source else _why_not_add(self.actor)
        return {"source": self.source, "obstacle": obstacle, "back": reverse("netbox")}

    def save(self, form: SourceForm) -> str:
        if self.source:
            source = sources.edit_source(self.actor, self.source.name, form.as_request(form.edits))
        else:
            source = sources.create_source(self.actor, form.as_request(form.cleaned_data))
        messages.success(self.request, f"Source {source} is saved. Preview a sync to see what it finds.")
        return reverse("netbox")


class DeleteSource(RecordDialog):
    template = "console/netbox/delete.html"
    section = "netbox"

    @cached_property
    def source(self) -> NetBoxSource:
        return sources.get_source(self.actor, self.kwargs["name"])

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN, self.source.site)
        return {"source": self.source, "obstacle": obstacle, "back": reverse("netbox")}

    def submit(self, form: ConfirmationForm) -> str:
        sources.delete_source(self.actor, self.source.name)
        messages.success(self.request, f"Source {self.source} is deleted.")
        return reverse("netbox")
