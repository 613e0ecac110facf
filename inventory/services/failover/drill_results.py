"""What the drills of an Ironic found."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet

from inventory.models import DrillCheck, DrillOutcome, Host, Ironic, Operation, OperationState, Role
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import kinds_where


@dataclass(frozen=True)
class DrillResult:
    """A drill that succeeded or failed, with its hosts counted by their outcome."""

    operation: Operation
    finished_at: datetime
    seconds: float
    passed: int
    failed: int
    # These hosts were being moved, or the drill failed before it came to them.
    not_checked: int

    @property
    def succeeded(self) -> bool:
        return self.operation.state == OperationState.SUCCEEDED

    @property
    def counts(self) -> dict[str, int]:
        return {"passed": self.passed, "failed": self.failed, "not_checked": self.not_checked}


class HostOutcome(NamedTuple):
    """When a host was last drilled, and why it could not move. The problem is empty if it could."""

    drilled_at: datetime
    problem: str
    # If this is False, the problem is that of the fence at its BMC, and nothing else stops the host.
    fenceable: bool | None
    fence_warnings: list[str]


class Cause(NamedTuple):
    """One reason why hosts could not move, with the checks of those hosts."""

    text: str
    checks: list[DrillCheck]


def last_drill(ironic: Ironic, target: Ironic | None = None) -> DrillResult | None:
    """Return the latest drill to this target, or to any if none is given. A cancelled drill is no result."""
    drills = ironic.operations.filter(target=target) if target else ironic.operations.all()
    return _latest_results(drills).get(ironic.pk)


def last_standby_drills() -> dict[int, DrillResult]:
    """Return each Ironic's latest drill to its standby, or to any target if it has none, by the Ironic's id."""
    return _latest_results(Operation.objects.filter(Q(target=F("ironic__standby")) | Q(ironic__standby=None)))


def _latest_results(operations: QuerySet[Operation]) -> dict[int, DrillResult]:
    ended = operations.filter(
        kind__in=kinds_where(lambda action: action.rehearses),
        state__in=(OperationState.SUCCEEDED, OperationState.FAILED),
    )
    latest = ended.order_by("ironic_id", "-finished_at").distinct("ironic_id")
    counted = Operation.objects.filter(pk__in=latest.values("pk")).annotate(
        passed=Count("drill_checks", filter=Q(drill_checks__outcome=DrillOutcome.PASSED)),
        failed=Count("drill_checks", filter=Q(drill_checks__outcome=DrillOutcome.FAILED)),
        total=Count("drill_checks"),
    )
    return {
        drill.ironic_id: DrillResult(
            drill,
            drill.finished_at,
            (drill.finished_at - (drill.started_at or drill.finished_at)).total_seconds(),
            drill.passed,
            drill.failed,
            drill.total - drill.passed - drill.failed,
        )
        for drill in counted
        if drill.ironic_id and drill.finished_at
    }


def count_outcomes(drill: Operation) -> dict[str, int]:
    """Count a drill's hosts by outcome. Those that have none yet are under the empty string."""
    return dict(drill.drill_checks.values_list("outcome").annotate(Count("pk")))


def drill_outcomes(ironic: Ironic, target: Ironic) -> dict[UUID, HostOutcome]:
    """Return each host's latest outcome by its id. A host that no drill to this target has checked is absent."""
    checks = DrillCheck.objects.filter(
        operation__ironic=ironic, operation__target=target, outcome__in=(DrillOutcome.PASSED, DrillOutcome.FAILED)
    )
    latest = checks.order_by("host_id", "-checked_at").distinct("host_id")
    rows = latest.values_list("host_id", "checked_at", "problem", "fenceable", "fence_warnings")
    return {pk: HostOutcome(time, problem, can, warnings) for pk, time, problem, can, warnings in rows if time}


def failures_by_cause(drill: Operation, actor: Actor = SYSTEM) -> list[Cause]:
    """Group the hosts that could not move and that the actor may see, with the commonest cause first."""
    failed = drill.drill_checks.filter(outcome=DrillOutcome.FAILED).order_by("host_name")
    if not actor.may(Role.VIEWER):
        failed = failed.filter(host_id__in=actor.visible(Host.objects.all()).values("pk"))
    groups: dict[str, list[DrillCheck]] = {}
    for check in failed:
        groups.setdefault(check.cause, []).append(check)
    return sorted((Cause(*group) for group in groups.items()), key=lambda cause: -len(cause.checks))
