"""Which hosts a drain, a failover or a recovery would touch, by our records."""

from dataclasses import dataclass, field

from inventory.access import Actor
from inventory.models import DriftKind, Host, Ironic
from inventory.routing import unavailable
from inventory.services.readiness import Blocked, get_readiness


@dataclass
class Plan:
    targets: list[Ironic] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    movable: list[Host] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    watched: list[Host] = field(default_factory=list)
    discovered: list[Host] = field(default_factory=list)
    # Hosts of sites that the actor may not see. They are moved all the same.
    unseen: int = 0

    @property
    def blocked_by_cause(self) -> list[tuple[str, list[Host]]]:
        groups: dict[str, list[Host]] = {}
        for host, problems in self.blocked:
            groups.setdefault(" ".join(problems), []).append(host)
        return list(groups.items())


def plan_move(actor: Actor, ironic: Ironic, targets: list[Ironic]) -> Plan:
    """With several targets routing chooses, so a host is blocked only if none of them could take it."""
    hosts = list(actor.visible(ironic.hosts.only("name", "state", "managed", "ironic")).order_by("name"))
    managed = [host for host in hosts if host.managed]
    plan = Plan(targets, watched=[host for host in hosts if host.watched])
    plan.discovered = [host for host in hosts if not host.managed and not host.watched]
    plan.unseen = ironic.hosts.filter(managed=True).count() - len(managed)
    plan.warnings = [f"{target} {obstacle}." for target in targets if (obstacle := unavailable(target))]
    verdicts = [_obstacles(actor, ironic, target, managed) for target in targets]
    for host in managed:
        if all(host in verdict for verdict in verdicts):
            problems = dict.fromkeys(problem for verdict in verdicts for problem in verdict[host])
            plan.blocked.append(Blocked(host, list(problems) or ["No target is chosen."]))
        else:
            plan.movable.append(host)
    return plan


def _obstacles(actor: Actor, ironic: Ironic, target: Ironic, hosts: list[Host]) -> dict[Host, list[str]]:
    if not target.drivers:
        return {host: [f"No driver of {target} is known."] for host in hosts}
    return dict(get_readiness(actor, ironic.name, target.name).blocked)


def plan_recovery(actor: Actor, ironic: Ironic) -> Plan:
    hosts = actor.visible(ironic.hosts.filter(managed=True).defer("hardware")).order_by("name")
    if not ironic.lost_database:
        hosts = hosts.filter(drift__ironic=ironic, drift__kind=DriftKind.MISSING)
    lacking = ["Ironyard lacks its BMC password, which Ironic never gives back. Set it."]
    no_bmc = ["It has no BMC credentials. Set them."]
    return Plan(
        movable=[host for host in hosts if host.recoverable],
        blocked=[Blocked(host, no_bmc if host.agent_only else lacking) for host in hosts if not host.recoverable],
    )
