"""The forms of `configure` and `burn_in`, which show each host's plan and submit only what was shown."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django import forms

from console.pages.common.failure_groups import Failure, by_cause
from console.pages.common.forms import menu
from console.pages.operations.action_forms import ActionForm, form_for
from console.queries.quorum_risk import quorum_risk
from inventory.base.errors import InvalidInput, IronyardError
from inventory.models import Host
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.quorum import OVERRIDE
from inventory.policy.configuration import PART_TITLES
from inventory.policy.profile_choice import all_profiles
from inventory.serializers.base import validate
from inventory.services.batches.batch_requests import plans_or_refusals

Json = dict[str, Any]


class SharedPlan(NamedTuple):
    plan: Json
    hosts: list[Host]


class PlannedForm(ActionForm):
    template = "console/hosts/plan.html"
    # The button cannot count the hosts, since the choices decide which of them are left out.
    button_words = {"none": "Apply the plan"}

    profile = menu("Profile")
    shown_plan = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, *, kind: str, actor: Actor, hosts: Sequence[Host], name_to_type: str | None) -> None:
        # The choices decide the plans, and the plans decide whether a name must be typed, so they are read first.
        self._choices = self.choices_in(data)
        action = ACTIONS[kind]
        try:
            params = validate(action.params, self._choices)
        except InvalidInput:
            verdicts = []
        else:
            # The form offers to override the quorum by itself.
            verdicts = plans_or_refusals(actor, action, hosts, params | {OVERRIDE: True})
        pairs = list(zip(hosts, verdicts, strict=False))
        self.plans = {host: each for host, each in pairs if not isinstance(each, IronyardError)}
        self.refused = [Failure(h.name, e.code, e.detail, h.pk) for h, e in pairs if isinstance(e, IronyardError)]
        self.erased = [host for host, plan in self.plans.items() if plan["erases"]]
        self.rebooted = [host for host, plan in self.plans.items() if plan["reboots"]]
        self.several = len(hosts) > 1
        typed = (str(len(self.erased)) if self.several else hosts[0].name) if self.erased else None
        super().__init__(data, kind=kind, actor=actor, hosts=hosts, name_to_type=typed)
        self.quorum = quorum_risk(actor, kind, self.rebooted)

    def choices_in(self, data: Any) -> Json:
        """Return the params that the fields stand for, which are their defaults if there is no data yet."""
        return {"profile": data["profile"]} if data and data.get("profile") else {}

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        own = "Each host's own" if self.several else "The host's own"
        self.fields["profile"].widget.choices = [("", own), *((each.name, each.name) for each in all_profiles())]

    @property
    def params(self) -> Json:
        overrides = {OVERRIDE: True} if self._overrides(self._choices) else {}
        return self._choices | overrides | ({} if self.erased else {"erase": False})

    def acted_on(self, host_ids: Sequence[UUID]) -> Sequence[UUID]:
        planned = {host.pk for host in self.plans}
        return [each for each in host_ids if each in planned]

    @property
    def digest(self) -> str:
        plans = {str(host.pk): plan for host, plan in self.plans.items()}
        return hashlib.sha256(json.dumps(plans, sort_keys=True).encode()).hexdigest()

    @property
    def shared_plans(self) -> list[SharedPlan]:
        """Return each different plan with the hosts that have it, those that erase first."""
        hosts = defaultdict(list)
        for host, plan in self.plans.items():
            hosts[json.dumps([plan["profile"], plan["changes"], plan["notes"]])].append(host)
        shared = [SharedPlan(self.plans[each[0]], each) for each in hosts.values()]
        return sorted(shared, key=lambda each: (not each.plan["erases"], not each.plan["reboots"], -len(each.hosts)))

    @property
    def causes(self) -> Any:
        return by_cause(self.refused)

    def clean(self) -> None:
        super().clean()
        if self.refused and not self.plans:
            self.add_error(None, "None of these hosts allows this." if self.several else self.refused[0].detail)
        elif self.plans and self.cleaned_data.get("shown_plan") != self.digest:
            self.add_error(None, "The plan has changed since it was shown. Read it again.")


@form_for("configure")
class ConfigureForm(PlannedForm):
    parts = forms.MultipleChoiceField(
        label="Parts",
        choices=PART_TITLES,
        initial=list(PART_TITLES),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    refresh = forms.BooleanField(
        label="Read the BMC again first",
        help_text="Ironic does not notice what someone has changed on the BMC itself.",
        required=False,
    )

    def choices_in(self, data: Any) -> Json:
        choices = super().choices_in(data)
        if data is not None and set(parts := data.getlist("parts")) != set(PART_TITLES):
            choices["parts"] = parts
        return choices | ({"refresh": True} if data and data.get("refresh") else {})


@form_for("burn_in")
class BurnInForm(PlannedForm):
    cpu_seconds = forms.IntegerField(label="CPU test, in seconds", required=False)
    memory_seconds = forms.IntegerField(label="Memory test, in seconds", required=False)
    gpu_seconds = forms.IntegerField(label="GPU test, in seconds", required=False)
    disk_seconds = forms.IntegerField(
        label="Disk test, in seconds", required=False, help_text="It overwrites the disks."
    )

    def fit(self, actor: Actor, hosts: Sequence[Host]) -> None:
        super().fit(actor, hosts)
        self.fields["profile"].help_text = "Its tests are run, unless you give times below."

    def choices_in(self, data: Any) -> Json:
        times = {name: data[name] for name in self.base_fields if name.endswith("_seconds") and data and data.get(name)}
        return {"burn_in": times} if times else super().choices_in(data)

    def field_of(self, path: str) -> str:
        name = path.rpartition(".")[2]
        return name if name in self.fields else super().field_of(path)
