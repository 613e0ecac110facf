"""Before any outage: could the standby take an Ironic's hosts today, and has each host a live conductor?"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Count, F

from inventory import events
from inventory.access import SYSTEM, Actor
from inventory.models import DriftKind, Host, HostState, Ironic, Role
from inventory.portability import obstacles
from inventory.routing import unavailable
from inventory.services.ironics import get_ironic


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

    @property
    def ready(self) -> bool:
        return not self.problems


def get_readiness(actor: Actor, name: str, target_name: str | None = None) -> Readiness:
    ironic = get_ironic(actor, name)
    report = readiness(ironic, get_ironic(actor, target_name) if target_name else ironic.standby)
    report.blocked = [each for each in report.blocked if actor.may(Role.VIEWER, each.host.site_id)]
    return report


def readiness(ironic: Ironic, target: Ironic | None) -> Readiness:
    """By our records alone, as a failover would go."""
    report = Readiness(target, watched=ironic.hosts.filter(managed=False).exclude(state=HostState.DISCOVERED).count())
    if target is None or target == ironic:
        report.problems.append(f"{ironic} has no standby. Set one.")
        return report
    target = Ironic.objects.prefetch_related("conductors").get(pk=target.pk)
    if obstacle := unavailable(target):
        report.problems.append(f"{target} {obstacle}.")
    if not target.drivers:
        return report

    names = set(target.hosts.values_list("name", flat=True))
    clashes = dict(target.drift.filter(kind=DriftKind.NAME_CLASH).values_list("host", "detail"))
    managed = ironic.hosts.filter(managed=True).defer("hardware").prefetch_related("drift")
    for host in managed.annotate(needs=F("archive__needs")).order_by("name"):
        problems = obstacles(host, host.needs or {}, target)
        if host.name in names:
            problems.append(f"{target} has another node of the same name.")
        if host.pk in clashes:
            problems.append(clashes[host.pk])
        if problems:
            report.blocked.append(Blocked(host, problems))
        else:
            report.movable += 1
    causes = Counter(problem for blocked in report.blocked for problem in blocked.problems)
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


def refresh_outlook(seen: Ironic, **known: Any) -> None:
    if not (ironic := Ironic.objects.filter(pk=seen.pk).first()):
        return
    report = readiness(ironic, ironic.standby)
    standby = {"ready": report.ready, "problems": report.problems}
    outlook = {"standby": standby, "groups": _groups_without_conductor(ironic), **known}
    if outlook != ironic.outlook:
        with transaction.atomic():
            if Ironic.objects.filter(pk=ironic.pk).update(outlook=outlook):
                events.record(SYSTEM, "updated", Ironic.objects.get(pk=ironic.pk))
