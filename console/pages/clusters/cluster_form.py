"""This form shows and parses a cluster's settings. The inventory's serializer decides what is valid."""

from typing import Any

from django import forms

from console.pages.clusters.cluster_pages import SECRET_TITLES
from console.pages.common.editor import RecordForm
from console.pages.common.forms import Document, JsonDocument, Labels, Line, words_in
from inventory.base.errors import InvalidInput, IronyardError
from inventory.models import Cluster, ImageFormat, Role
from inventory.policy.access import Actor
from inventory.serializers.clusters import ROLE_TEMPLATES
from inventory.services.images import visible_images
from inventory.services.sites import visible_sites

_NEEDS = {"control_plane_needs": "Control plane", "worker_needs": "Workers"}
_AMOUNTS = {"cpus": "CPU threads", "memory_mb": "Memory, MiB", "disk_gb": "Largest disk, GB"}
_EACH_NEED = (*_AMOUNTS, "architecture", "labels")
_SECRET_HELP = {
    "control_plane_user_data": "cloud-init or Ignition.",
    "worker_user_data": "cloud-init or Ignition.",
    "control_plane_network_data": "network_data.json, as JSON or YAML.",
    "worker_network_data": "network_data.json, as JSON or YAML.",
    "domain_network_data": 'JSON, such as {"ams/rack-1": "TEMPLATE"}. Each is used there in place of the role\'s.',
    "variables": 'JSON. The k3s example reads "ssh_key", "dns", "control_plane_subnet" and "subnets".',
}
_PLACEMENT = ("sites", "image", "control_plane", "workers", "spread", "failure_domains", *_NEEDS)
_NEW = {"control_plane": 3, "workers": 0, "spread": "strict", "boot_seconds": 300, "render_templates": True}


def operated_sites(actor: Actor) -> list[tuple[str, str]]:
    return [(site.name, site.name) for site in visible_sites(actor) if actor.may(Role.OPERATOR, site.pk)]


def disk_images(actor: Actor) -> list[tuple[str, str]]:
    images = visible_images(actor).exclude(format=ImageFormat.LIVE_ISO)
    return [("", "Choose an image"), *((image.name, image.name) for image in images)]


def _stored(cluster: Cluster) -> dict[str, Any]:
    plain = {name: getattr(cluster, name) for name in ("spread", "api_vip", "boot_seconds", "render_templates")}
    needs = {f"{role}_{need}": value for role in _NEEDS for need, value in getattr(cluster, role).items()}
    names = {"sites": [site.name for site in cluster.sites], "image": cluster.image.name if cluster.image else ""}
    return plain | needs | names | {"failure_domains": ", ".join(cluster.failure_domains)}


