"""These dialogs request an operation of a cluster. Each shows a plan, and submits only if that plan still holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.urls import reverse

from console.pages.clusters.cluster_pages import OfCluster
from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm, SkipChecks, plain_words
from console.queries.cluster_drawing import condition_of
from console.queries.cluster_plans import PLAN_CHANGED, ClusterPlan, ask_as_shown, rehearse
from console.queries.quorum_risk import QuorumRisk, for_people
from inventory.base.errors import Conflict, IronyardError
from inventory.models import Operation
from inventory.policy.actions import CLUSTER_ACTIONS
from inventory.policy.clusters import topology
from inventory.policy.clusters.quorum import OVERRIDE, quorum_refusal
from inventory.policy.kinds import Action
from inventory.preflight.findings import SKIP_CHECKS
from inventory.services.clusters import cluster_records
from inventory.services.clusters.cluster_requests import cluster_refusal
from inventory.services.clusters.reservations import ReservationPlan

_ERASE = ("true", "Erase every disk, and make them available")
_KEEP = ("false", "Leave them as they are, running")


def _one_of(label: str, *choices: tuple[str, str]) -> forms.Field:
    """Return a field of radio buttons, whose default is the first choice."""
    return forms.ChoiceField(label=label, choices=choices, initial=choices[0][0], widget=forms.RadioSelect)


def _count(label: str, now: int) -> forms.Field:
    return forms.IntegerField(label=label, initial=now, min_value=0, help_text=f"It is set to {now} now.")


@dataclass
class Preview:
    plan: ClusterPlan | None = None
    refusal: str = ""
    quorum: QuorumRisk | None = None
    # For scaling: why these hosts, and the risks afterwards.
    placement: ReservationPlan | None = None


class AskOfCluster(OfCluster, Dialog):
    """This dialog serves a kind with nothing to choose. A kind with choices has a subclass that names it."""

    template = "console/clusters/ask.html"
    kind = ""

    @property
    def action(self) -> Action:
        return CLUSTER_ACTIONS[self.kind]

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        return {}

    @cached_property
    def chosen(self) -> dict[str, Any]:
        """Return the choices as they were typed. The operation's serializer validates them."""
        given = self.request.POST or self.request.GET
        skips = self._deploys and SkipChecks().to_python(given.get(SKIP_CHECKS))
        chosen = {name: given.get(name, field.initial) for name, field in self.choices.items()}
        return chosen | ({SKIP_CHECKS: True} if skips else {})

    @property
    def _deploys(self) -> bool:
        return self.action.accepts(SKIP_CHECKS)

    def form(self, data: Any) -> ConfirmationForm:
        form = ConfirmationForm(data, name_to_type=self.cluster.name if self.action.destructive else None)
        form.fields |= self.choices | ({SKIP_CHECKS: SkipChecks()} if self._deploys else {})
        form.initial.update(self.chosen)
        return form

    def _request(self, params: dict[str, Any]) -> dict[str, Any]:
        return {"kind": self.kind, "cluster": self.cluster.name, "params": self.chosen | params}

    def _proposed(self, preview: Preview) -> dict[str, Any]:
        """Return the params that Ironyard chooses and the person confirms, and add their reasons to the preview."""
        return {}

    def _confirmed(self) -> dict[str, Any]:
        """Return those params as the form has sent them back."""
        return {}

    def _later_refusal(self, plan: ClusterPlan) -> Conflict | None:
        """Return a refusal for the quorum that the operation would meet only after it has begun."""
        return None

    def _preview(self) -> Preview:
        preview = Preview()
        try:
            preview.plan, short = self._rehearse(self._proposed(preview))
        except IronyardError as refused:
            preview.refusal = plain_words(refused)
            return preview
        if short:
            preview.quorum = QuorumRisk([("", for_people(short.detail))], preview.plan.digest)
        return preview

    def _rehearse(self, params: dict[str, Any]) -> tuple[ClusterPlan, Conflict | None]:
        """Return the request's plan.

        If the quorum check refuses it, return the plan with the override, and that refusal.
        """
        short: Conflict | None
        try:
            plan = rehearse(self.actor, self._request(params))
        except Conflict as refused:
            if refused.code != "quorum":
                raise
            short = refused
        else:
            short = self._later_refusal(plan)
        return (rehearse(self.actor, self._request(params | {OVERRIDE: True})) if short else plan), short

    def content(self) -> dict[str, Any]:
        action, cluster = self.action, self.cluster
        refused = cluster_refusal(self.actor, action, cluster)
        preview = Preview() if refused else self._preview()
        # With nothing to choose, no other plan could be accepted.
        obstacle = refused.detail if refused else "" if self.choices else preview.refusal
        roles = {host.role for host in preview.plan.provisioned} if preview.plan else set()
        return {
            "cluster": cluster,
            "action": action,
            "preview": preview,
            "obstacle": obstacle,
            "without_user_data": sorted(role for role in roles if f"{role}_user_data" not in cluster.templates),
            "back": reverse("cluster", args=[cluster.name]),
        }

    def submit(self, form: ConfirmationForm) -> Operation:
        sent, params = self.request.POST, self._confirmed()
        shown = sent.get("shown_plan", "")
        if shown and sent.get(OVERRIDE) == shown:
            params[OVERRIDE] = True
        try:
            return ask_as_shown(self.actor, self._request(params), form.cleaned_data["key"], shown)
        except Conflict as refused:
            # Its words tell a program which ids to send.
            raise Conflict(PLAN_CHANGED) if refused.code == "release_unconfirmed" else refused from None


