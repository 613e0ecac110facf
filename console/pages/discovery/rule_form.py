"""The form of a discovery rule sends all that it shows, so that what an admin confirms is what is saved."""

from typing import Any

from django import forms

from console.pages.common.editor import RecordForm
from console.pages.common.forms import Document, Labels, Line, Password
from console.pages.hosts.credentials import TEMPLATE_HELP
from inventory.base.errors import InvalidInput, IronyardError
from inventory.models import RuleAction
from inventory.models.discovery import ERASING_ACTIONS
from inventory.policy.discovery_patterns import FACTS

MATCH = "match_"
# Each fact's label, and an example of a pattern for it.
_CONDITIONS = {
    "manufacturer": ("Manufacturer", "Dell*"),
    "product": ("Model", "PowerEdge R6?0"),
    "serial": ("Serial", ""),
    "hostname": ("Host name", ""),
    "mac": ("MAC of any NIC", "52:54:00:*"),
    "switch": ("Switch", "tor-{rack}-?"),
    "switch_port": ("Switch port", ""),
    "ironic": ("Ironic that discovered it", ""),
    "ip": ("Network of any NIC", "198.51.100.0/24"),
    "bmc_ip": ("Network of the BMC", "192.0.2.0/24"),
}
_AS_TYPED = ("name", "site", "priority", "labels", "failure_domain", "bmc_address", "bmc_username", "bmc_verify_tls")


class RuleForm(RecordForm):
    name = Line("Name", required=True)
    site = forms.CharField(label="Site", widget=forms.Select, error_messages={"required": "Choose a site."})
    priority = forms.IntegerField(label="Priority", help_text="Where rules differ, the lowest number wins.")
    labels = Labels(
        "One key=value to a line. A value may hold a {word} that a pattern keeps, or a fact such as {serial}."
    )
    failure_domain = Line("Failure domain", "Likewise, as in {rack} or {switch}. A new name creates one.")
    bmc_address = Line("Address template", f"If empty, the proposed address. {TEMPLATE_HELP}")
    bmc_username = Line("BMC user name", "If empty, the rule gives no credential.")
    bmc_password = Password("BMC password", "Stored encrypted, and never shown again.")
    bmc_verify_tls = forms.BooleanField(
        label="Verify the BMCs' certificates", required=False, help_text="Turn it off for self-signed ones."
    )
    action = forms.ChoiceField(label="With each machine that matches", widget=forms.RadioSelect, choices=RuleAction)
    image = forms.CharField(label="Image", required=False, widget=forms.Select)
    user_data = Document("User data", "Optional. cloud-init or Ignition; stored encrypted and never shown again.", 4)
    drop_user_data = forms.BooleanField(label="Remove the stored user data", required=False)
    erase_disks = Line("Type the rule's name, to confirm that it may erase disks")

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial)
        for field in self.fields.values():
            field.show_hidden_initial = False
        for fact in FACTS:
            label, example = _CONDITIONS[fact]
            self.fields[MATCH + fact] = Line(label, example=example and f"such as {example}")

    @property
    def conditions(self) -> list[forms.BoundField]:
        return [self[MATCH + fact] for fact in FACTS]

    @property
    def provisions(self) -> bool:
        return self.cleaned_data.get("action") == RuleAction.PROVISION

    @property
    def erases(self) -> bool:
        return self.cleaned_data.get("action") in ERASING_ACTIONS

    def clean_erase_disks(self) -> bool:
        typed = self.cleaned_data["erase_disks"]
        if self.erases and (not typed or typed != self.cleaned_data.get("name")):
            raise forms.ValidationError("Type the rule's name exactly, to confirm that you mean it.")
        return self.erases

    @property
    def values(self) -> dict[str, Any]:
        typed = self.cleaned_data
        values = {name: typed[name] for name in (*_AS_TYPED, "action")}
        values["match"] = {fact: typed[MATCH + fact] for fact in FACTS if typed[MATCH + fact]}
        # A secret that is left empty is kept, but no password outlives its user name.
        if typed["bmc_password"] or not typed["bmc_username"]:
            values["bmc_password"] = typed["bmc_password"]
        if self.erases:
            values["erase_disks"] = typed["erase_disks"]
        if self.provisions:
            values["image"] = typed["image"] or None
            if typed["user_data"] or typed["drop_user_data"]:
                values["user_data"] = typed["user_data"] or None
        return values

    def show_refusal(self, refusal: IronyardError) -> None:
        if isinstance(refusal, InvalidInput):
            refusal = InvalidInput({path.replace("match.", MATCH, 1): words for path, words in refusal.errors.items()})
        super().show_refusal(refusal)
