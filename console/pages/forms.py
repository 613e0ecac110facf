"""The form of each action. A form presents and parses; the inventory's schemas decide what is valid."""

import json
import re
import secrets
from collections.abc import Sequence
from typing import Any

from django import forms

from console.fleet.quorum_risk import for_people, quorum_risk
from inventory.access import Actor
from inventory.errors import InvalidInput, IronyardError
from inventory.models import BootMode, Host
from inventory.quorum import OVERRIDE, takes_down
from inventory.schemas.base import checked
from inventory.schemas.params import PARAMS
from inventory.services.images import visible_images
from inventory.services.ironics import visible_ironics

_VERBATIM = {"spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def plain_words(refusal: IronyardError) -> str:
    """For a place that has no field to put a message beside."""
    if isinstance(refusal, InvalidInput):
        named = {path.removeprefix("params.").replace("_", " "): each for path, each in refusal.errors.items()}
        return " ".join(f"{name.capitalize()}: {' '.join(messages)}" for name, messages in named.items())
    return for_people(refusal.detail)


class Form(forms.Form):
    # Fields that are folded away unless they hold something.
    advanced: tuple[str, ...] = ()
    # Fields that the template places by itself.
    apart: tuple[str, ...] = ()

    def field_of(self, path: str) -> str:
        """The field that a schema's error is about."""
        return path.removeprefix("params.").partition(".")[0]

    def show_refusal(self, refusal: IronyardError) -> None:
        """Put each message beside its field, or above the form if it has none."""
        if not isinstance(refusal, InvalidInput):
            self.add_error(None, plain_words(refusal))
            return
        for path, messages in refusal.errors.items():
            name = self.field_of(path)
            if name in self.fields and not self[name].is_hidden:
                if name not in self.errors:
                    self.add_error(name, forms.ValidationError(messages))
            else:
                self.add_error(None, f"{name}: {' '.join(messages)}")

    @property
    def main_fields(self) -> list[forms.BoundField]:
        elsewhere = (*self.advanced, *self.apart, "typed_name")
        return [field for field in self.visible_fields() if field.name not in elsewhere]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.advanced]

    @property
    def uses_advanced(self) -> bool:
        return any(field.errors or field.value() for field in self.advanced_fields)


class Document(forms.CharField):
    def __init__(self, label: str, help_text: str, rows: int = 3) -> None:
        widget = forms.Textarea({"rows": rows, **_VERBATIM})
        super().__init__(label=label, help_text=help_text, required=False, strip=False, widget=widget)

    def to_python(self, value: Any) -> str:
        # Browsers send CRLF, which would break the first line of a script.
        text = (super().to_python(value) or "").replace("\r\n", "\n")
        return text if text.strip() else ""


class JsonDocument(Document):
    def clean(self, value: Any) -> Any:
        try:
            return json.loads(super().clean(value) or "null")
        except (ValueError, RecursionError):
            raise forms.ValidationError("This is not valid JSON.") from None


class Labels(Document):
    def __init__(self, help_text: str) -> None:
        super().__init__("Labels", help_text, 2)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(f"{key}={text}" for key, text in sorted(value.items())) if isinstance(value, dict) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)

    def clean(self, value: Any) -> dict[str, str]:
        pairs = [line.partition("=") for line in super().clean(value).splitlines() if line.strip()]
        return {key.strip(): text.strip() for key, _, text in pairs}


class Line(forms.CharField):
    """Text that a browser must neither correct nor complete."""

    def __init__(self, label: str, help_text: str = "", *, example: str = "", required: bool = False) -> None:
        widget = forms.TextInput(_VERBATIM | ({"placeholder": example} if example else {}))
        super().__init__(label=label, help_text=help_text, required=required, widget=widget)


class Password(forms.CharField):
    def __init__(self, label: str, help_text: str = "", *, required: bool = False) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(label=label, help_text=help_text, required=required, strip=False, widget=widget)


def _menu(label: str, help_text: str = "", choices: Any = ()) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.Select(choices=choices))


