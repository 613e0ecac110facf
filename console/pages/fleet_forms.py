"""The forms of sites and Ironics. They present and parse; the inventory's schemas decide what is valid."""

import hashlib
import json
from typing import Any

from django import forms

from console.pages.forms import ConfirmationForm, Document, words_in
from inventory.access import Actor
from inventory.events import public_form
from inventory.models import Fencing, Ironic, Role, Site
from inventory.schemas.sites import TEMPLATE_FIELDS
from inventory.services.ironics import visible_ironics
from inventory.services.sites import visible_sites

_VERBATIM = {"spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}

FENCING_MEANS = {
    Fencing.MANUAL: "A failover waits until a person confirms that this Ironic is stopped, and will stay so.",
    Fencing.WEBHOOK: "A failover calls the fencing URL, and goes on once it answers that this Ironic is stopped.",
    Fencing.PASSIVE: "A failover goes on at once: forced power sync and all four wait timeouts are declared off.",
}


def _text(label: str, help_text: str = "", initial: str = "") -> forms.CharField:
    widget = forms.TextInput(_VERBATIM)
    return forms.CharField(label=label, help_text=help_text, initial=initial, required=False, widget=widget)


def _menu(label: str, help_text: str = "", choices: Any = ()) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.Select(choices=choices))


def _named(ironic: Ironic) -> tuple[str, str]:
    status = "unknown" if ironic.stale and ironic.status == "up" else ironic.status
    return ironic.name, f"{ironic} ({ironic.site}, {status})"


class RecordForm(ConfirmationForm):
    """An edit sends only what was changed in the form, so it undoes nothing that happened while that was open."""

    # Fields for which empty means the default, or no change.
    never_empty: tuple[str, ...] = ()

    def __init__(self, data: Any, record: Site | Ironic | None) -> None:
        super().__init__(data)
        self.record = record
        for name, value in (public_form(record) if record else {}).items():
            if name in self.fields and name != "password":
                self.initial[name], self.fields[name].show_hidden_initial = _as_typed(value), True

    @property
    def values(self) -> dict[str, Any]:
        names = self.changed_data if self.record else self.fields
        given = {name: self.cleaned_data[name] for name in names if name != "key"}
        return {name: value for name, value in given.items() if name not in self.never_empty or value not in ("", None)}


