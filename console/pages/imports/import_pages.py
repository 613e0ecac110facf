"""These pages import a file in three stages: the upload, its preview, and its result."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.forms import Form
from console.pages.common.uploads import StoredUpload, load_upload
from console.problems import problem_of
from inventory.base.errors import IronyardError
from inventory.formats import Problem
from inventory.formats.limits import MAX_BYTES, MIB
from inventory.models import Role
from inventory.policy.access import Actor
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST
from inventory.services.imports.host_import import NEEDS_A_ROLE, import_file
from inventory.services.imports.import_report import ImportRefused, Report
from inventory.services.sites import visible_sites

MOST_PROBLEMS = 100
MOST_ROWS_AN_OUTCOME = 100
# What alters a known host comes first.
_OUTCOMES = ("changed", "created", "refused", "unchanged")


class UploadForm(Form):
    file = forms.FileField(
        label="File",
        help_text=f"Up to {MAX_BYTES // MIB} MiB. Its format is told from its content.",
        error_messages={"required": "Choose a file.", "empty": "This file is empty. Choose another."},
    )
    site = forms.CharField(
        label="Site",
        required=False,
        widget=forms.Select,
        help_text="Where its hosts are. An export of Ironyard names the site of each.",
    )


class Upload(Page):
    template = "console/imports/upload.html"
    section = "hosts"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._show_form(UploadForm(), 200)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        form, status = UploadForm(request.POST, request.FILES), 400
        try:
            if form.is_valid():
                file, site = form.cleaned_data["file"], form.cleaned_data["site"]
                return redirect("import", previewed(self.actor, file.name, file.read(), site or None).key)
        except IronyardError as refused:
            form.show_refusal(refused)
            status = problem.status if (problem := problem_of(refused)) else status
        return self._show_form(form, status)

    def _show_form(self, form: UploadForm, status: int) -> HttpResponse:
        sites = [site.name for site in visible_sites(self.actor) if self.actor.may(Role.OPERATOR, site.pk)]
        form.fields["site"].widget.choices = [("", "As each row says"), *((name, name) for name in sites)]
        form.initial["site"] = self.request.GET.get("site") or (sites[0] if len(sites) == 1 else "")
        needs_site = not sites and self.actor.may(Role.ADMIN)
        return self.show(status, form=form, needs_site=needs_site, obstacle=None if sites else NEEDS_A_ROLE)


class Review(Page):
    template = "console/imports/review.html"
    section = "hosts"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._show_upload(load_upload(self.actor, self.kwargs["key"]))

    @transaction.atomic
    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        # The second click of a double click waits here, and then finds the result.
        upload = load_upload(self.actor, self.kwargs["key"], lock=True)
        if upload.packed_file:
            options = {"site": upload.site, "skip_errors": "skip_errors" in request.POST}
            try:
                report = import_file(self.actor, upload.content, options, shown_plan=request.POST.get("plan", ""))
            except ImportRefused as refused:
                upload.summary = _summary(refused.report)
                upload.save()
                return self._show_upload(upload, 400, refusal=refused.detail)
            upload.packed_file, upload.summary, upload.offers = "", _summary(report), _offers(report)
            upload.save()
        return redirect("import", upload.key)

    def _show_upload(self, upload: StoredUpload, status: int = 200, **given: Any) -> HttpResponse:
        again = reverse("import-new", query={"site": upload.site} if upload.site else None)
        about = {"key": upload.key, "file_name": upload.file_name, "site": upload.site, "offers": upload.offers}
        return self.show(status, again=again, **about, **upload.summary, **given)


def previewed(actor: Actor, file_name: str, content: bytes, site: str | None) -> StoredUpload:
    report = import_file(actor, content, {"site": site, "dry_run": True})
    upload = StoredUpload(actor.user_id, file_name, site, summary=_summary(report))
    if upload.summary["to_write"]:
        upload.keep(content)
    upload.save()
    return upload


def _summary(report: Report) -> dict[str, Any]:
    """Return a summary of the report whose size is bounded, however large the file is."""
    reading, counts = report.reading, report.counts
    rows = []
    for outcome in _OUTCOMES:
        pairs = [pair for pair in zip(reading.hosts, report.rows, strict=True) if pair[1].outcome == outcome]
        rows += [record.as_json() | row.as_json() for record, row in pairs[:MOST_ROWS_AN_OUTCOME]]
    warnings = [problem for problem in reading.problems if problem.severity == "warning"]
    return {
        "format": reading.format,
        "plan": report.plan,
        "imported": report.imported,
        "unusable": report.unusable,
        "counts": counts,
        "to_write": counts["created"] + counts["changed"],
        "total": len(report.rows),
        "rows": rows,
        "errors": _grouped(report, reading.errors),
        "warnings": _grouped(report, warnings),
    }


def _grouped(report: Report, problems: list[Problem]) -> dict[str, Any]:
    """Group the problems by message, so that a thousand rows with one mistake read as one line."""
    places: dict[str, list[str]] = {}
    for problem in problems:
        name = "" if problem.host is None else report.reading.hosts[problem.host].name
        place = f"{name[:63]} ({problem.where})" if name else problem.where
        places.setdefault(problem.message.removeprefix(f"{name}: "), []).append(place)
    shown = list(places.items())[:MOST_PROBLEMS]
    return {
        "count": len(problems),
        "unshown": len(problems) - sum(len(each) for _, each in shown),
        "causes": [{"message": message, "places": each[:5], "more": len(each[5:])} for message, each in shown],
    }


def _offers(report: Report) -> list[dict[str, Any]]:
    return [
        {"kind": kind, "first": start + 1, "of": len(ids), "hosts": list(map(str, ids[start:][:MAX_HOSTS_A_REQUEST]))}
        for kind, ids in report.ready.items()
        for start in range(0, len(ids), MAX_HOSTS_A_REQUEST)
    ]