def _either(label: str, choices: dict[str, str], help_text: str = "") -> forms.ChoiceField:
    """A boolean, as two sentences to choose from. The first is the default."""
    return forms.ChoiceField(
        label=label,
        help_text=help_text,
        required=False,
        widget=forms.RadioSelect,
        choices=choices,
        initial=next(iter(choices)),
    )


def _ironic_choices(actor: Actor, hosts: Sequence[Host]) -> list[tuple[str, str]]:
    """Those that do not have all the hosts already, their own sites' first."""
    owners, sites = {host.ironic_id for host in hosts}, {host.site_id for host in hosts}
    others = [ironic for ironic in visible_ironics(actor) if owners != {ironic.pk}]
    ironics = sorted(others, key=lambda ironic: ironic.site_id not in sites)
    return [(ironic.name, f"{ironic} ({ironic.site}, {ironic.status})") for ironic in ironics]


class ConfirmationForm(Form):
    """Each showing has a key of its own, so that sending it twice asks once."""

    key = forms.CharField(
        widget=forms.HiddenInput,
        initial=lambda: secrets.token_urlsafe(16),
        error_messages={"required": "The form is incomplete. Open it again."},
    )

    def __init__(self, data: Any, *, name_to_type: str | None = None) -> None:
        super().__init__(data)
        self.name_to_type = name_to_type
        if name_to_type:
            self.fields["typed_name"] = forms.CharField(required=False, widget=forms.TextInput(_VERBATIM))

    @property
    def general_errors(self) -> list[Any]:
        return [*self.non_field_errors(), *self["key"].errors]

    def clean_typed_name(self) -> str:
        if self.cleaned_data["typed_name"] != self.name_to_type:
            raise forms.ValidationError(f"Type {self.name_to_type} exactly, to confirm that you mean it.")
        return self.cleaned_data["typed_name"]


class ActionForm(ConfirmationForm):
    def __init__(self, data: Any, *, kind: str, actor: Actor, hosts: Sequence[Host], name_to_type: str | None) -> None:
        super().__init__(data, name_to_type=name_to_type)
        self.kind = kind
        self.quorum = quorum_risk(actor, kind, hosts)
        self.fit(actor, hosts)

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        """Fill in the choices that depend on the hosts, and on who asks."""

    @property
    def params(self) -> dict[str, Any]:
        known = PARAMS[self.kind]().fields
        given = {name: value for name, value in self.cleaned_data.items() if name in known and value not in ("", None)}
        return given | ({OVERRIDE: True} if self._overrides(given) else {})

    def _overrides(self, params: dict[str, Any]) -> bool:
        """A tick counts only where there is a refusal to override."""
        chosen = params | {"on": params.get("on") == "true"}
        return bool(self.quorum and self.data.get(OVERRIDE) and takes_down(self.kind, chosen))

    def clean(self) -> None:
        if self.quorum and OVERRIDE in self.params and self.data[OVERRIDE] != self.quorum.digest:
            self.add_error(None, "The override was for other hosts than would be refused now. Read it again.")
        # Checked here as well, so that a mistyped name does not hide the other mistakes.
        try:
            checked(PARAMS[self.kind], self.params)
        except InvalidInput as refusal:
            self.show_refusal(refusal)


