"""These pages list the rollouts and show one."""

from functools import cached_property
from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from django.utils import timezone

from console.filters import OPERATION_ORDER, RolloutFilters, RolloutHostFilters
from console.pages.common.base import Page
from console.pages.common.failure_groups import Cause, Failure, by_cause
from console.pages.common.listing import ListPage, Menu
from console.pages.operations.operation_pages import KIND_NAMES, workflow_url
from console.pages.rollouts.controls import CONTROLS, obstacles, why_not_skip
from console.pages.rollouts.rollout_form import APPROVALS
from console.queries.wave_drawing import drawing_of, stages_of
from inventory.models import (
    UNAVAILABLE_STAGES,
    Approval,
    Batch,
    OperationState,
    Role,
    Rollout,
    RolloutHost,
    RolloutHostState,
    WaitsFor,
)
from inventory.policy.actions import ACTIONS
from inventory.policy.rollouts import estimate, window
from inventory.serializers.rollout_options import http_check_shown
from inventory.serializers.rollouts import rollout_kinds
from inventory.services.rollouts import rollout_requests
from inventory.services.rollouts.rollout_rows import current_wave

# The causes are grouped again at each refresh, so only this many hosts are read.
MOST_FAILURES = 500
MOST_BATCHES = 5
MOST_UNDER_WAY = 8


class RolloutList(ListPage):
    template = "console/rollouts/list.html"
    section = "rollouts"
    filter_set = RolloutFilters
    order = OPERATION_ORDER
    states = OperationState.values

    def visible(self) -> QuerySet[Rollout]:
        return rollout_requests.visible_rollouts(self.actor)

    def menus(self) -> list[Menu]:
        return [self.menu("kind", "Kind", {kind: KIND_NAMES[kind] for kind in rollout_kinds()})]

    def content(self) -> dict[str, Any]:
        return super().content() | {"cannot_start": self.actor.lacks_anywhere(Role.OPERATOR)}


class HostSearch(RolloutHostFilters):
    q = filters.CharFilter("subject_name", "icontains", max_length=500)


class RolloutDetail(ListPage):
    """This page draws a rollout, above the list of its hosts."""

    template = "console/rollouts/detail.html"
    section = "rollouts"
    filter_set = HostSearch
    order = ("id",)
    states = RolloutHostState.values

    @cached_property
    def rollout(self) -> Rollout:
        return rollout_requests.get_rollout(self.actor, self.kwargs["id"])

    def visible(self) -> QuerySet[RolloutHost]:
        return self.rollout.hosts.select_related("wave", "operation").prefetch_related("operation__steps")

    def content(self) -> dict[str, Any]:
        rollout, why_not, listed = self.rollout, obstacles(self.actor, self.rollout), super().content()
        rows = [] if why_not["skip"] else [row.object for row in listed["listing"].rows if row.object]
        return {
            **listed,
            **self._waves(),
            **self._estimate(),
            **self._causes(),
            "rollout": rollout,
            "action": ACTIONS[rollout.kind],
            "offers": [_offer(verb, why_not[verb]) for verb in (_next_verb(rollout), "retry", "cancel")],
            "skippable": {row.pk for row in rows if not why_not_skip(rollout, row)},
            "params": {name: value for name, value in rollout.params.items() if value not in (None, "")},
            "approval": APPROVALS[Approval(rollout.approve)],
            "window": window.describe(rollout.window),
            "http_check": http_check_shown(rollout.http_check),
            "workflow_url": workflow_url(rollout.workflow_id) if rollout.started_at else None,
        }

    def _waves(self) -> dict[str, Any]:
        """Return the drawing, and the wave whose gate is shown: the chosen one, or else the one it has come to."""
        rollout = self.rollout
        current = current_wave(rollout) if rollout.is_open else None
        wave = rollout.waves.filter(number=_number(self, "wave")).first() or current
        wave = wave or rollout.waves.exclude(started_at=None).last() or rollout.waves.first()
        drawing = drawing_of(rollout, wave.number if wave else 1, _number(self, "first_wave"))
        batches = Batch.objects.filter(wave=wave).order_by("-created_at").values_list("pk", flat=True)
        under_way = self.visible().filter(wave=wave, stage__in=UNAVAILABLE_STAGES).order_by("id")[:MOST_UNDER_WAY]
        shown = {"current": current, "wave": wave, "drawing": drawing, "under_way": under_way}
        return shown | ({"stages": stages_of(rollout, wave), "batches": batches[:MOST_BATCHES]} if wave else {})

    def _estimate(self) -> dict[str, Any]:
        rollout, now = self.rollout, timezone.now()
        if not rollout.is_open:
            return {}
        if rollout.state != OperationState.WAITING:
            return {"estimated_end": estimate.estimated_end(rollout, rollout.shown_waves, now)}
        left = estimate.time_left(rollout, rollout.shown_waves, now)
        return {} if left is None else {"seconds_left": max(int(left.total_seconds()), 1)}

    def _causes(self) -> dict[str, list[Cause] | int]:
        rows = self.rollout.hosts.filter(state__in=(RolloutHostState.FAILED, RolloutHostState.SKIPPED))
        fields = ("subject_name", "error_code", "error_detail", "host_id", "operation_id")
        found = list(rows.order_by("state", "id").values_list("state", *fields)[: MOST_FAILURES + 1])
        read = found[:MOST_FAILURES]
        return {
            "failures": by_cause(Failure(*row[1:]) for row in read if row[0] == RolloutHostState.FAILED),
            "left_out": by_cause(Failure(*row[1:]) for row in read if row[0] == RolloutHostState.SKIPPED),
            "causes_cut_at": MOST_FAILURES if len(found) > MOST_FAILURES else 0,
        }


def _number(page: Page, name: str) -> int:
    """Return the wave's number that the address gives by that name, or 0."""
    text = page.request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 9 else 0


def _next_verb(rollout: Rollout) -> str:
    if rollout.state != OperationState.WAITING:
        return "pause"
    return "confirm" if rollout.waits_for == WaitsFor.APPROVAL else "resume"


def _offer(verb: str, obstacle: str | None) -> dict[str, Any]:
    style = "primary" if verb in ("confirm", "resume") else ""
    return CONTROLS[verb]._asdict() | {"verb": verb, "obstacle": obstacle, "style": style}
