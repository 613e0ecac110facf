"""These pages add and edit a host. Neither touches the machine."""

import json
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from console.pages.common.dialog import Dialog
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Document, JsonDocument, Labels, Line, Password, menu
from console.queries.resources import SPEC_FIELDS
from inventory.events import serialize
from inventory.machine.bmc_from_agent import proposed_address
from inventory.models import BootMode, Host, HostState, Role
from inventory.services.hosts.host_records import create_host, edit_host, get_host
from inventory.services.profiles import visible_profiles
from inventory.services.sites import visible_sites


class HostForm(RecordForm):
    name = Line("Name", "Lower-case, and unique in its site.", example="web-1", required=True)
    site = forms.CharField(label="Site", widget=forms.Select, error_messages={"required": "Choose a site."})
    failure_domain = Line("Failure domain", "Its rack or room. A new name creates one.", example="rack-1")
    conductor_group = Line("Conductor group", "Only an Ironic that has this group takes the host.")
    labels = Labels("One key=value to a line.")
    notes = Document("Notes", "Shown on its page to everyone who sees the host, so put no secret here.")
    profile = menu("Profile", "The firmware, BIOS settings and RAID that it should have.")
    protected = forms.BooleanField(label="Protected", required=False, help_text="Refuses whatever erases disks.")
    running = forms.BooleanField(
        label="It runs a system already",
        required=False,
        help_text="Then it can only be adopted, which neither cleans nor reboots it.",
    )
    bmc_address = Line(
        "BMC address",
        "As Metal3 writes it: redfish://, redfish-virtualmedia://, idrac-virtualmedia:// or ipmi://.",
        example="redfish://192.0.2.10/redfish/v1/Systems/1",
    )
    bmc_username = Line("BMC user name")
    bmc_password = Password("BMC password", "Stored encrypted, and never shown again.")
    bmc_verify_tls = forms.BooleanField(
        label="Verify the BMC's certificate", required=False, help_text="Turn it off for a self-signed one."
    )
    boot_mac = Line("Boot MAC", "Of the interface that boots from the network.", example="52:54:00:12:34:56")
    boot_mode = forms.CharField(label="Boot mode", required=False, widget=forms.Select(choices=BootMode.choices))
    root_device = JsonDocument("Root device hints", 'JSON, such as {"deviceName": "/dev/sda"}.', 2)

    def clean(self) -> None:
        # The API takes labels that a line cannot hold, and they must not stand in the way of other edits.
        if "labels" not in self.changed_data:
            self.errors.pop("labels", None)


class HostEditor(Editor):
    template = "console/hosts/edit.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host | None:
        return get_host(self.actor, self.kwargs["id"]) if "id" in self.kwargs else None

    @cached_property
    def sites(self) -> list[str]:
        return [site.name for site in visible_sites(self.actor) if self.actor.may(Role.OPERATOR, site.pk)]

    def form(self, data: Any) -> HostForm:
        form = HostForm(data, self._shown())
        names = dict.fromkeys([*self.sites, self.host.site.name] if self.host else self.sites)
        form.fields["site"].widget.choices = [("", "Choose a site"), *((name, name) for name in names)]
        named = [(each.name, each.name) for each in visible_profiles(self.actor)]
        form.fields["profile"].widget.choices = [("", "The one whose selector matches"), *named]
        if not (self.host and self.host.has_own_boot_mode):
            form.fields["boot_mode"].widget.choices = [("", "Not stated"), *BootMode.choices]
            form.fields["boot_mode"].help_text = "If none is stated, adoption reads it, and a new host gets UEFI."
        if self.host and self.host.bmc_password_sealed:
            form.fields["bmc_password"].help_text = "One is stored. Leave this empty to keep it."
        if self.host and not self.host.bmc_address and (proposal := proposed_address(self.host.hardware)):
            form.fields["bmc_address"].help_text = f"By what the machine reported, it may be {proposal}."
        # A form that offered the mark keeps it, so that one that comes too late is refused and not dropped.
        if self.host and self.host.state != HostState.NEW and "initial-running" not in (data or {}):
            del form.fields["running"]
        if self.is_locked:
            for name in form.fields.keys() & SPEC_FIELDS:
                form.fields[name].disabled, form.fields[name].help_text = True, "Set by its BareMetalHost."
        return form

    @property
    def is_locked(self) -> bool:
        """Return whether the fields that a BareMetalHost controls are disabled.

        A browser sends no disabled field, so a submitted form is read as it was shown, whoever is in charge by then.
        """
        if not self.host:
            return False
        if self.request.method == "POST":
            return "locked" in self.request.POST
        return bool(self.host.resource and self.host.resource.in_charge)

    def _shown(self) -> dict[str, Any]:
        if not (host := self.host):
            site = self.request.GET.get("site") or (self.sites[0] if len(self.sites) == 1 else "")
            return {"site": site, "bmc_verify_tls": True}
        return serialize(host) | {
            "profile": host.named_profile.name if host.named_profile else "",
            "boot_mode": host.boot_mode if host.has_own_boot_mode else "",
            "root_device": json.dumps(host.root_device) if host.root_device else "",
        }

    def content(self) -> dict[str, Any]:
        if self.host:
            lacking = self.actor.lacks(Role.OPERATOR, self.host.site)
            back = reverse("host", args=[self.host.pk])
            return {"host": self.host, "obstacle": lacking and lacking.detail, "back": back, "locked": self.is_locked}
        obstacle = None if self.sites else "This needs the operator role for a site. Ask an administrator for it."
        return {
            "needs_site": not self.sites and self.actor.may(Role.ADMIN),
            "obstacle": obstacle,
            "back": reverse("hosts"),
        }

    def save(self, form: HostForm) -> str:
        if not self.host:
            host = create_host(self.actor, {name: value for name, value in form.cleaned_data.items() if value != ""})
            advice = "Adopt it." if host.marked_running else "Enroll it, or adopt it if it is running already."
            messages.success(self.request, f"{host} is added. {advice}")
        else:
            # A change of site clears the failure domain, unless that is given too.
            domain = {"failure_domain": form.cleaned_data["failure_domain"]} if "site" in form.edits else {}
            host = edit_host(self.actor, self.host.pk, form.edits | domain)
            messages.success(self.request, f"{host} is saved.")
        return reverse("host", args=[host.pk])


class ProtectionForm(ConfirmationForm):
    # The wanted value and not a toggle, so that sending it twice changes it once.
    protected = forms.TypedChoiceField(
        choices=[("true", "true"), ("false", "false")], coerce=lambda word: word == "true", widget=forms.HiddenInput
    )


class Protection(Dialog):
    template = "console/hosts/protection.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def form(self, data: Any) -> ProtectionForm:
        form = ProtectionForm(data)
        form.initial["protected"] = "false" if self.host.protected else "true"
        return form

    def content(self) -> dict[str, Any]:
        lacking = self.actor.lacks(Role.OPERATOR, self.host.site)
        return {"host": self.host, "obstacle": lacking and lacking.detail, "back": reverse("host", args=[self.host.pk])}

    def submit(self, form: ProtectionForm) -> Host:
        return edit_host(self.actor, self.host.pk, {"protected": form.cleaned_data["protected"]})

    def lead_to(self, host: Host) -> HttpResponse:
        return self.go_to(reverse("host", args=[host.pk]))