class Scale(AskOfCluster):
    kind = "scale_cluster"

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        return {
            "control_plane": _count("Control plane", self.cluster.control_plane),
            "workers": _count("Workers", self.cluster.workers),
            "deprovision": _one_of("If hosts go", _ERASE, _KEEP),
        }

    def _proposed(self, preview: Preview) -> dict[str, Any]:
        counts = {name: self.chosen[name] for name in ("control_plane", "workers")}
        preview.placement = cluster_records.plan_scaling(self.actor, self.cluster.name, counts)
        return {"release": [each.id for each in preview.placement.releases]}

    def _confirmed(self) -> dict[str, Any]:
        return {"release": self.request.POST.get("release", "").split()}


class Replace(AskOfCluster):
    kind = "replace_machine"

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        machines = [
            (str(host.pk), f"{host} ({host.get_role_display().lower()}, {condition_of(host).words.lower()})")
            for host in topology.hosts_of(self.cluster)
        ]
        keep, erase = ("false", "Leave it as it is"), ("true", "Erase every disk, and make it available")
        return {
            "host": forms.ChoiceField(label="The machine that goes", choices=[("", "Choose one"), *machines]),
            "deprovision": _one_of("Once the new one is provisioned", keep, erase),
        }

    def _preview(self) -> Preview:
        return super()._preview() if self.chosen["host"] else Preview()

    def _later_refusal(self, plan: ClusterPlan) -> Conflict | None:
        # A replacement is held to the quorum only at the erasure. With the new machine there, that is next.
        erases_next = [stage.hosts for stage in plan.stages if stage.erases] == [plan.leaving]
        return quorum_refusal(plan.leaving[0], "deprovision", {}) if erases_next else None


class Stop(AskOfCluster):
    kind = "stop_cluster"

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        gently = ("false", "Shut each down, and stop short if a worker stays on")
        return {"force": _one_of("How?", gently, ("true", "Force: cut the power, with no shutdown"))}


class Adopt(AskOfCluster):
    kind = "adopt_cluster"

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        take = ("true", "Take it: I have stopped that owner, or detached the node")
        label = "If Nova, an allocation, a baremetal-operator or another Ironyard has a node"
        return {"take": _one_of(label, ("false", "Leave that node alone"), take)}


class Delete(AskOfCluster):
    kind = "delete_cluster"

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        return {"deprovision": _one_of("Its hosts", _KEEP, _ERASE)}


def dialog_of(kind: str) -> type[AskOfCluster]:
    return next((dialog for dialog in AskOfCluster.__subclasses__() if dialog.kind == kind), AskOfCluster)
