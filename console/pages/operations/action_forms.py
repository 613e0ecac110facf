"""Each kind of host operation has a form here. A form presents and parses; the kind's serializer validates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar
from uuid import UUID

from django import forms

from console.pages.common.forms import ConfirmationForm, Document, JsonDocument, Line, Password, SkipChecks, menu
from console.queries.quorum_risk import quorum_risk
from inventory.base.errors import InvalidInput
from inventory.models import BootMode, Host
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.quorum import OVERRIDE
from inventory.policy.profile_choice import all_profiles
from inventory.preflight.findings import SKIP_CHECKS
from inventory.serializers.base import validate
from inventory.serializers.params import USER_DATA_TEMPLATE
from inventory.services.hosts.deployments import failed_config_drive
from inventory.services.images import visible_images
from inventory.services.ironics.ironic_records import visible_ironics


def _either(label: str, choices: dict[str, str], help_text: str = "") -> forms.ChoiceField:
    """Return a field that offers a boolean as two sentences to choose from. The first is the default."""
    return forms.ChoiceField(
        label=label,
        help_text=help_text,
        required=False,
        widget=forms.RadioSelect,
        choices=choices,
        initial=next(iter(choices)),
    )


def _ironic_choices(actor: Actor, hosts: Sequence[Host]) -> list[tuple[str, str]]:
    """Return the Ironics that do not already own all the hosts, with those in the hosts' sites first."""
    owners, sites = {host.ironic_id for host in hosts}, {host.site_id for host in hosts}
    others = [ironic for ironic in visible_ironics(actor) if owners != {ironic.pk}]
    ironics = sorted(others, key=lambda ironic: ironic.site_id not in sites)
    return [(ironic.name, f"{ironic} ({ironic.site}, {ironic.status})") for ironic in ironics]


class ActionForm(ConfirmationForm):
    # The words on the button for each value of its radio buttons, and for "none". `{}` stands for the hosts.
    button_words: ClassVar[dict[str, str]] = {}
    # Its own template for the fields and the confirmation, in place of the usual ones.
    template = ""

    def __init__(self, data: Any, *, kind: str, actor: Actor, hosts: Sequence[Host], name_to_type: str | None) -> None:
        super().__init__(data, name_to_type=name_to_type)
        self.kind = kind
        self.quorum = quorum_risk(actor, kind, hosts)
        self.fit(actor, hosts)

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        """Fill in the choices that depend on the hosts, and on who asks."""

    @property
    def params(self) -> dict[str, Any]:
        known = ACTIONS[self.kind].params().fields
        given = {name: value for name, value in self.cleaned_data.items() if name in known and value not in ("", None)}
        return given | ({OVERRIDE: True} if self._overrides(given) else {})

    def acted_on(self, host_ids: Sequence[UUID]) -> Sequence[UUID]:
        """Return those of the selected hosts that a batch is to have."""
        return host_ids

    def _overrides(self, params: dict[str, Any]) -> bool:
        """Return whether the quorum is overridden. The ticked box counts only if there is a refusal to override."""
        chosen = params | {name: value == "true" for name, value in params.items() if value in ("true", "false")}
        return bool(self.quorum and self.data.get(OVERRIDE) and ACTIONS[self.kind].takes_host_down(chosen))

    def clean(self) -> None:
        if self.quorum and OVERRIDE in self.params and self.data[OVERRIDE] != self.quorum.digest:
            self.add_error(None, "The override was for other hosts than would be refused now. Read it again.")
        # Checked here as well, so that a mistyped name does not hide the other mistakes.
        try:
            validate(ACTIONS[self.kind].params, self.params)
        except InvalidInput as refusal:
            self.show_refusal(refusal)


FORMS: dict[str, type[ActionForm]] = {}
Form = TypeVar("Form", bound=type[ActionForm])


def form_for(kind: str) -> Callable[[Form], Form]:
    """Register the decorated class as the kind's form. A kind with none gets a dialog with no fields."""

    def register(form: Form) -> Form:
        FORMS[kind] = form
        return form

    return register


