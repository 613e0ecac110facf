"""These pages preview a sync, apply a preview, and show the report of either."""

from functools import cached_property
from typing import Any

from django import forms
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from inventory.base.errors import Conflict
from inventory.models import NetBoxSource, NetBoxSync, Role
from inventory.services.netbox import sources, syncs

MOST_SHOWN = 200
# What alters a known host comes first.
_OUTCOMES = ("changed", "created", "refused", "unchanged")
_NO_PREVIEW = "Only a preview that has succeeded can be applied. Preview the source again."


class SyncPage(Page):
    template = "console/netbox/sync.html"
    section = "netbox"

    def content(self) -> dict[str, Any]:
        sync = syncs.get_sync(self.actor, self.kwargs["id"])
        shown: dict[str, Any] = {"sync": sync, "cannot_sync": why_not(self.actor, Role.OPERATOR, sync.source.site)}
        if not (report := sync.report):
            return shown
        rows = [record | row for record, row in zip(report["hosts"], report["rows"], strict=True)]
        lists = {name: report[name] for name in ("conflicts", "missing", "writes")}
        lists["rows"] = sorted(rows, key=lambda row: _OUTCOMES.index(row["outcome"]))
        lists["problems"] = sorted(report["problems"], key=lambda problem: problem["severity"])
        shown |= {"report": report, "imported": report["imported"]}
        shown["counts"] = {outcome: report["counts"][outcome] for outcome in _OUTCOMES}
        shown["cut_at"] = MOST_SHOWN if any(len(each) > MOST_SHOWN for each in lists.values()) else None
        return shown | {name: each[:MOST_SHOWN] for name, each in lists.items()}


class PreviewForm(ConfirmationForm):
    overwrite = forms.BooleanField(
        label="Take NetBox's value for fields that were edited here",
        required=False,
        help_text="Otherwise they are shown as conflicts, and keep their values.",
    )


class PreviewSync(RecordDialog):
    template = "console/netbox/preview.html"
    section = "netbox"

    @cached_property
    def source(self) -> NetBoxSource:
        return sources.get_source(self.actor, self.kwargs["name"])

    def form(self, data: Any) -> PreviewForm:
        return PreviewForm(data)

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.OPERATOR, self.source.site)
        return {"source": self.source, "obstacle": obstacle, "back": reverse("netbox")}

    def submit(self, form: PreviewForm) -> str:
        asked = {"source": self.source.name, "dry_run": True, "overwrite": form.cleaned_data["overwrite"]}
        return reverse("netbox-sync", args=[syncs.request_sync(self.actor, asked).pk])


class ApplySync(RecordDialog):
    template = "console/netbox/apply.html"
    section = "netbox"

    @cached_property
    def preview(self) -> NetBoxSync:
        return syncs.get_sync(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        preview = self.preview
        obstacle = why_not(self.actor, Role.OPERATOR, preview.source.site)
        obstacle = obstacle or (None if preview.dry_run and preview.report else _NO_PREVIEW)
        return {"sync": preview, "obstacle": obstacle, "back": reverse("netbox-sync", args=[preview.pk])}

    def submit(self, form: ConfirmationForm) -> str:
        preview = self.preview
        self.actor.require(Role.OPERATOR, preview.source.site)
        if not (preview.dry_run and preview.report):
            raise Conflict(_NO_PREVIEW)
        # The plan names the devices that the preview refused, so no others are skipped.
        asked = {"source": preview.source.name, "plan": preview.report["plan"], "skip_errors": True}
        sync = syncs.request_sync(self.actor, asked | {"overwrite": preview.overwrite})
        return reverse("netbox-sync", args=[sync.pk])
