"""Asking for an operation of a cluster. The plan follows the choices, and the request stands only over that plan."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.urls import reverse

from console.fleet.cluster_drawing import condition_of
from console.fleet.cluster_plans import PLAN_CHANGED, ClusterPlan, ask_as_shown, rehearse
from console.fleet.quorum_risk import QuorumRisk, for_people
from console.pages.clusters import OfCluster
from console.pages.dialogs import Dialog
from console.pages.forms import ConfirmationForm, plain_words
from inventory import cluster_view
from inventory.actions import CLUSTER_ACTIONS
from inventory.errors import Conflict, IronyardError
from inventory.models import Cluster, Operation
from inventory.quorum import OVERRIDE, quorum_refusal
from inventory.services import clusters
from inventory.services.cluster_requests import cluster_refusal
from inventory.services.reservations import Plan

_ERASE = ("true", "Erase every disk, and make them available")
_KEEP = ("false", "Leave them as they are, running")
_NEEDS_NO_TYPING = ("start_cluster", "adopt_cluster")


def _one_of(label: str, *choices: tuple[str, str]) -> forms.Field:
    """The first is the default."""
    return forms.ChoiceField(label=label, choices=choices, initial=choices[0][0], widget=forms.RadioSelect)


def _count(label: str, now: int) -> forms.Field:
    return forms.IntegerField(label=label, initial=now, min_value=0, help_text=f"It is set to {now} now.")


def _choices(kind: str, cluster: Cluster) -> dict[str, forms.Field]:
    match kind:
        case "scale_cluster":
            return {
                "control_plane": _count("Control plane", cluster.control_plane),
                "workers": _count("Workers", cluster.workers),
                "deprovision": _one_of("If hosts go", _ERASE, _KEEP),
            }
        case "replace_machine":
            machines = [
                (str(host.pk), f"{host} ({host.get_role_display().lower()}, {condition_of(host).words.lower()})")
                for host in cluster_view.hosts_of(cluster)
            ]
            keep, erase = ("false", "Leave it as it is"), ("true", "Erase every disk, and make it available")
            return {
                "host": forms.ChoiceField(label="The machine that goes", choices=[("", "Choose one"), *machines]),
                "deprovision": _one_of("Once the new one is provisioned", keep, erase),
            }
        case "stop_cluster":
            gently = ("false", "Shut each down, and stop short if a worker stays on")
            return {"force": _one_of("How?", gently, ("true", "Force: cut the power, with no shutdown"))}
        case "adopt_cluster":
            take = ("true", "Take it: I have stopped that owner, or detached the node")
            label = "If a baremetal-operator or another Ironyard seems to own a node"
            return {"take": _one_of(label, ("false", "Leave that node alone"), take)}
        case "delete_cluster":
            return {"deprovision": _one_of("Its hosts", _KEEP, _ERASE)}
    return {}


@dataclass
class Preview:
    plan: ClusterPlan | None = None
    refusal: str = ""
    quorum: QuorumRisk | None = None
    # For scaling: why these hosts, and the risks afterwards.
    placement: Plan | None = None


class AskOfCluster(OfCluster, Dialog):
    template = "console/clusters/ask.html"
    kind = ""

    @cached_property
    def choices(self) -> dict[str, forms.Field]:
        return _choices(self.kind, self.cluster)

    @cached_property
    def chosen(self) -> dict[str, Any]:
        """As they were typed. The operation's schema reads them."""
        given = self.request.POST or self.request.GET
        return {name: given.get(name, field.initial) for name, field in self.choices.items()}

    def form(self, data: Any) -> ConfirmationForm:
        form = ConfirmationForm(data, name_to_type=None if self.kind in _NEEDS_NO_TYPING else self.cluster.name)
        form.fields |= self.choices
        form.initial.update(self.chosen)
        return form

    def _request(self, params: dict[str, Any]) -> dict[str, Any]:
        return {"kind": self.kind, "cluster": self.cluster.name, "params": self.chosen | params}

    def _preview(self) -> Preview:
        preview, params = Preview(), {}
        if self.kind == "replace_machine" and not self.chosen["host"]:
            return preview
        try:
            if self.kind == "scale_cluster":
                counts = {name: self.chosen[name] for name in ("control_plane", "workers")}
                preview.placement = clusters.plan_scaling(self.actor, self.cluster.name, counts)
                params["release"] = [each.id for each in preview.placement.releases]
            preview.plan, short = self._rehearse(params)
        except IronyardError as refused:
            preview.refusal = plain_words(refused)
            return preview
        if short:
            preview.quorum = QuorumRisk([("", for_people(short.detail))], preview.plan.digest)
        return preview

    def _rehearse(self, params: dict[str, Any]) -> tuple[ClusterPlan, Conflict | None]:
        """Where the quorum is in the way: the plan with the override, and the refusal without it."""
        short = None
        try:
            plan = rehearse(self.actor, self._request(params))
        except Conflict as refused:
            if refused.code != "quorum":
                raise
            short = refused
        else:
            # A replacement is held to the quorum only at the erasure. With the new machine there, that is next.
            if self.kind == "replace_machine" and [stage.hosts for stage in plan.stages if stage.erases] == [
                plan.leaving
            ]:
                short = quorum_refusal(plan.leaving[0], "deprovision", {})
        return (rehearse(self.actor, self._request(params | {OVERRIDE: True})) if short else plan), short

    def content(self) -> dict[str, Any]:
        action, cluster = CLUSTER_ACTIONS[self.kind], self.cluster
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
        sent, params = self.request.POST, dict[str, Any]()
        shown = sent.get("shown_plan", "")
        if self.kind == "scale_cluster":
            params["release"] = sent.get("release", "").split()
        if shown and sent.get(OVERRIDE) == shown:
            params[OVERRIDE] = True
        try:
            return ask_as_shown(self.actor, self._request(params), form.cleaned_data["key"], shown)
        except Conflict as refused:
            # Its words tell a program which ids to send.
            raise Conflict(PLAN_CHANGED) if refused.code == "release_unconfirmed" else refused from None
