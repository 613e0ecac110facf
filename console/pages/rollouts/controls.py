"""These dialogs pause, resume, approve and cancel a rollout, skip one of its hosts and retry the failed."""

from functools import cached_property
from typing import Any, NamedTuple

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm
from inventory.base.errors import Conflict, NotFound
from inventory.models import Host, OperationState, Rollout, RolloutHost, RolloutHostState, Site, WaveStage
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.rollouts import controls
from inventory.services.rollouts import rollout_requests
from inventory.services.rollouts.rollout_rows import current_wave, locked_rollout


class Control(NamedTuple):
    title: str
    button: str
    icon: str
    summary: str


CONTROLS = {
    "confirm": Control("Approve", "Approve and go on", "check", "The rollout goes on past this wave."),
    "resume": Control("Resume", "Resume the rollout", "play", "The rollout goes on with the hosts that are left."),
    "pause": Control(
        "Pause", "Pause the rollout", "pause", "Operations that have begun go on. No other begins until it is resumed."
    ),
    "retry": Control(
        "Retry the failed",
        "Retry",
        "arrow-uturn-right",
        "They are queued again in their waves, and the rollout goes on.",
    ),
    "cancel": Control(
        "Cancel",
        "Cancel the rollout",
        "no-symbol",
        "No other host starts, open operations are cancelled where that is safe, and Nodes are uncordoned.",
    ),
}


def obstacles(actor: Actor, rollout: Rollout) -> dict[str, str | None]:
    """Return, for each control and for skipping, why it cannot be used now, or None. The services check again."""
    for site in Site.objects.filter(pk__in=rollout.site_ids):
        if lacking := actor.lacks(ACTIONS[rollout.kind].role, site):
            return dict.fromkeys([*CONTROLS, "skip"], lacking.detail)
    waiting, cancelled = rollout.state == OperationState.WAITING, rollout.ending == OperationState.CANCELLED
    over, retries = _words(controls.ending_refusal(rollout)), rollout_requests.hosts_to_retry(rollout).exists()
    return {
        "confirm": _words(controls.confirm_refusal(rollout)),
        "resume": _words(controls.resume_refusal(rollout)) or (None if waiting else "It is not paused."),
        "pause": over or ("It waits for a person already." if waiting else None),
        "retry": _words(controls.retry_refusal(rollout)) or (None if retries else "No host is left to retry."),
        "cancel": over if cancelled else _words(controls.ended_refusal(rollout)),
        "skip": over,
    }


def why_not_skip(rollout: Rollout, row: RolloutHost) -> str | None:
    if row.state == RolloutHostState.SKIPPED:
        return "It has been skipped."
    return _words(controls.skip_refusal(rollout, row))


def _words(refusal: Conflict | None) -> str | None:
    return refusal.detail if refusal else None


class _RolloutDialog(Dialog):
    section = "rollouts"
    verb: str

    @cached_property
    def rollout(self) -> Rollout:
        return rollout_requests.get_rollout(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        return {
            "rollout": self.rollout,
            "action": ACTIONS[self.rollout.kind],
            "verb": self.verb,
            "control": CONTROLS.get(self.verb),
            "obstacle": obstacles(self.actor, self.rollout)[self.verb],
            "back": reverse("rollout", args=[self.rollout.pk]),
        }

    def lead_to(self, rollout: Rollout) -> HttpResponse:
        return self.stay_on(reverse("rollout", args=[rollout.pk]))


class ControlRollout(_RolloutDialog):
    template = "console/rollouts/control.html"
    services = {
        "pause": rollout_requests.pause_rollout,
        "resume": rollout_requests.resume_rollout,
        "confirm": rollout_requests.confirm_rollout,
        "cancel": rollout_requests.cancel_rollout,
    }

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        self.verb = kwargs["verb"]

    def form(self, data: Any) -> ConfirmationForm:
        if self.verb not in self.services:
            raise NotFound(f"There is no such action. The actions are {', '.join(CONTROLS)}.")
        return super().form(data)

    def content(self) -> dict[str, Any]:
        rollout = self.rollout
        wave = rollout.waves.filter(stage=WaveStage.APPROVAL).first()
        later = rollout.waves.filter(stage=WaveStage.PENDING)
        erases = ACTIONS[rollout.kind].always_erases and rollout.params.get("erase") is not False
        return super().content() | {"wave": wave, "next_wave": later.first(), "erases": erases}

    @transaction.atomic
    def submit(self, form: ConfirmationForm) -> Rollout:
        if shown := self.request.POST.get("wave"):
            wave = current_wave(locked_rollout(self.rollout.pk))
            if wave and str(wave.number) != shown:
                raise Conflict(f"The rollout has moved on to wave {wave.number}, so nothing was approved. Look again.")
        return self.services[self.verb](self.actor, self.rollout.pk)


class RetryFailed(_RolloutDialog):
    template = "console/rollouts/retry.html"
    verb = "retry"

    @cached_property
    def failed(self) -> list[tuple[Host, bool]]:
        """Return each host that would be retried, and whether that erases it."""
        rows = rollout_requests.hosts_to_retry(self.rollout).order_by("id")
        rows = rows.select_related("host__site", "host__ironic", "host__cluster").defer("host__hardware")
        return [(row.host, ACTIONS[self.rollout.kind].erases(row.plan)) for row in rows if row.host]

    @property
    def destroyed(self) -> list[Host]:
        return [host for host, erased in self.failed if erased]

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=str(len(self.destroyed)) if self.destroyed else None)

    def content(self) -> dict[str, Any]:
        running = sum(host.state == "provisioned" for host in self.destroyed)
        shown = {"hosts": [host for host, _ in self.failed], "count": len(self.failed), "running": running}
        return super().content() | shown | {"destroyed": self.destroyed, "destroys": bool(self.destroyed)}

    def submit(self, form: ConfirmationForm) -> Rollout:
        return rollout_requests.retry_failed(self.actor, self.rollout.pk)


class SkipHost(_RolloutDialog):
    template = "console/rollouts/skip.html"
    verb = "skip"

    @cached_property
    def row(self) -> RolloutHost:
        if row := self.rollout.hosts.filter(subject_id=str(self.kwargs["host"])).first():
            return row
        raise NotFound("This host is not in the rollout.")

    def content(self) -> dict[str, Any]:
        shown, row = super().content(), self.row
        return shown | {"row": row, "obstacle": shown["obstacle"] or why_not_skip(self.rollout, row)}

    def submit(self, form: ConfirmationForm) -> Rollout:
        return rollout_requests.skip_host(self.actor, self.rollout.pk, {"host": self.row.subject_id})
