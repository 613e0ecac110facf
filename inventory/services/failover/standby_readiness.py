"""Checks, before any outage, that the standby could take an Ironic's hosts and that each has a live conductor."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Count, F

from inventory import events
from inventory.models import DriftKind, Fencing, Host, HostState, Ironic, Role
from inventory.nodes.next_boot import boot_warnings
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.moves.idrac import job_queue_warnings
from inventory.policy.moves.portability import may_be_running, obstacles
from inventory.policy.routing import unavailable
from inventory.services.failover.drill_results import DrillResult, last_drill
from inventory.services.failover.move_warnings import MoveRisk, evidence_about
from inventory.services.failover.warm_readiness import WarmReadiness, warm_readiness
from inventory.services.ironics.ironic_records import get_ironic


class Blocked(NamedTuple):
    host: Host
    problems: list[str]


@dataclass
class Readiness:
    target: Ironic | None
    problems: list[str] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    movable: int = 0
    watched: int = 0
    # The blocked hosts that a real move would still try.
    at_risk: dict[Host, list[MoveRisk]] = field(default_factory=dict)
    # The hosts with no known problem that have not passed a drill, and their number, which includes hidden ones.
    unchecked: list[Host] = field(default_factory=list)
    not_checked: int = 0
    last_drill: DrillResult | None = None
    # What may go wrong after a move that nothing stops, with the number of hosts.
    warnings: Counter[str] = field(default_factory=Counter)
    # A host with no current copy can still move, so this has no say in `ready`.
    warm_copies: WarmReadiness | None = None

    @property
    def ready(self) -> bool:
        return not self.problems

    @property
    def counted_warnings(self) -> list[dict[str, Any]]:
        return [{"text": text, "hosts": hosts} for text, hosts in self.warnings.most_common()]


def get_readiness(actor: Actor, name: str, target_name: str | None = None, *, fenced: bool = True) -> Readiness:
    ironic = get_ironic(actor, name)
    report = readiness(ironic, get_ironic(actor, target_name) if target_name else ironic.standby, fenced=fenced)
    report.blocked = [each for each in report.blocked if actor.may(Role.VIEWER, each.host.site_id)]
    report.unchecked = [host for host in report.unchecked if actor.may(Role.VIEWER, host.site_id)]
    report.warm_copies = report.warm_copies and report.warm_copies.seen_by(actor)
    return report


def readiness(ironic: Ironic, target: Ironic | None, *, fenced: bool = True) -> Readiness:
    """Say how a failover would go, by the records, the earlier moves and the drills. A drain is not `fenced`."""
    report = Readiness(target, watched=ironic.hosts.filter(managed=False).exclude(state=HostState.DISCOVERED).count())
    if target is None or target == ironic:
        report.problems.append(f"{ironic} has no standby. Set one.")
        return report
    target = Ironic.objects.prefetch_related("conductors").get(pk=target.pk)
    if obstacle := unavailable(target):
        report.problems.append(f"{target} {obstacle}.")
    report.last_drill, report.warm_copies = last_drill(ironic, target), warm_readiness(ironic, target)
    if not target.drivers:
        return report

    names = set(target.hosts.values_list("name", flat=True))
    clashes = dict(target.drift.filter(kind=DriftKind.NAME_CLASH).values_list("host", "detail"))
    managed = ironic.hosts.filter(managed=True).defer("hardware").prefetch_related("drift")
    hosts = list(managed.annotate(needs=F("archive__needs")).order_by("name"))
    evidence = evidence_about(hosts, ironic, target, fenced_at_bmc=fenced and ironic.fencing == Fencing.BMC)
    causes = Counter[str]()
    for host in hosts:
        problems = obstacles(host, host.needs or {}, target)
        if host.name in names:
            problems.append(f"{target} has another node of the same name.")
        if host.pk in clashes:
            problems.append(clashes[host.pk])
        if not problems:
            report.warnings.update(job_queue_warnings(host, host.needs or {}, target))
            report.warnings.update(evidence.fence_warnings.get(host.pk, []))
        if not problems and may_be_running(host):
            report.warnings.update(boot_warnings(host, host.needs or {}, ironic, target))
        risks = evidence.risks.get(host.pk, [])
        causes.update([*problems, *(risk.summary for risk in risks)])
        if risks and not problems:
            report.at_risk[host] = risks
        if problems or risks:
            report.blocked.append(Blocked(host, [*problems, *map(str, risks)]))
        else:
            report.movable += 1
            report.unchecked += [] if host.pk in evidence.checked else [host]
    report.not_checked = len(report.unchecked)
    report.problems += [
        f"{count} {'host' if count == 1 else 'hosts'}: {cause}" for cause, count in causes.most_common(10)
    ]
    return report


def _groups_without_conductor(ironic: Ironic) -> list[dict[str, Any]]:
    conductors = list(ironic.conductors.all())
    live = sorted({conductor.conductor_group for conductor in conductors if conductor.alive})
    groups = ironic.hosts.filter(managed=True).exclude(conductor_group__in=live).values("conductor_group")
    found = groups.annotate(hosts=Count("pk")).order_by("conductor_group") if conductors else []
    return [{**group, "live_groups": live} for group in found]


def refresh_assessment(seen: Ironic, **known: Any) -> None:
    if not (ironic := Ironic.objects.filter(pk=seen.pk).first()):
        return
    report = readiness(ironic, ironic.standby)
    standby = {"ready": report.ready, "problems": report.problems, "not_checked": report.not_checked}
    if copies := report.warm_copies:
        standby["warm_copies"] = {"hosts": copies.hosts, "current": copies.current}
    assessment = {"standby": standby, "groups": _groups_without_conductor(ironic), **known}
    if assessment != ironic.assessment:
        with transaction.atomic():
            if Ironic.objects.filter(pk=ironic.pk).update(assessment=assessment):
                events.record(SYSTEM, "updated", Ironic.objects.get(pk=ironic.pk))
