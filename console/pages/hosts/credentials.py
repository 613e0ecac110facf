"""This dialog sets one BMC credential on many hosts. A password goes only to addresses that the operator has seen."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm, Line, Password
from console.pages.operations.bulk import Bulk
from console.queries.resources import owned_refusal
from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.machine.bmc_from_agent import FIELDS, check_template, proposed_address, why_no_address
from inventory.models import Host, HostState, Role
from inventory.services.batches.batch_requests import request_batch
from inventory.services.hosts.host_records import address_is_unproven, set_credentials, takes_new_address

TEMPLATE_HELP = (
    f"It may hold {', '.join(f'{{{field}}}' for field in FIELDS)}, as each machine reported them. "
    "The agent reports no system UUID."
)
_CHANGED = "Nothing was saved, because the BMC addresses are not those that were shown. Check them, and send it again."


class Target(NamedTuple):
    host: Host
    # The address that saving gives it.
    proposal: str | None = None
    # Why no address can be made, if it needs one.
    left_out: str = ""


class CredentialsForm(ConfirmationForm):
    bmc_address = Line(
        "Address template",
        f"It gives an address to those that have none. {TEMPLATE_HELP}",
        example="redfish://{bmc_ip}",
    )
    replace_addresses = forms.BooleanField(
        label="Replace the addresses that they have",
        help_text="Only of hosts that are not enrolled yet, or whose BMC could not be read.",
        required=False,
    )
    bmc_username = Line("BMC user name", "If empty, each host keeps its own.")
    bmc_password = Password("BMC password", "Stored encrypted, and never shown again.", required=True)
    bmc_verify_tls = forms.ChoiceField(
        label="The BMCs' certificates",
        required=False,
        choices={"": "Each host keeps its setting", "true": "Must be trusted", "false": "Not checked: self-signed"},
    )
    verify = forms.BooleanField(
        label="Try it on each BMC first, and store it only where it works",
        help_text="This runs as a batch, and needs Redfish. Addresses and certificate settings stay as they are.",
        required=False,
    )
    enroll = forms.BooleanField(label="Go on to enroll them", required=False, initial=True)
    # The query that opened the dialog, for the one that follows.
    selection = forms.CharField(widget=forms.HiddenInput, required=False)


class BulkCredentials(Bulk):
    template = "console/hosts/bulk_credentials.html"

    def refusal_of(self, host: Host) -> IronyardError | None:
        return self.actor.lacks(Role.OPERATOR, host.site) or owned_refusal(host, "Change the Secret that it names.")

    @property
    def address_template(self) -> str:
        return self.request.POST.get("bmc_address", "").strip()

    @cached_property
    def template_problem(self) -> str | None:
        try:
            if self.address_template:
                check_template(self.address_template)
        except ValueError as error:
            return str(error)
        return None

    @cached_property
    def targets(self) -> list[Target]:
        template, replace = self.address_template, bool(self.request.POST.get("replace_addresses"))
        lacking = [host.pk for host in self.hosts if takes_new_address(host, template, replace)]
        reported = dict(Host.objects.filter(pk__in=lacking).values_list("pk", "hardware"))
        return [self._target(host, reported[host.pk]) if host.pk in reported else Target(host) for host in self.hosts]

    def _target(self, host: Host, hardware: dict[str, Any] | None) -> Target:
        if self.template_problem:
            return Target(host, left_out="no address can be made")
        if proposal := proposed_address(hardware, self.address_template):
            return Target(host, proposal)
        return Target(host, left_out=f"it {why_no_address(hardware, self.address_template)}")

    @property
    def digest(self) -> str:
        lacking = [f"{host.pk} {proposal}" for host, proposal, left_out in self.targets if proposal or left_out]
        return hashlib.sha256("\n".join(lacking).encode()).hexdigest() if lacking else ""

    @property
    def from_inbox(self) -> bool:
        return bool(self.hosts) and all(host.state == HostState.DISCOVERED for host in self.hosts)

    @property
    def back(self) -> str:
        if self.from_inbox:
            return reverse("inbox")
        return reverse("host", args=[self.hosts[0].pk]) if len(self.hosts) == 1 else reverse("hosts")

    def form(self, data: Any) -> ConfirmationForm:
        form = CredentialsForm(data)
        form.initial["selection"] = self.request.GET.urlencode()
        # The server never sends it back, so the browser keeps the field when the form returns with errors.
        form.fields["bmc_password"].widget.attrs["hx-preserve"] = "true"
        preview = {
            "hx-post": f"{self.request.path}?preview",
            "hx-params": "not bmc_password",
            "hx-sync": "#addresses-source:replace",
            "hx-target": "#addresses",
            "hx-select": "#addresses",
            "hx-select-oob": "#go",
            "hx-swap": "outerHTML",
        }
        form.fields["bmc_address"].widget.attrs |= preview | {"hx-trigger": "input changed delay:250ms"}
        form.fields["replace_addresses"].widget.attrs |= preview | {"hx-trigger": "change"}
        if any(host.agent_only and not host.bmc_username for host in self.hosts):
            form.fields["bmc_username"].required, form.fields["bmc_username"].help_text = True, ""
        return self.with_ids(form)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.get(request) if "preview" in request.GET else super().post(request)

    def content(self) -> dict[str, Any]:
        return super().content() | {
            "targets": self.targets,
            "reached": sum(not target.left_out for target in self.targets),
            "lacks_addresses": any(not host.bmc_address for host in self.hosts),
            "may_replace": any(host.bmc_address and address_is_unproven(host) for host in self.hosts),
            "template_problem": self.template_problem,
            "digest": self.digest,
            "from_inbox": self.from_inbox,
            "back": self.back,
        }

    @transaction.atomic
    def submit(self, form: CredentialsForm) -> HttpResponse:
        if self.template_problem:
            raise InvalidInput({"bmc_address": [self.template_problem]})
        if self.request.POST.get("shown_addresses", "") != self.digest:
            raise Conflict(_CHANGED)
        if form.cleaned_data["verify"]:
            return self._verify_first(form.cleaned_data)
        reached = {each.host.pk: each.proposal or each.host.bmc_address for each in self.targets if not each.left_out}
        if self.hosts and not reached:
            raise Conflict("No BMC address can be made for any of them. Change the template, or edit each host.")
        given = {name: value for name, value in form.cleaned_data.items() if name.startswith("bmc_") and value}
        given["replace_addresses"] = form.cleaned_data["replace_addresses"]
        left_out = {each.host.pk for each in self.targets if each.left_out}
        hosts = set_credentials(self.actor, given | {"hosts": [str(pk) for pk in self.ids if pk not in left_out]})
        # An inspection or an edit may have come between the check above and the locks.
        if any(host.bmc_address != reached.get(host.pk) for host in hosts):
            raise Conflict(_CHANGED)
        if self.from_inbox and form.cleaned_data["enroll"] and (selection := form.cleaned_data["selection"]):
            return redirect(f"{reverse('bulk-action', args=['enroll'])}?after_credentials=true&{selection}")
        messages.success(self.request, f"The BMC credential is set on {len(hosts)} host{pluralize(len(hosts))}.")
        return self.go_to(self.back)

    def _verify_first(self, typed: dict[str, Any]) -> HttpResponse:
        if typed["bmc_address"] or typed["bmc_verify_tls"]:
            raise Conflict("Only a user name and a password can be tried first. Save the other settings separately.")
        params = {name: typed[f"bmc_{name}"] for name in ("username", "password") if typed[f"bmc_{name}"]}
        request = {"kind": "verify_bmc_password", "hosts": list(map(str, self.ids)), "params": params}
        return self.go_to(reverse("batch", args=[request_batch(self.actor, request, key=typed["key"]).pk]))

    def lead_to(self, response: HttpResponse) -> HttpResponse:
        return response
