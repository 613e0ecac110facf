"""These forms show and parse sites and Ironics. The inventory's serializers decide what is valid."""

import hashlib
import json
import re
from typing import Any

from django import forms

from console.pages.common.forms import ConfirmationForm, Document, SecretDocument, words_in
from inventory.base.encryption import MASK
from inventory.events import serialize
from inventory.models import Fencing, Ironic, Role, Site
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.serializers.sites import TEMPLATE_FIELDS
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.sites import visible_sites

_VERBATIM = {"spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}
_NEVER_SHOWN = "Stored encrypted, and never shown again."
# This choice of authentication is the form's own. The entry says which of the others applies.
_FROM_CLOUDS_YAML = "clouds_yaml"

FENCING_MEANS = {
    Fencing.MANUAL: "A failover waits until a person confirms that this Ironic is stopped, and will stay so.",
    Fencing.WEBHOOK: "A failover calls the fencing URL, and goes on once it answers that this Ironic is stopped.",
    Fencing.PASSIVE: "A failover goes on at once: power forcing, timeouts, takeover and boot retry are declared off.",
    Fencing.BMC: "A failover replaces this Ironic's account on each Redfish BMC, and ends its sessions. Other hosts "
    "wait for a person. It stops neither an agent that is already writing, nor this Ironic's PXE service.",
}


def _text(label: str, help_text: str = "", initial: str = "") -> forms.CharField:
    widget = forms.TextInput(_VERBATIM)
    return forms.CharField(label=label, help_text=help_text, initial=initial, required=False, widget=widget)


def _menu(label: str, help_text: str = "", choices: Any = ()) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.Select(choices=choices))


def _secret(label: str) -> forms.CharField:
    # The server never sends it back, so the browser keeps the field when the form returns with errors.
    widget = forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": "true"})
    return forms.CharField(label=label, help_text=_NEVER_SHOWN, required=False, strip=False, widget=widget)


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
        for name, value in (serialize(record) if record else {}).items():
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


class _ProxyField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        """Mask the credentials, so that a form that returns with errors does not repeat them."""
        return re.sub(r"^(\w+://)?(?!(\w+://)?@).+@", rf"\1{MASK}@", value, flags=re.DOTALL) if value else value


class SiteForm(RecordForm):
    never_empty = ("name_template",)

    name = _text("Name", "Short, such as ams or fra-2.")
    description = forms.CharField(label="Description", required=False, help_text="Optional.")
    proxy = _ProxyField(
        label="Proxy",
        required=False,
        help_text="For a site that Ironyard cannot reach directly, such as socks5h://gateway:1080 or "
        "http://user:password@proxy:3128. Credentials are stored encrypted, and never shown again.",
        # The browser keeps what was typed when the form returns with errors.
        widget=forms.TextInput(_VERBATIM | {"hx-preserve": "true"}),
    )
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

    def __init__(self, data: Any, record: Site | None) -> None:
        super().__init__(data, record)
        if record and record.proxy_has_credentials:
            self.fields["proxy"].help_text = (
                "Credentials are stored. Leave this as it is to keep them; a changed URL needs them typed again. To "
                "remove them, put a lone @ before the host."
            )

    def clean_worker_only_domains(self) -> list[str]:
        return words_in(self.cleaned_data["worker_only_domains"])


