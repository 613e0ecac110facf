"""This dialog requests a drill."""

from typing import Any

from django import forms
from django.urls import reverse

from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm
from console.pages.fleet.ironics import OfIronic, targets_for, why_not_ask
from inventory.models import Ironic, Operation
from inventory.policy.actions import IRONIC_ACTIONS
from inventory.services.operations import operation_requests


class DrillForm(ConfirmationForm):
    target = forms.CharField(
        label="Target",
        help_text="The Ironic that would take the hosts in a failover.",
        widget=forms.Select,
        error_messages={"required": "Choose an Ironic."},
    )

    def __init__(self, data: Any, targets: list[Ironic], chosen: str) -> None:
        super().__init__(data)
        self.fields["target"].widget.choices = [(each.name, f"{each} ({each.site})") for each in targets]
        self.fields["target"].initial = chosen


class Drill(OfIronic, Dialog):
    template = "console/ironics/drill.html"

    def form(self, data: Any) -> DrillForm:
        standby = self.ironic.standby.name if self.ironic.standby else ""
        return DrillForm(data, targets_for(self.actor, self.ironic), self.request.GET.get("target", standby))

    def content(self) -> dict[str, Any]:
        action, ironic = IRONIC_ACTIONS["drill"], self.ironic
        return {
            "ironic": ironic,
            "action": action,
            "count": ironic.hosts.filter(managed=True).count(),
            "back": reverse("ironic", args=[ironic.name]),
            "obstacle": why_not_ask(self.actor, action, ironic),
        }

    def submit(self, form: DrillForm) -> Operation:
        request = {"kind": "drill", "ironic": self.ironic.name, "params": {"target": form.cleaned_data["target"]}}
        return operation_requests.request_operation(self.actor, request, key=form.cleaned_data["key"])
