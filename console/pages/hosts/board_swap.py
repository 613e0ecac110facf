"""This dialog records a new board: its BMC and its MACs."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.urls import reverse

from console.pages.common.forms import ConfirmationForm, Document, Line, Password
from console.pages.common.records import RecordDialog
from inventory.models import Host
from inventory.services.hosts.board_swap import known_macs, swap_board, swap_refusal
from inventory.services.hosts.host_records import get_host


class BoardSwapForm(ConfirmationForm):
    bmc_address = Line("BMC address", "The system's path may differ too, even at the same IP address.")
    bmc_username = Line("BMC user name")
    bmc_password = Password("BMC password", "Leave it empty to keep the stored one.")
    bmc_verify_tls = forms.BooleanField(
        label="Verify the BMC's certificate", required=False, help_text="A new board's is often self-signed."
    )
    macs = Document("MACs", "One to a line, the boot MAC first. Overwrite those that changed, and keep the rest.", 4)

    def clean_macs(self) -> list[str]:
        return [line for line in self.cleaned_data["macs"].splitlines() if line.strip()]

    def field_of(self, path: str) -> str:
        return "macs" if path == "boot_mac" else super().field_of(path)


class BoardSwap(RecordDialog):
    template = "console/hosts/board_swap.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def form(self, data: Any) -> BoardSwapForm:
        form = BoardSwapForm(data)
        form.initial = {name: getattr(self.host, name) for name in ("bmc_address", "bmc_username", "bmc_verify_tls")}
        form.initial["macs"] = "\n".join(known_macs(self.host))
        return form

    def content(self) -> dict[str, Any]:
        refused = swap_refusal(self.actor, self.host)
        return {"host": self.host, "obstacle": refused and refused.detail, "back": reverse("host", args=[self.host.pk])}

    def submit(self, form: BoardSwapForm) -> str:
        given = {name: value for name, value in form.cleaned_data.items() if name != "key" and value not in ("", [])}
        host = swap_board(self.actor, self.host.pk, given)
        messages.success(self.request, f"The new board of {host} is recorded. Inspect it to read its serial number.")
        return reverse("host", args=[host.pk])
