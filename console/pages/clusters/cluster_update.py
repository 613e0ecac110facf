"""This dialog shows the waves of a cluster's update, and starts it only if they still hold."""

import re
from functools import cached_property
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console.pages.clusters.cluster_pages import OfCluster
from console.pages.common.dialog import Dialog
from console.pages.common.failure_groups import Failure, by_cause
from console.pages.common.forms import ConfirmationForm, SkipChecks, menu, plain_words
from console.pages.rollouts.rollout_form import APPROVALS
from console.queries.cluster_plans import PLAN_CHANGED, digest_of
from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Approval, Rollout
from inventory.policy.clusters.outdated import image_digest
from inventory.policy.clusters.protection import REBUILD_CONTROL_PLANE
from inventory.services.clusters.cluster_records import get_cluster, require_operator
from inventory.services.rollouts.cluster_updates import cluster_obstacle, plan_update, request_update
from inventory.services.rollouts.planning import RolloutPlan

_DEFAULTS = {"max_unavailable": "1", "soak_seconds": "0", "approve": Approval.CANARY.value}
_SWITCHES = ("workers_only", "include_unknown", "skip_checks")
_DRAIN = ("force", "delete_emptydir_data")


def _box(label: str, help_text: str = "") -> forms.BooleanField:
    return forms.BooleanField(label=label, help_text=help_text, required=False)


class UpdateForm(ConfirmationForm):
    advanced = (*_DRAIN, "skip_checks")
    apart = (REBUILD_CONTROL_PLANE,)

    max_unavailable = forms.IntegerField(label="Most machines down", required=False)
    soak_seconds = forms.IntegerField(label="Soak, in seconds", required=False)
    approve = menu("Wait for approval", choices=APPROVALS)
    workers_only = _box("Workers only")
    include_unknown = _box("Include machines with no record")
    force = _box("Evict pods with no controller", "Nothing starts them again.")
    delete_emptydir_data = _box("Evict pods with an emptyDir", "The data in that volume is lost.")
    skip_checks = SkipChecks()
    rebuild_control_plane = _box("Rebuild the protected control plane, one machine at a time")


def _digest(plan: RolloutPlan) -> str:
    waves = [[(host.pk, plan.plans[host.pk]) for host in wave.hosts] for wave in plan.waves]
    return digest_of([image_digest(plan.params["image"]), waves])


def _for_people(refused: IronyardError) -> str:
    """Name the box to tick, where the API has a field."""
    boxes = UpdateForm.base_fields
    return re.sub(r'give "(\w+)": true', lambda named: f'tick "{boxes[named[1]].label}"', plain_words(refused))


class UpdateCluster(OfCluster, Dialog):
    template = "console/clusters/update.html"

    @cached_property
    def chosen(self) -> dict[str, Any]:
        """Return the choices as they were typed. The update's serializer validates them."""
        given = self.request.POST or self.request.GET
        typed = {name: given.get(name) or default for name, default in _DEFAULTS.items()}
        return typed | {name: True for name in (*_SWITCHES, *_DRAIN) if given.get(name)}

    def _request(self, *, consent: bool) -> dict[str, Any]:
        options = {name: value for name, value in self.chosen.items() if name not in _DRAIN}
        drain = {name: True for name in _DRAIN if name in self.chosen}
        return options | {"drain": drain, REBUILD_CONTROL_PLANE: consent}

    def _plan(self) -> RolloutPlan:
        return plan_update(self.actor, self.cluster.name, self._request(consent=True))

    def form(self, data: Any) -> UpdateForm:
        form = UpdateForm(data, name_to_type=self.cluster.name)
        form.initial.update(self.chosen)
        return form

    def content(self) -> dict[str, Any]:
        shown = {"cluster": self.cluster, "back": reverse("cluster", args=[self.cluster.name])}
        if obstacle := cluster_obstacle(self.actor, self.cluster):
            return shown | {"obstacle": obstacle.detail}
        try:
            plan = self._plan()
        except IronyardError as refused:
            return shown | {"refusal": _for_people(refused)}
        refusals = by_cause(Failure(host.name, why.code, why.detail, host.pk) for host, why in plan.refused)
        has_control_plane = any(wave.control_plane for wave in plan.waves)
        return shown | {"plan": plan, "digest": _digest(plan), "refusals": refusals, "needs_consent": has_control_plane}

    @transaction.atomic
    def submit(self, form: UpdateForm) -> Rollout:
        require_operator(self.actor, self.cluster)
        key, consent = form.cleaned_data["key"], form.cleaned_data[REBUILD_CONTROL_PLANE]
        # The second click of a double click waits here, and then finds the rollout of the first.
        hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
        if earlier := self.cluster.rollouts.filter(actor=self.actor.name, idempotency_key=key).first():
            return earlier
        get_cluster(self.actor, self.cluster.name, lock=True)
        plan = self._plan()
        if _digest(plan) != self.request.POST.get("shown_plan"):
            raise Conflict(PLAN_CHANGED, code="plan_changed")
        if not consent and any(wave.control_plane for wave in plan.waves):
            raise InvalidInput({REBUILD_CONTROL_PLANE: ["Tick this, or update only the workers."]})
        rollout = request_update(self.actor, self.cluster.name, self._request(consent=consent), key=key)
        if set(rollout.hosts.exclude(wave=None).values_list("host", flat=True)) != plan.plans.keys():
            raise Conflict(PLAN_CHANGED, code="plan_changed")
        return rollout

    def lead_to(self, rollout: Rollout) -> HttpResponse:
        return self.go_to(reverse("rollout", args=[rollout.pk]))
