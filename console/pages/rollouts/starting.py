"""These dialogs start a rollout: the first asks for the kind and the hosts, and the second shows the dry run."""

from functools import cached_property
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from console.filters import HostFilters, filtered
from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm, Line, menu, plain_words
from console.pages.common.selections import ticked_hosts
from console.pages.rollouts.rollout_form import RolloutForm, rollout_form
from inventory.base.errors import Conflict, InvalidInput, IronyardError, NotFound
from inventory.models import Host, Role, Rollout
from inventory.policy.actions import ACTIONS
from inventory.serializers.base import validate
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST
from inventory.serializers.rollouts import RolloutRequestSerializer, rollout_kinds
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.rollouts.planning import hosts_of
from inventory.services.rollouts.rollout_requests import request_rollout, visible_rollouts

CHANGED = "The hosts or the settings have changed since the dry run, so nothing was started. Read it again."
# The host list names its selection by these.
_SELECTION = ("matching", "selection", "host")


class _NewRollout(Dialog):
    section = "rollouts"

    @property
    def given(self) -> QueryDict:
        return self.request.POST if self.request.method == "POST" else self.request.GET

    @cached_property
    def selection(self) -> list[tuple[str, str]]:
        """Return the parameters that name a selection of the host list, if the dialog was opened from there."""
        name = next((name for name in _SELECTION if name in self.given), None)
        return [(name, value) for value in self.given.getlist(name)] if name else []

    @cached_property
    def selected(self) -> list[str]:
        """Return the ids of the selected hosts."""
        if "matching" not in self.given:
            return ticked_hosts(self.request, self.given)
        matching = filtered(HostFilters, QueryDict(self.given.get("matching")), visible_hosts(self.actor))
        ids = matching.order_by("name", "id").values_list("pk", flat=True)[: MAX_HOSTS_A_REQUEST + 1]
        if len(ids) > MAX_HOSTS_A_REQUEST:
            raise InvalidInput({"hosts": [f"Select at most {MAX_HOSTS_A_REQUEST:,}. Add a filter, such as a site."]})
        return list(map(str, ids))

    def content(self) -> dict[str, Any]:
        lacking = self.actor.lacks_anywhere(Role.OPERATOR)
        return {"obstacle": lacking and lacking.detail, "back": reverse("hosts" if self.selection else "rollouts")}


class ChoiceForm(ConfirmationForm):
    kind = forms.ChoiceField(
        label="What should happen to each host?",
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose an action."),
    )
    selector = Line("The hosts that match a selector", example="site=fra,state=provisioned,labels.role=web")
    cluster = menu("Or the machines of a cluster", "Its control plane goes first, one machine at a time.")


class ChooseRollout(_NewRollout):
    template = "console/rollouts/choose.html"

    def form(self, data: Any) -> ChoiceForm:
        form = ChoiceForm(data)
        form.initial = self.request.GET.dict()
        kinds = {kind: ACTIONS[kind].title + " (erases)" * ACTIONS[kind].always_erases for kind in rollout_kinds()}
        form.fields["kind"].choices = [("", "Choose an action"), *kinds.items()]  # type: ignore[attr-defined]
        names = visible_clusters(self.actor).values_list("name", flat=True)
        form.fields["cluster"].widget.choices = [("", "No cluster"), *((name, name) for name in names)]
        if self.selection:
            del form.fields["selector"], form.fields["cluster"]
        return form

    def content(self) -> dict[str, Any]:
        return super().content() | {"carried": self.selection, "selected": len(self.selected)}

    def submit(self, form: ChoiceForm) -> str:
        kind = form.cleaned_data["kind"]
        source = {name: form.cleaned_data[name] for name in ("selector", "cluster") if form.cleaned_data.get(name)}
        if not self.selection:
            if len(source) != 1:
                raise InvalidInput({"selector": ["Give a selector or choose a cluster, and not both."]})
            hosts_of(self.actor, validate(RolloutRequestSerializer, {"kind": kind} | source))
        return reverse("rollout-start", args=[kind], query=self.selection or source)

    def lead_to(self, address: str) -> HttpResponse:
        # htmx follows it, so the next step opens in the same dialog.
        return redirect(address)


class StartRollout(_NewRollout):
    template = "console/rollouts/start.html"

    @property
    def kind(self) -> str:
        if self.kwargs["kind"] not in rollout_kinds():
            raise NotFound(f"No such action goes in waves. Those that do are {', '.join(rollout_kinds())}.")
        return self.kwargs["kind"]

    @cached_property
    def source(self) -> dict[str, Any]:
        """Return the part of the request that names its hosts."""
        if self.selection:
            return {"hosts": self.selected}
        return {name: self.given[name] for name in ("selector", "cluster") if name in self.given}

    @cached_property
    def found(self) -> tuple[list[Host], str | None]:
        """Return the hosts, or else why there are none."""
        kind, source = self.kind, self.source
        if lacking := self.actor.lacks_anywhere(Role.OPERATOR):
            return [], lacking.detail
        if not any(source.values()):
            return [], "No host is selected. Go back, and choose some."
        try:
            return hosts_of(self.actor, validate(RolloutRequestSerializer, {"kind": kind} | source)), None
        except IronyardError as refusal:
            return [], plain_words(refusal)

    def form(self, data: Any) -> RolloutForm:
        return rollout_form(self.kind)(data, kind=self.kind, actor=self.actor, hosts=self.found[0], source=self.source)

    def content(self) -> dict[str, Any]:
        shown, (hosts, obstacle) = super().content(), self.found
        named = {} if self.selection else self.source
        shown |= {"action": ACTIONS[self.kind], "chosen": len(hosts), "obstacle": shown["obstacle"] or obstacle}
        return shown | named | {"carried": self.selection or named.items()}

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        # The first click of a double click has started it, which may have changed the dry run.
        key = request.POST.get("key", "").replace("\0", "")
        if earlier := visible_rollouts(self.actor).filter(actor=self.actor.name, idempotency_key=key).first():
            return self.lead_to(earlier)
        return super().post(request)

    @transaction.atomic
    def submit(self, form: RolloutForm) -> Rollout:
        if not form.was_shown:
            raise Conflict(CHANGED)
        rollout = request_rollout(self.actor, form.request, key=form.cleaned_data["key"])
        # The request has looked for its hosts again, and may have found one that nobody has confirmed.
        stored = dict(rollout.hosts.exclude(wave=None).values_list("host", "plan"))
        if not form.planned or stored != form.planned.plans:
            raise Conflict(CHANGED)
        return rollout

    def lead_to(self, rollout: Rollout) -> HttpResponse:
        return self.go_to(reverse("rollout", args=[rollout.pk]))