@form_for("enroll")
class EnrollForm(ActionForm):
    ironic = menu("Ironic", "Routing takes the least loaded Ironic of the site that can drive this BMC.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        self.fields["ironic"].widget.choices = [("", "Let routing choose"), *_ironic_choices(actor, hosts)]
        # A node is claimed or adopted where it is.
        if all(host.ironic_id for host in hosts):
            del self.fields["ironic"]


@form_for("adopt")
class AdoptForm(EnrollForm):
    take = _either(
        "If Nova, an allocation, a baremetal-operator or another Ironyard has the node",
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


@form_for("forget")
class ForgetForm(ActionForm):
    keep_node = _either(
        "The node in Ironic",
        {"false": "Delete it", "true": "Keep it, as for a baremetal-operator: Ironyard then only watches it"},
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        # Someone else's node stays anyway.
        if not any(host.managed and host.ironic_id for host in hosts):
            del self.fields["keep_node"]


@form_for("migrate")
class MigrateForm(ActionForm):
    button_words = {"none": "Migrate {}", "false": "Migrate {}", "true": "Check the target for {}"}

    target = menu("Target", "It must be able to reach the host's BMC.")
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


INSPECT_METHODS = [
    ("", "The node's own setting"),
    ("agent", "Agent: boots the machine, and learns the most"),
    ("redfish", "Redfish: asks the BMC"),
]


@form_for("inspect")
class InspectForm(ActionForm):
    method = menu("Method", choices=INSPECT_METHODS)


ERASE_METHODS = [
    ("", "The Ironic's own automated cleaning"),
    ("metadata", "Metadata: quick, and the data can be recovered"),
    ("full", "Full: every block, which can take days"),
]


@form_for("clean")
@form_for("deprovision")
class CleanForm(ActionForm):
    method = menu(
        "Method", "With a method, the erasure's record always names the step that ran.", choices=ERASE_METHODS
    )


@form_for("onboard")
class OnboardForm(EnrollForm):
    profile = menu("Profile", "Its firmware, BIOS settings, RAID and burn-in are applied.")
    inspect_method = menu("Inspection", choices=INSPECT_METHODS)
    erase_method = menu("Erasure", choices=ERASE_METHODS)

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        super().fit(actor, hosts)
        names = [(profile.name, profile.name) for profile in all_profiles()]
        self.fields["profile"].widget.choices = [("", "The host's own, once it has been inspected"), *names]


@form_for("rebuild")
class DeployForm(ActionForm):
    advanced = ("root_device", "boot_mode", "network_data", "meta_data", SKIP_CHECKS)

    image = menu("Image")
    user_data = Document("User data", "Optional. cloud-init or Ignition; stored encrypted and never shown again.", 5)
    is_template = forms.BooleanField(
        label="Render the user data for each host, as a Jinja template",
        help_text="It can use host.name, host.site, host.labels and host.addresses, as in {{ host.name }}.",
        required=False,
    )
    root_device = JsonDocument("Root device hints", 'JSON, such as {"deviceName": "/dev/sda"}.', 2)
    boot_mode = menu("Boot mode", choices=[("", "The host's own setting"), *BootMode.choices])
    network_data = Document("Network data", "OpenStack's network_data.json.")
    meta_data = Document("Meta data", "JSON, added to the host's name and id.")
    skip_checks = SkipChecks()

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        images = [(image.name, f"{image} ({image.get_format_display()})") for image in visible_images(actor)]
        image = self.fields["image"]
        running = {host.image_name for host in hosts}
        image.widget.choices = [("", "Choose an image"), *images]
        image.initial = running.pop() if len(running) == 1 else None
        if not images:
            image.help_text = "There is no image yet. An admin adds one on the Images page."

    @property
    def params(self) -> dict[str, Any]:
        given = super().params
        if self.cleaned_data.get("is_template") and "user_data" in given:
            given[USER_DATA_TEMPLATE] = given.pop("user_data")
        return given

    def field_of(self, path: str) -> str:
        name = super().field_of(path)
        return "user_data" if name == USER_DATA_TEMPLATE else name

    def clean_image(self) -> str:
        if not self.cleaned_data["image"]:
            raise forms.ValidationError("Choose an image.")
        return self.cleaned_data["image"]


@form_for("provision")
class ProvisionForm(DeployForm):
    keep_config_drive = forms.BooleanField(
        label="Keep the user data of the deployment that failed",
        help_text="Its network data and meta data are kept too. Whatever you fill in replaces the part that was kept.",
        required=False,
        initial=True,
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        super().fit(actor, hosts)
        if not any(any(failed_config_drive(host).values()) for host in hosts):
            del self.fields["keep_config_drive"]
        elif len(hosts) > 1:
            self.fields["keep_config_drive"].label = "Each failed host keeps the user data of its last deployment"


class InMaintenanceForm(ActionForm):
    in_maintenance = forms.BooleanField(
        label="Go ahead in maintenance",
        help_text="Make sure that nobody is working on the machine. It stays in maintenance.",
        required=False,
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        if not any(host.maintenance for host in hosts):
            del self.fields["in_maintenance"]


@form_for("power")
class PowerForm(InMaintenanceForm):
    field_order = ["action"]
    button_words = {
        "none": "Change the power of {}",
        "on": "Power on {}",
        "soft_off": "Shut down {}",
        "off": "Power off {}",
        "reboot": "Reboot {}",
    }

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


@form_for("rotate_bmc_password")
class RotatePasswordForm(ActionForm):
    button_words = {"none": "Rotate the BMC password of {}"}

    password = Password("New password", "If empty, one is generated for each account. No page ever shows it.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        # If the form came back with this field empty, the next try would silently ask for something else.
        self.fields["password"].widget.attrs["hx-preserve"] = "true"


@form_for("verify_bmc_password")
class VerifyPasswordForm(RotatePasswordForm):
    button_words = {"none": "Verify the BMC password of {}"}
    field_order = ["username", "password"]

    username = Line("BMC user name", "If empty, each host keeps its own.")
    password = Password("BMC password", "If empty, the stored one is checked. A wrong one costs one failed login.")


@form_for("maintenance")
class MaintenanceForm(ActionForm):
    button_words = {
        "none": "Set maintenance on {}",
        "true": "Put {} in maintenance",
        "false": "Take {} out of maintenance",
    }

    on = forms.ChoiceField(label="Maintenance", widget=forms.RadioSelect, choices=[("true", "On"), ("false", "Off")])
    reason = forms.CharField(label="Reason", required=False, help_text="Shown to whoever is refused meanwhile.")

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        self.fields["on"].initial = "false" if all(host.maintenance for host in hosts) else "true"