class IronicForm(RecordForm):
    never_empty = (
        "auth",
        "password",
        "keystone_domain",
        "application_credential_secret",
        "client_certificate",
        "client_key",
        "accepts_hosts",
        "max_operations",
        "poll_seconds",
        "down_after_seconds",
        "standby_mode",
        "fencing",
        "auto_failover",
    )
    _SIGN_IN = (
        "auth",
        "username",
        "password",
        "keystone_url",
        "keystone_project",
        "keystone_domain",
        "application_credential_id",
        "application_credential_secret",
    )
    _FOLDS = {
        "Standby and fencing": (
            "standby",
            "standby_mode",
            "fencing",
            "fencing_url",
            "auto_failover",
            "drill_interval_hours",
        ),
        "Certificate authority and node defaults": ("ca_certificate", "driver_info", "network_interface"),
        "Client certificate": ("client_certificate", "client_key", "remove_client_certificate"),
        "Limits and timing": ("accepts_hosts", "max_operations", "poll_seconds", "down_after_seconds"),
    }

    name = _text("Name", "Short, such as ams-1.")
    site = _menu("Site")
    url = _text("API URL", "Such as https://ironic.example.net:6385. A clouds.yaml entry can give it instead.")
    auth = _menu(
        "Authentication",
        choices=[
            ("none", "None"),
            ("http_basic", "HTTP basic"),
            ("keystone", "Keystone"),
            ("application_credential", "Keystone application credential"),
            (_FROM_CLOUDS_YAML, "From a clouds.yaml entry"),
        ],
    )
    clouds_yaml = SecretDocument(
        "clouds.yaml",
        "Paste the file, or one entry. It may name no file or command. Only the Ironic's settings are kept.",
        rows=8,
    )
    cloud = _text("Cloud", "The entry's name, if the file has several.")
    username = _text("User name")
    password = _secret("Password")
    application_credential_id = _text(
        "Application credential ID", "Its token has a project, so Ironic must be set not to enforce scopes."
    )
    application_credential_secret = _secret("Application credential secret")
    keystone_url = _text("Keystone URL", "Its v3 endpoint.")
    keystone_project = _text("Keystone project", "Leave it empty for a system-scoped token.")
    keystone_domain = _text("Keystone domain", "Of the user and the project.", "Default")

    standby = _menu("Standby", "It takes the hosts in a drain or a failover, so it must reach their BMCs.")
    standby_mode = _menu(
        "Standby mode",
        "Copies make a failover quicker. They have no BMC address or password until then.",
        choices=[("cold", "Cold: build the nodes during a failover"), ("warm", "Warm: keep copies on the standby")],
    )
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
    drill_interval_hours = forms.IntegerField(
        label="Hours between drills", required=False, help_text="Such as 24. Leave it empty for no scheduled drills."
    )

    ca_certificate = Document("CA certificate", "PEM. If given, no other authority is trusted.")
    client_certificate = SecretDocument("Certificate", "PEM, for an Ironic or a Keystone that demands one.")
    client_key = SecretDocument("Private key", f"PEM, with no passphrase. {_NEVER_SHOWN}")
    remove_client_certificate = forms.BooleanField(label="Remove the stored certificate and key", required=False)
    driver_info = Document(
        "Default driver_info",
        'JSON, such as {"deploy_iso": "https://…"}. Secrets are masked; leave a mask to keep one.',
    )
    network_interface = _text(
        "Network interface",
        "Such as noop. With flat or neutron, a host is provisioned only once you have attached a Neutron port to its "
        "node. Leave it empty for the Ironic's own default.",
    )

    accepts_hosts = _menu("New hosts", choices=[("true", "Accept them"), ("false", "Route none here")])
    max_operations = forms.IntegerField(label="Operations at once", required=False, initial=20)
    poll_seconds = forms.FloatField(label="Seconds between polls", required=False, initial=10)
    down_after_seconds = forms.FloatField(label="Seconds of silence until it is down", required=False, initial=120)

    def __init__(self, data: Any, record: Ironic | None, actor: Actor, site: str = "") -> None:
        super().__init__(data, record)
        sites = [each.name for each in visible_sites(actor) if actor.may(Role.ADMIN, each.pk)]
        self.fields["site"].widget.choices, self.fields["site"].initial = [(name, name) for name in sites], site
        others = dict(_named(each) for each in visible_ironics(actor) if each != record)
        if record and record.standby:
            others.setdefault(record.standby.name, record.standby.name)
        self.fields["standby"].widget.choices = [("", "None"), *others.items()]
        if record and (offered := record.network_interfaces):
            self.fields["network_interface"].help_text += f" It offers {', '.join(offered)}."
        for name in ("password", "application_credential_secret", "client_certificate", "client_key"):
            if record and getattr(record, f"{name}_sealed"):
                self.fields[name].help_text = "One is stored. Leave this empty to keep it."
        if not (record and record.client_certificate_sealed):
            del self.fields["remove_client_certificate"]

    @property
    def values(self) -> dict[str, Any]:
        """Leave out the fields that the chosen kind of authentication hides."""
        values = super().values
        if values.pop("remove_client_certificate", False):
            values = {"client_certificate": ""} | values
        if self.cleaned_data["auth"] != _FROM_CLOUDS_YAML:
            return {name: value for name, value in values.items() if name not in ("clouds_yaml", "cloud")}
        unset = [name for name in ("url", "ca_certificate") if not self.record and not values[name]]
        return {name: value for name, value in values.items() if name not in (*self._SIGN_IN, *unset)}

    def clean_clouds_yaml(self) -> str:
        if self.cleaned_data.get("auth") == _FROM_CLOUDS_YAML and not self.cleaned_data["clouds_yaml"]:
            raise forms.ValidationError("Paste the entry, or choose another kind of authentication.")
        return self.cleaned_data["clouds_yaml"]

    @property
    def connection_fields(self) -> list[forms.BoundField]:
        folded = {name for names in self._FOLDS.values() for name in names}
        return [field for field in self.visible_fields() if field.name not in folded]

    @property
    def folds(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Return each collapsible section's title, its fields, and whether one of them has an error."""
        return [
            (title, [self[name] for name in names if name in self.fields], any(name in self.errors for name in names))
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
    """This form requests a drain or a failover."""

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
        action = ACTIONS[kind]
        self.routes = action.may_route and not ironic.standby and any(each.site == ironic.site for each in others)
        choices = [_named(each) for each in others]
        if ironic.standby not in others:
            choices.insert(0, ("", f"Let routing choose in {ironic.site}" if self.routes else "Choose an Ironic"))
        self.fields["target"].widget.choices, self.fields["target"].initial = choices, target
        if action.accepts("concurrency"):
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
