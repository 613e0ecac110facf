"""This page creates a cluster from an install-config.

The files stay in the browser and are sent again, so no pull secret is stored.
"""

import hashlib
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from console.pages.clusters.cluster_form import disk_images, operated_sites
from console.pages.clusters.cluster_pages import why_not_create
from console.pages.common.base import Page
from console.pages.common.forms import Form, Line
from console.problems import problem_of
from console.queries.cluster_plans import PLAN_CHANGED, digest_of
from inventory.base.errors import IronyardError
from inventory.formats.ignition import FILE_NAMES
from inventory.services.imports.install_config import (
    InstallConfigRefused,
    InstallConfigReport,
    create_from_install_config,
)

_LATER = "Optional now, and needed before provisioning."


def _file(label: str, help_text: str, *, required: bool = False) -> forms.FileField:
    errors = {"required": "Choose a file.", "empty": "This file is empty. Choose another."}
    widget = forms.FileInput({"hx-preserve": "true"})
    return forms.FileField(label=label, help_text=help_text, required=required, widget=widget, error_messages=errors)


class InstallConfigForm(Form):
    file = _file("install-config.yaml", "Its pull secret, SSH key and proxy are not kept.", required=True)
    site = forms.CharField(label="Site", widget=forms.Select, error_messages={"required": "Choose a site."})
    image = forms.CharField(label="Image", widget=forms.Select, error_messages={"required": "Choose an image."})
    name = Line("Name", "If empty, the file's metadata.name.")
    control_plane_user_data = _file(FILE_NAMES["control_plane"], _LATER)
    worker_user_data = _file(FILE_NAMES["worker"], _LATER)


def _digest(report: InstallConfigReport, content: bytes, options: dict[str, Any]) -> str:
    # A host that the file creates has another id each time.
    rows = [row | {"id": None} if row["outcome"] == "created" else row for row in report.rows]
    return digest_of([hashlib.sha256(content).hexdigest(), options, rows, report.as_json()["problems"]])


class FromInstallConfig(Page):
    template = "console/clusters/install_config.html"
    section = "clusters"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._show_form(InstallConfigForm(), 200)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        form = InstallConfigForm(request.POST, request.FILES)
        if not form.is_valid():
            return self._show_form(form, 400)
        options = {name: v if isinstance(v, str) else v.read() for name, v in form.cleaned_data.items() if v}
        content, status = options.pop("file"), 200
        assert isinstance(content, bytes)
        try:
            if "create" in request.POST:
                if address := self._create(content, options):
                    return HttpResponseClientRedirect(address) if "HX-Request" in request.headers else redirect(address)
                form.add_error(None, PLAN_CHANGED)
                status = 409
            report = create_from_install_config(self.actor, content, options | {"dry_run": True})
        except IronyardError as refused:
            form.show_refusal(refused)
            return self._show_form(form, problem.status if (problem := problem_of(refused)) else 400)
        return self._show_form(form, status, report=report, digest=_digest(report, content, options))

    def _create(self, content: bytes, options: dict[str, Any]) -> str | None:
        """Create the cluster and return its URL.

        If the result differs from the preview, write nothing and return None.
        """
        try:
            with transaction.atomic():
                report = create_from_install_config(self.actor, content, options)
                if _digest(report, content, options) == self.request.POST["create"]:
                    return reverse("cluster", args=[report.name])
                transaction.set_rollback(True)
        except InstallConfigRefused:
            pass
        return None

    def _show_form(self, form: InstallConfigForm, status: int, **given: Any) -> HttpResponse:
        sites = operated_sites(self.actor)
        form.fields["site"].widget.choices = sites if len(sites) == 1 else [("", "Choose a site"), *sites]
        form.fields["image"].widget.choices = disk_images(self.actor)
        return self.show(status, form=form, obstacle=why_not_create(self.actor), **given)