class ClusterForm(RecordForm):
    name = Line("Name", "Lower-case letters, digits and '-'. It cannot be changed.", example="edge", required=True)
    image = forms.CharField(label="Image", required=False, widget=forms.Select, help_text="Written to each machine.")
    sites = forms.MultipleChoiceField(
        label="Sites", widget=forms.CheckboxSelectMultiple, error_messages={"required": "Choose at least one."}
    )
    control_plane = forms.IntegerField(label="Control plane", min_value=0, help_text="Three survive the loss of one.")
    workers = forms.IntegerField(label="Workers", min_value=0)
    spread = forms.ChoiceField(
        label="Spread",
        choices={"strict": "Strict: balanced, or refused", "best_effort": "Best effort: place what fits"},
        help_text="Strict keeps the quorum on losing any one failure domain.",
    )
    failure_domains = Line("Failure domains", "If empty, all that have hosts.", example="ams/rack-1, rack-2")
    api_vip = Line("API address", "The VIP or name of the Kubernetes API, for the templates.", example="192.0.2.5")
    boot_seconds = forms.IntegerField(
        label="Seconds to boot", min_value=0, help_text="For so long, a restarted machine is no part of the quorum."
    )
    example = forms.ChoiceField(
        label="Example",
        required=False,
        choices={"": "None", "k3s": "k3s with embedded etcd, behind the API address"},
        help_text="It sets each template that you leave empty below. No machine has booted it.",
    )
    render_templates = forms.BooleanField(label="Render them with Jinja", required=False)

    def __init__(self, data: Any, actor: Actor, cluster: Cluster | None) -> None:
        sites = operated_sites(actor)
        new = _NEW | {"sites": [sites[0][0]] if len(sites) == 1 else []}
        super().__init__(data, _stored(cluster) if cluster else new)
        self.cluster = cluster
        self.fields["sites"].choices = sites  # type: ignore[attr-defined]
        self.fields["image"].widget.choices = images = disk_images(actor)
        if len(images) == 1:
            self.fields["image"].help_text = "There is no disk image yet. An admin adds one on the Images page."
        elif len(images) == 2 and not cluster:
            self.initial["image"] = images[1][0]
        for role in _NEEDS:
            needs: dict[str, forms.Field] = {
                need: forms.IntegerField(label=label, required=False, min_value=0) for need, label in _AMOUNTS.items()
            }
            needs |= {
                "architecture": Line("Architecture", example="x86_64"),
                "labels": Labels("key=value, one a line."),
            }
            for need, field in needs.items():
                field.show_hidden_initial, self.fields[f"{role}_{need}"] = True, field
        self._add_secrets(set(cluster.templates) if cluster else set())
        if cluster:
            # Scaling changes the counts, over a plan.
            del self.fields["name"], self.fields["control_plane"], self.fields["workers"]

    def _add_secrets(self, stored: set[str]) -> None:
        for name, title in SECRET_TITLES.items():
            kind = Document if name in ROLE_TEMPLATES else JsonDocument
            kept = "One is stored: leave this empty to keep it, or replace all of it. " if name in stored else ""
            self.fields[name] = kind(title, kept + _SECRET_HELP[name])
            if name in stored:
                self.fields[f"remove_{name}"] = forms.BooleanField(
                    label=f"Remove the stored {title.lower()}", required=False
                )

    @property
    def needs(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[f"{role}_{need}"] for need in _EACH_NEED]) for role, title in _NEEDS.items()]

    @property
    def has_needs(self) -> bool:
        return any(field.value() or field.errors for _, fields in self.needs for field in fields)

    @property
    def secrets(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.removeprefix("remove_") in SECRET_TITLES]

    @property
    def has_secrets(self) -> bool:
        return any(field.value() or field.errors for field in self.secrets)

    @property
    def opened_with_sites(self) -> list[str]:
        return self.data.getlist("initial-sites") if self.is_bound else self.initial["sites"]  # type: ignore[attr-defined]

    def clean_failure_domains(self) -> list[str]:
        return words_in(self.cleaned_data["failure_domains"])

    def clean(self) -> None:
        for name in SECRET_TITLES:
            if self.cleaned_data.get(f"remove_{name}") and self.cleaned_data.get(name):
                self.add_error(name, "Either give a new one, or remove the stored one.")

    @property
    def values(self) -> dict[str, Any]:
        """Return the values in the form that the API takes. For an edit, return only those that were changed."""
        cleaned = self.cleaned_data
        given = self.edits if self.cluster else dict(cleaned)
        for role in _NEEDS:
            if [given.pop(name) for name in list(given) if name.startswith(role)]:
                given[role] = {need: value for need in _EACH_NEED if (value := cleaned.get(f"{role}_{need}"))}
        for name in (*SECRET_TITLES, "example"):
            if not given.get(name):
                given.pop(name, None)
            if given.pop(f"remove_{name}", False):
                given[name] = None
        return given | ({"image": None} if given.get("image") == "" else {})

    @property
    def placement(self) -> dict[str, Any]:
        """Return the values that the choice of hosts depends on. Raise InvalidInput if one of them cannot be read."""
        self.is_valid()
        unread = [name for name in self.errors if name in _PLACEMENT or name.startswith(tuple(_NEEDS))]
        if unread:
            raise InvalidInput({name: list(map(str, self.errors[name])) for name in unread})
        return {name: value for name, value in self.values.items() if name in _PLACEMENT}

    def field_of(self, path: str) -> str:
        head, _, rest = path.partition(".")
        return f"{head}_{rest.partition('.')[0]}" if head in _NEEDS else head

    def labelled(self, refusal: IronyardError) -> list[str]:
        """Return the refusal's messages, each after the label of its field."""
        if not isinstance(refusal, InvalidInput):
            return [refusal.detail]
        labels = {name: field.label for name, field in self.fields.items()}
        return [f"{labels.get(self.field_of(path), path)}: {' '.join(each)}" for path, each in refusal.errors.items()]