def _as_typed(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(value, indent=2) if value else ""
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return json.dumps(value) if isinstance(value, bool) else value


class SiteForm(RecordForm):
    never_empty = ("name_template",)

    name = _text("Name", "Short, such as ams or fra-2.")
    description = forms.CharField(label="Description", required=False, help_text="Optional.")
    name_template = _text(
        "Name template for discovered hosts",
        f"It may hold {', '.join(f'{{{field}}}' for field in TEMPLATE_FIELDS)}. The host name, IP address, serial and "
        "boot MAC are what the machine reports; a MAC stands in for one that it lacks. A change renames no host.",
        "{site}-{serial}",
    )
    worker_only_domains = _text(
        "Worker-only failure domains",
        "Such as rack-7, rack-8. No cluster's control plane is placed in them; one that is there already stays.",
    )

    def clean_worker_only_domains(self) -> list[str]:
        return words_in(self.cleaned_data["worker_only_domains"])


class IronicForm(RecordForm):
    never_empty = (
        "auth",
        "password",
        "keystone_domain",
        "accepts_hosts",
        "max_operations",
        "poll_seconds",
        "down_after_seconds",
        "fencing",
        "auto_failover",
    )
    _FOLDS = {
        "Standby and fencing": ("standby", "fencing", "fencing_url", "auto_failover"),
        "Certificate authority and node defaults": ("ca_certificate", "driver_info"),
        "Limits and timing": ("accepts_hosts", "max_operations", "poll_seconds", "down_after_seconds"),
    }

    name = _text("Name", "Short, such as ams-1.")
    site = _menu("Site")
    url = _text("API URL", "Such as https://ironic.example.net:6385.")
    auth = _menu("Authentication", choices=[("none", "None"), ("http_basic", "HTTP basic"), ("keystone", "Keystone")])
    username = _text("User name")
    password = forms.CharField(
        label="Password",
        required=False,
        strip=False,
        help_text="Stored encrypted, and never shown again.",
        # The server never sends it back, so the browser keeps the field when the form returns with errors.
        widget=forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": "true"}),
    )
    keystone_url = _text("Keystone URL", "Its v3 endpoint.")
    keystone_project = _text("Keystone project", "Leave it empty for a system-scoped token.")
    keystone_domain = _text("Keystone domain", "Of the user and the project.", "Default")

    standby = _menu("Standby", "It takes the hosts in a drain or a failover, so it must reach their BMCs.")
    fencing = forms.CharField(
        label="Fencing",
        required=False,
        initial="manual",
        help_text="An Ironic that cannot be reached may still be running, and may power its old hosts off.",
        widget=forms.RadioSelect(
            choices=[(kind.value, f"{kind.label}. {means}") for kind, means in FENCING_MEANS.items()]
        ),
    )
    fencing_url = _text("Fencing URL", "Its path and query may hold a token. Leave the mask to keep them.")
    auto_failover = _menu(
        "When it is down", choices=[("false", "Wait for a person"), ("true", "Ask for a failover automatically")]
    )

    ca_certificate = Document("CA certificate", "PEM. If given, no other authority is trusted.")
    driver_info = Document(
        "Default driver_info",
        'JSON, such as {"deploy_iso": "https://…"}. Secrets are masked; leave a mask to keep one.',
    )

    accepts_hosts = _menu("New hosts", choices=[("true", "Accept them"), ("false", "Route none here")])
    max_operations = forms.IntegerField(label="Operations at once", required=False, initial=20)
    poll_seconds = forms.FloatField(label="Seconds between looks", required=False, initial=10)
    down_after_seconds = forms.FloatField(label="Seconds of silence until it is down", required=False, initial=120)

    def __init__(self, data: Any, record: Ironic | None, actor: Actor, site: str = "") -> None:
        super().__init__(data, record)
        sites = [each.name for each in visible_sites(actor) if actor.may(Role.ADMIN, each.pk)]
        self.fields["site"].widget.choices, self.fields["site"].initial = [(name, name) for name in sites], site
        others = dict(_named(each) for each in visible_ironics(actor) if each != record)
        if record and record.standby:
            others.setdefault(record.standby.name, record.standby.name)
        self.fields["standby"].widget.choices = [("", "None"), *others.items()]
        if record and record.password_sealed:
            self.fields["password"].help_text = "One is stored. Leave this empty to keep it."

    @property
    def connection_fields(self) -> list[forms.BoundField]:
        folded = {name for names in self._FOLDS.values() for name in names}
        return [field for field in self.visible_fields() if field.name not in folded]

    @property
    def folds(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Each with its title, its fields, and whether one of them has an error."""
        return [
            (title, [self[name] for name in names], any(name in self.errors for name in names))
            for title, names in self._FOLDS.items()
        ]

    @property
    def opened_with_fencing(self) -> str:
        return self.data.get("initial-fencing", self.initial.get("fencing", ""))

    def clean_standby(self) -> str | None:
        return self.cleaned_data["standby"] or None

    def clean_driver_info(self) -> Any:
        try:
            return json.loads(self.cleaned_data["driver_info"] or "{}")
        except (ValueError, RecursionError):
            raise forms.ValidationError("This is not valid JSON.") from None


class MoveForm(ConfirmationForm):
    """A drain or a failover."""

    target = _menu("Target", "It must be able to reach the hosts' BMCs.")
    # The target and the hosts that the plan on screen was made for.
    planned = forms.CharField(required=False, widget=forms.HiddenInput)
    shown_hosts = forms.CharField(required=False, widget=forms.HiddenInput)
    concurrency = forms.IntegerField(label="Hosts at once", required=False, help_text="By default, the limits alone.")
    max_failures = forms.IntegerField(label="Failures to tolerate", required=False, help_text="By default, any number.")

    def __init__(self, data: Any, ironic: Ironic, others: list[Ironic], kind: str, target: str) -> None:
        super().__init__(data, name_to_type=ironic.name)
        managed = ironic.hosts.filter(managed=True).order_by("pk").values_list("pk", flat=True)
        self.hosts_digest = hashlib.sha256(b"".join(pk.bytes for pk in managed)).hexdigest()
        self.routes = kind == "drain" and not ironic.standby and any(each.site == ironic.site for each in others)
        choices = [_named(each) for each in others]
        if ironic.standby not in others:
            choices.insert(0, ("", f"Let routing choose in {ironic.site}" if self.routes else "Choose an Ironic"))
        self.fields["target"].widget.choices, self.fields["target"].initial = choices, target
        if kind == "drain":
            self.advanced = ("concurrency", "max_failures")
        else:
            del self.fields["concurrency"], self.fields["max_failures"]

    def follow_target(self, address: str) -> None:
        self.fields["target"].widget.attrs |= {
            "hx-get": address,
            "hx-target": "#plan",
            "hx-select": "#plan",
            "hx-select-oob": "#go",
            "hx-swap": "outerHTML",
            "hx-sync": "this:replace",
        }

    def clean(self) -> None:
        target = self.cleaned_data.get("target")
        if not target and not self.routes:
            self.add_error("target", "Choose an Ironic.")
        elif target != self.cleaned_data.get("planned"):
            self.add_error("target", "The plan was for another target. Read the one below, then confirm again.")
        elif self.cleaned_data.get("shown_hosts") != self.hosts_digest:
            self.add_error(
                None, "Its hosts have changed since the plan was shown. Read the one below, then confirm again."
            )

    @property
    def params(self) -> dict[str, Any]:
        given = {name: self.cleaned_data[name] for name in ("target", *self.advanced)}
        return {name: value for name, value in given.items() if value not in ("", None)}


class RegroupForm(ConfirmationForm):
    conductor_group = forms.CharField(required=False, widget=forms.HiddenInput)
    to = _menu("New group", "Its conductors must be able to reach these hosts' BMCs.")

    def __init__(self, data: Any, group: str, live_groups: list[str]) -> None:
        super().__init__(data)
        self.initial["conductor_group"] = group
        self.fields["to"].widget.choices = [(name, name or "The default group") for name in live_groups]
