"""A rollout's form is its kind's own form, with the rollout's options and its dry run added."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django import forms
from django.utils.crypto import salted_hmac

from console.pages.common.failure_groups import Cause, Failure, by_cause
from console.pages.common.forms import VERBATIM, Line, Password, menu
from console.pages.operations.action_forms import FORMS, ActionForm
from inventory.base.errors import IronyardError
from inventory.models import Approval, Host, HostState, Role, WavesBy
from inventory.policy.access import Actor
from inventory.policy.rollouts.availability import Down, down_already
from inventory.policy.rollouts.window import describe
from inventory.serializers.rollout_options import DAYS
from inventory.serializers.rollouts import MAX_SOAK_SECONDS
from inventory.services.operations.operation_requests import split_params
from inventory.services.rollouts.planning import RolloutPlan, plan_rollout

APPROVALS = {Approval.CANARY: "After the canary", Approval.EACH_WAVE: "After each wave", Approval.NEVER: "Never"}

_PACE = ("canary", "by", "max_unavailable", "max_failures", "soak_minutes", "approve")
# For each object of the request: its title, and its keys. The field of a key is named `object_key`.
_GROUPS = {
    "window": ("Change window", ("start", "end", "time_zone", "days")),
    "drain": ("Draining Kubernetes Nodes", ("force", "delete_emptydir_data")),
    "http_check": ("HTTP check at each gate", ("url", "status")),
}


def _count(label: str, initial: int, help_text: str, most: int | None = None) -> forms.IntegerField:
    return forms.IntegerField(
        label=label, initial=initial, help_text=help_text, required=False, min_value=0, max_value=most
    )


class RolloutForm(ActionForm):
    """This form is mixed in before a kind's, and runs the dry run as it validates."""

    canary = _count("Canary hosts", 1, "They go first, by themselves.")
    by = menu("A wave is one", choices=[(WavesBy.FAILURE_DOMAIN, "Failure domain"), (WavesBy.SITE, "Site")])
    max_unavailable = _count("Most hosts down", 1, "At once, for whatever reason.")
    max_failures = _count("Failures allowed", 0, "One more pauses it.")
    soak_minutes = _count("Soak, in minutes", 0, "The wait after each wave.", most=MAX_SOAK_SECONDS // 60)
    approve = menu("Wait for approval", choices=APPROVALS)

    window_start = Line("Hosts may start from", "Such as 22:00.")
    window_end = Line("Until", "Such as 04:00, on the next day.")
    window_time_zone = Line("Time zone", "Such as Europe/Amsterdam.")
    window_days = forms.MultipleChoiceField(
        label="It opens on these days, or on all if none is ticked",
        choices=[(day, day.title()) for day in DAYS],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    drain_force = forms.BooleanField(
        label="Evict pods with no controller", help_text="Nothing starts them again.", required=False
    )
    drain_delete_emptydir_data = forms.BooleanField(
        label="Evict pods with an emptyDir", help_text="The data in that volume is lost.", required=False
    )
    http_check_url = Password("URL", "It may hold a token, so no page shows it.")
    http_check_status = forms.IntegerField(label="Status that passes", help_text="If empty, any 2xx.", required=False)

    # Set once the form is valid as far as the dry run.
    planned: RolloutPlan | None = None

    def __init__(self, data: Any, *, kind: str, actor: Actor, hosts: Sequence[Host], source: dict[str, Any]) -> None:
        super().__init__(data, kind=kind, actor=actor, hosts=hosts, name_to_type=None)
        self.actor, self.source = actor, source
        # A rollout waits for a quorum, and its own dry run decides what must be typed.
        self.quorum = self.name_to_type = None
        self.fields.pop("dry_run", None)
        self.fields["typed_name"] = forms.CharField(required=False, widget=forms.TextInput(VERBATIM))
        self.fields["http_check_url"].widget.attrs["hx-preserve"] = "true"
        self.apart = tuple(RolloutForm.base_fields)

    @property
    def pace_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _PACE]

    @property
    def folded_groups(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Return the title and the fields of each group that the user may fill in, and whether it is in use."""
        groups = []
        for name, (title, keys) in _GROUPS.items():
            fields = [self[f"{name}_{key}"] for key in keys]
            if name != "http_check" or self.actor.may(Role.ADMIN):
                groups.append((title, fields, any(field.errors or field.value() for field in fields)))
        return groups

    def field_of(self, path: str) -> str:
        name = "_".join(path.split(".")[:2])
        return name if name in self.apart else super().field_of(path)

    @property
    def request(self) -> dict[str, Any]:
        given = self.cleaned_data
        options = {name: given[name] for name in _PACE if given[name] not in ("", None)}
        options["soak_seconds"] = 60 * options.pop("soak_minutes", 0)
        for name, (_, keys) in _GROUPS.items():
            if group := {key: given[f"{name}_{key}"] for key in keys if given[f"{name}_{key}"]}:
                options[name] = group
        return {"kind": self.kind, "params": self.params} | self.source | options

    def clean_typed_name(self) -> str:
        """Accept any text, since only the dry run tells what is to be typed."""
        return self.cleaned_data["typed_name"]

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        try:
            self.planned = plan_rollout(self.actor, self.request)
        except IronyardError as refusal:
            self.show_refusal(refusal)
            return
        self.name_to_type = str(len(self.destroyed)) if self.destroyed else None
        if "preview" in self.data or not self.was_shown:
            return
        if self.name_to_type and self.cleaned_data["typed_name"] != self.name_to_type:
            self.add_error("typed_name", f"Type {self.name_to_type} exactly, to confirm that you mean it.")

    @property
    def was_shown(self) -> bool:
        """Return whether the person has seen this very dry run. Nothing may start otherwise."""
        return self.data.get("shown_waves") == self.waves_digest

    @cached_property
    def accepted(self) -> list[Host]:
        return [host for wave in self.planned.waves for host in wave.hosts] if self.planned else []

    @cached_property
    def destroyed(self) -> list[Host]:
        plan = self.planned
        return [host for host in self.accepted if plan and plan.action.erases(plan.plans[host.pk])]

    @property
    def running_destroyed(self) -> int:
        return sum(host.state == HostState.PROVISIONED for host in self.destroyed)

    @property
    def down(self) -> list[Down]:
        """Return the chosen hosts that count against `max_unavailable` before any has been started."""
        plan = self.planned
        if not plan or not plan.action.takes_host_down(plan.params) or plan.action.leaves_down(plan.params):
            return []
        return down_already([*self.accepted, *(each.host for each in plan.refused)])

    @property
    def facts(self) -> list[str]:
        """Return what the dry run was asked for, in a few words each."""
        if not (plan := self.planned):
            return []
        asked, shown = plan.request, split_params(plan.action, plan.params)[0]
        return [
            *(
                f"{name.replace('_', ' ')}: {value}"
                for name, value in shown.items()
                if isinstance(value, str) and value
            ),
            f"at most {asked['max_unavailable']:,} down",
            f"approval: {APPROVALS[asked['approve']].lower()}",
            *([f"soaks for {asked['soak_seconds'] // 60:,} min"] if asked["soak_seconds"] else []),
            f"starts hosts: {describe(asked.get('window', {}))}",
        ]

    @property
    def refusals(self) -> list[Cause]:
        refused = self.planned.refused if self.planned else []
        return by_cause(Failure(host.name, why.code, why.detail, host.pk) for host, why in refused)

    @cached_property
    def waves_digest(self) -> str:
        """Return a digest of the request and its dry run. It is keyed, because the request may hold a password."""
        plan = self.planned
        waves = [[(host.pk, plan.plans[host.pk]) for host in wave.hosts] for wave in plan.waves] if plan else []
        shown = json.dumps([plan and plan.request, waves], sort_keys=True, default=str)
        return salted_hmac("rollout dry run", shown, algorithm="sha256").hexdigest()


def rollout_form(kind: str) -> type[RolloutForm]:
    return type("KindRolloutForm", (RolloutForm, FORMS[kind]), {}) if kind in FORMS else RolloutForm
