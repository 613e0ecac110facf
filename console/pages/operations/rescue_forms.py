"""The forms of the operations on a host that will not boot."""

from collections.abc import Sequence

from django import forms

from console.pages.common.forms import Password
from console.pages.operations.action_forms import ActionForm, InMaintenanceForm, form_for
from inventory.models import Host
from inventory.policy.access import Actor


@form_for("rescue")
class RescueForm(ActionForm):
    button_words = {"none": "Rescue {}"}

    password = Password(
        "Password for the user rescue",
        "No page ever shows it. If it is empty, a random one is set, and only a key in the rescue image lets you in.",
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        # If the form came back with this field empty, the next try would silently ask for something else.
        self.fields["password"].widget.attrs["hx-preserve"] = "true"


@form_for("boot_once")
class BootOnceForm(InMaintenanceForm):
    button_words = {
        "none": "Boot {} once",
        "setup": "Reboot {} into setup",
        "network": "Reboot {} from the network",
        "iso": "Reboot {} from the ISO",
    }
    field_order = ["device", "url", "skip_checks"]

    device = forms.ChoiceField(
        label="What should the machine boot?",
        widget=forms.RadioSelect,
        required=False,
        initial="setup",
        choices=[
            ("setup", "Its setup: use it on the BMC's console"),
            ("network", "The network: whatever the site's boot server offers"),
            ("iso", "An ISO"),
        ],
    )
    url = Password("URL of the ISO", "Its Ironic fetches it. It may be signed, so it is treated as a password.")
    skip_checks = forms.BooleanField(label="Do not check the URL first", required=False)

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        super().fit(actor, hosts)
        self.fields["url"].widget.attrs["hx-preserve"] = "true"