class EnrollForm(ActionForm):
    ironic = _menu("Ironic", "Routing takes the least loaded Ironic of the site that can drive this BMC.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        self.fields["ironic"].widget.choices = [("", "Let routing choose"), *_ironic_choices(actor, hosts)]
        # A node is claimed or adopted where it is.
        if all(host.ironic_id for host in hosts):
            del self.fields["ironic"]


class AdoptForm(EnrollForm):
    take = _either(
        "If a baremetal-operator or another Ironyard seems to own the node",
        {"false": "Stop, and change nothing", "true": "Take it: I have stopped that owner, or detached the node"},
    )
    protect = _either(
        "If the machine is running",
        {"true": "Protect it from whatever erases disks", "false": "Leave its protection as it is"},
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        super().fit(actor, hosts)
        # A machine with no node has no other owner that we could see.
        if not any(host.ironic_id for host in hosts):
            del self.fields["take"]


class ForgetForm(ActionForm):
    keep_node = _either(
        "The node in Ironic",
        {"false": "Delete it", "true": "Keep it, as for a baremetal-operator: Ironyard then only watches it"},
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        # Someone else's node stays anyway.
        if not any(host.managed and host.ironic_id for host in hosts):
            del self.fields["keep_node"]


class MigrateForm(ActionForm):
    target = _menu("Target", "It must be able to reach the host's BMC.")
    dry_run = _either(
        "What should happen?", {"false": "Move the host", "true": "Dry run: check the target, and change nothing"}
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        self.fields["target"].widget.choices = [("", "Choose an Ironic"), *_ironic_choices(actor, hosts)]
        if len(hosts) > 1:
            self.fields["target"].help_text = "It must reach their BMCs. A host that is there already counts as failed."
            self.fields["dry_run"].widget.choices = [
                ("false", "Move the hosts"),
                self.fields["dry_run"].widget.choices[1],
            ]

    def clean_target(self) -> str:
        if not self.cleaned_data["target"]:
            raise forms.ValidationError("Choose an Ironic.")
        return self.cleaned_data["target"]


class InspectForm(ActionForm):
    method = _menu(
        "Method",
        choices=[
            ("", "The node's own setting"),
            ("agent", "Agent: boots the machine, and learns the most"),
            ("redfish", "Redfish: asks the BMC"),
        ],
    )


class DeployForm(ActionForm):
    advanced = ("root_device", "boot_mode", "network_data", "meta_data")

    image = _menu("Image")
    user_data = Document("User data", "Optional. cloud-init or Ignition; stored encrypted and never shown again.", 5)
    root_device = JsonDocument("Root device hints", 'JSON, such as {"deviceName": "/dev/sda"}.', 2)
    boot_mode = _menu("Boot mode", choices=[("", "The host's own setting"), *BootMode.choices])
    network_data = Document("Network data", "OpenStack's network_data.json.")
    meta_data = Document("Meta data", "JSON, added to the host's name and id.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        images = [(image.name, f"{image} ({image.get_format_display()})") for image in visible_images(actor)]
        image = self.fields["image"]
        running = {host.image_name for host in hosts}
        image.widget.choices = [("", "Choose an image"), *images]
        image.initial = running.pop() if len(running) == 1 else None
        if not images:
            image.help_text = "There is no image yet. An admin adds one on the Images page."

    def clean_image(self) -> str:
        if not self.cleaned_data["image"]:
            raise forms.ValidationError("Choose an image.")
        return self.cleaned_data["image"]


class PowerForm(ActionForm):
    action = forms.ChoiceField(
        label="What should the machine do?",
        widget=forms.RadioSelect,
        error_messages={"required": "Choose one."},
        choices=[
            ("on", "Power on"),
            ("soft_off", "Shut down: asks the operating system"),
            ("off", "Power off: cuts the power at once"),
            ("reboot", "Reboot: cuts the power, then starts again"),
        ],
    )


class MaintenanceForm(ActionForm):
    on = forms.ChoiceField(label="Maintenance", widget=forms.RadioSelect, choices=[("true", "On"), ("false", "Off")])
    reason = forms.CharField(label="Reason", required=False, help_text="Shown to whoever is refused meanwhile.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        self.fields["on"].initial = "false" if all(host.maintenance for host in hosts) else "true"


FORMS: dict[str, type[ActionForm]] = {
    "enroll": EnrollForm,
    "inspect": InspectForm,
    "provision": DeployForm,
    "rebuild": DeployForm,
    "power": PowerForm,
    "maintenance": MaintenanceForm,
    "adopt": AdoptForm,
    "migrate": MigrateForm,
    "forget": ForgetForm,
}
