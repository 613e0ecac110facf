"""These dialogs act on many hosts. Each lists the hosts and submits their ids, so the query is never run again."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse, QueryDict
from django.urls import reverse

from console.filters import HostFilters, filtered
from console.pages.common.dialog import Dialog
from console.pages.common.failure_groups import Failure, by_cause
from console.pages.common.forms import ConfirmationForm
from console.pages.common.selections import limit_selection, selected_ids, ticked_hosts
from console.pages.common.uploads import load_upload
from console.pages.operations.action_forms import FORMS, ActionForm
from inventory.base.errors import IronyardError, NotFound
from inventory.models import Batch, Host
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.host_references import host_ids
from inventory.policy.kinds import Action
from inventory.policy.refusals import ANY_CHOICE, refusal
from inventory.services.batches.batch_requests import request_batch
from inventory.services.hosts.host_records import visible_hosts


def _id_field(ids: Iterable[UUID]) -> forms.Field:
    # One field for all of them, because Django refuses a form with more than a thousand.
    return forms.CharField(widget=forms.HiddenInput, required=False, initial=" ".join(map(str, ids)))


class Bulk(Dialog):
    section = "hosts"

    def refusal_of(self, host: Host) -> IronyardError | None:
        raise NotImplementedError

    @cached_property
    def _preview(self) -> tuple[list[UUID], list[Host], list[Failure]]:
        """Return the ids to act on, their hosts, and the selected hosts that are left out."""
        hosts, query = visible_hosts(self.actor).defer("hardware").prefetch_related("drift"), self.request.GET
        if self.request.method == "POST":
            ids, left_out = (selected_ids(self.request.POST.get(name, "").split()) for name in ("hosts", "left_out"))
            earlier = IronyardError("It was refused when this dialog opened.", code="refused")
            failures = [_failure(host, self.refusal_of(host) or earlier) for host in hosts.filter(pk__in=left_out)]
            return ids, list(hosts.filter(pk__in=ids)), failures
        if "matching" in query:
            selected = filtered(HostFilters, QueryDict(query["matching"]), hosts)
            limit_selection(selected.count())
        elif "imported" in query:
            selected = hosts.filter(pk__in=load_upload(self.actor, query["imported"]).offered(query.get("offer", "")))
        else:
            selected = hosts.filter(pk__in=host_ids(self.actor, ticked_hosts(self.request, query)))
        verdicts = [(host, self.refusal_of(host)) for host in selected]
        accepted = [host for host, refused in verdicts if not refused]
        return [host.pk for host in accepted], accepted, [_failure(host, why) for host, why in verdicts if why]

    @property
    def ids(self) -> list[UUID]:
        return self._preview[0]

    @property
    def hosts(self) -> list[Host]:
        return self._preview[1]

    def with_ids(self, form: ConfirmationForm) -> ConfirmationForm:
        form.fields["hosts"] = _id_field(self.ids)
        form.fields["left_out"] = _id_field(failure.host_id for failure in self._preview[2] if failure.host_id)
        return form

    def content(self) -> dict[str, Any]:
        ids, hosts, refused = self._preview
        return {
            "count": len(ids),
            "hosts": hosts,
            "refused": len(refused),
            "causes": by_cause(refused),
            "obstacle": None if ids else "None of the selected hosts allows this now.",
            "back": reverse("hosts"),
        }


def _failure(host: Host, refused: IronyardError) -> Failure:
    return Failure(host.name, refused.code, refused.detail, host.pk)


class BulkAction(Bulk):
    template = "console/hosts/bulk_action.html"

    @property
    def action(self) -> Action:
        if self.kwargs["kind"] not in HOST_ACTIONS:
            raise NotFound(f"There is no such action. The actions are {', '.join(HOST_ACTIONS)}.")
        return HOST_ACTIONS[self.kwargs["kind"]]

    @property
    def destroys(self) -> bool:
        return self.action.destructive

    def refusal_of(self, host: Host) -> IronyardError | None:
        return refusal(self.actor, self.action, host, params=ANY_CHOICE)

    def form(self, data: Any) -> ConfirmationForm:
        kind, count = self.action.kind, str(len(self.ids)) if self.destroys else None
        form = FORMS.get(kind, ActionForm)(data, kind=kind, actor=self.actor, hosts=self.hosts, name_to_type=count)
        form.fields["concurrency"] = forms.IntegerField(
            label="Hosts at a time", initial=10, min_value=1, help_text="Each Ironic's own limit holds too."
        )
        form.fields["max_failures"] = forms.IntegerField(
            label="Stop after this many failures", required=False, min_value=1, help_text="If empty, it never stops."
        )
        form.apart = ("concurrency", "max_failures")
        return self.with_ids(form)

    def content(self) -> dict[str, Any]:
        running = sum(host.state == "provisioned" for host in self.hosts)
        return super().content() | {"action": self.action, "destroys": self.destroys, "running": running}

    def submit(self, form: ActionForm) -> Batch:
        request = {"kind": self.action.kind, "hosts": list(map(str, form.acted_on(self.ids))), "params": form.params}
        pace = {name: form.cleaned_data[name] for name in form.apart}
        return request_batch(self.actor, request | pace, key=form.cleaned_data["key"])

    def lead_to(self, batch: Batch) -> HttpResponse:
        return self.go_to(reverse("batch", args=[batch.pk]))
