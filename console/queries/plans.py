"""A plan says which hosts a drain, a failover or a recovery would touch, according to our records."""

from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import F, prefetch_related_objects

from inventory.models import DriftKind, Host, Ironic
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.moved_nodes import second_node_refusal
from inventory.policy.moves.portability import obstacles
from inventory.policy.routing import unavailable
from inventory.services.failover.drill_results import DrillResult
from inventory.services.failover.move_warnings import evidence_about
from inventory.services.failover.standby_readiness import Blocked, Readiness, get_readiness
from inventory.services.failover.warm_readiness import WarmReadiness


@dataclass
class MovePlan:
    targets: list[Ironic] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What may go wrong for hosts once they have moved.
    cautions: list[str] = field(default_factory=list)
    movable: list[Host] = field(default_factory=list)
    # The movable hosts that have passed a drill to the target, and the rest of them.
    checked: list[Host] = field(default_factory=list)
    unchecked: list[Host] = field(default_factory=list)
    # Each target with the latest drill to it, if there was one.
    drills: list[tuple[Ironic, DrillResult | None]] = field(default_factory=list)
    # These are tried, and are likely to fail.
    at_risk: list[Blocked] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    watched: list[Host] = field(default_factory=list)
    discovered: list[Host] = field(default_factory=list)
    # Hosts of sites that the actor may not see. They are moved all the same.
    unseen: int = 0
    # The copies on the target, if that is the warm standby.
    warm: WarmReadiness | None = None

    @property
    def blocked_by_cause(self) -> list[tuple[str, list[Host]]]:
        return _by_cause(self.blocked)

    @property
    def at_risk_by_cause(self) -> list[tuple[str, list[Host]]]:
        return _by_cause(self.at_risk)

    @property
    def to_try(self) -> int:
        return len(self.movable) + len(self.at_risk) + self.unseen


def _by_cause(hosts: list[Blocked]) -> list[tuple[str, list[Host]]]:
    groups: dict[str, list[Host]] = {}
    for host, problems in hosts:
        groups.setdefault(" ".join(problems), []).append(host)
    return list(groups.items())


def plan_move(actor: Actor, ironic: Ironic, targets: list[Ironic], kind: str) -> MovePlan:
    """Plan a drain or a failover. With several targets, a host is blocked only if none of them could take it."""
    hosts = list(actor.visible(ironic.hosts.only("name", "state", "managed", "ironic")).order_by("name"))
    managed = [host for host in hosts if host.managed]
    plan = MovePlan(targets, watched=[host for host in hosts if host.watched])
    plan.discovered = [host for host in hosts if not host.managed and not host.watched]
    plan.unseen = ironic.hosts.filter(managed=True).count() - len(managed)
    plan.warnings = [f"{target} {obstacle}." for target in targets if (obstacle := unavailable(target))]
    reports = [get_readiness(actor, ironic.name, target.name, fenced=ACTIONS[kind].fails_over) for target in targets]
    counts = {warning: count for report in reports for warning, count in report.warnings.items()}
    plan.cautions = [f"{count} {'host' if count == 1 else 'hosts'}: {warning}" for warning, count in counts.items()]
    plan.drills = [(target, report.last_drill) for target, report in zip(targets, reports, strict=True)]
    plan.warm = reports[0].warm_copies if len(reports) == 1 else None
    verdicts = [_obstacles(report, managed) for report in reports]
    unchecked = [set(report.unchecked) for report in reports]
    at_source = _source_obstacles(ironic) if ACTIONS[kind].needs_source else {}
    for host in managed:
        if host.pk in at_source:
            plan.blocked.append(Blocked(host, [at_source[host.pk]]))
        elif not all(host in verdict for verdict in verdicts):
            plan.movable.append(host)
            drilled = any(
                host not in each and host not in verdict for each, verdict in zip(unchecked, verdicts, strict=True)
            )
            (plan.checked if drilled else plan.unchecked).append(host)
        elif risks := next((report.at_risk[host] for report in reports if host in report.at_risk), None):
            plan.at_risk.append(Blocked(host, [risk.summary for risk in risks]))
        else:
            problems = dict.fromkeys(problem for verdict in verdicts for problem in verdict[host])
            plan.blocked.append(Blocked(host, list(problems) or ["No target is chosen."]))
    return plan


def _obstacles(report: Readiness, hosts: list[Host]) -> dict[Host, list[str]]:
    if report.target and not report.target.drivers:
        return {host: [f"No driver of {report.target} is known."] for host in hosts}
    return dict(report.blocked)


def _source_obstacles(ironic: Ironic) -> dict[UUID, str]:
    """Return why each host cannot be drained. A drain reads each node, so the node must be there and as recorded."""
    causes: dict[str, str] = {
        DriftKind.MISSING: f"Its node is gone from {ironic}. Recover {ironic} first.",
        DriftKind.CHANGED: "Its node was changed outside Ironyard. Put the node back, or adopt it as it is.",
    }
    return {host: causes[kind] for host, kind in ironic.drift.filter(kind__in=causes).values_list("host", "kind")}


def plan_recovery(actor: Actor, ironic: Ironic) -> MovePlan:
    managed = actor.visible(ironic.hosts.filter(managed=True).defer("hardware")).order_by("name")
    if not (ironic.lost_database or ironic.empty_at_new_url):
        managed = managed.filter(drift__ironic=ironic, drift__kind=DriftKind.MISSING)
    hosts = list(managed.prefetch_related("drift").annotate(needs=F("archive__needs")))
    prefetch_related_objects([ironic], "conductors")
    plan, risks = MovePlan(), evidence_about(hosts, ironic, ironic).risks
    for host in hosts:
        if refused := second_node_refusal("restore_node", host):
            plan.blocked.append(Blocked(host, [refused.detail]))
        elif problems := obstacles(host, host.needs or {}, ironic):
            plan.blocked.append(Blocked(host, problems))
        elif host.pk in risks:
            plan.at_risk.append(Blocked(host, [risk.summary for risk in risks[host.pk]]))
        else:
            plan.movable.append(host)
    return plan
