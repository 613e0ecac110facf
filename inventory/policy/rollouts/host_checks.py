"""Checks whether the hosts that a rollout has operated on are back: powered, healthy, and with a Ready Node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inventory.models import Cluster, Host, HostState, RolloutHost
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.clusters.node_readiness import why_not_ready
from inventory.policy.clusters.quorum import BOOTING, STALE_IRONIC, booting_hosts, why_not_up

POWER, HEALTH, NODES = "power", "health", "nodes"
STALE_NODES = "may be down, since its cluster's Nodes cannot be read"


class Fault(NamedTuple):
    check: str
    host: Host
    # Words that follow the host's name.
    why: str
    # False if the host may be fine, and there is only no current reading to show it.
    known: bool = True

    def __str__(self) -> str:
        return f"{self.host} {self.why}."


def must_serve(member: RolloutHost) -> bool:
    """Return whether the host is meant to run its own system after its operation."""
    action, params = ACTIONS[member.rollout.kind], member.rollout.params
    if member.host is None or action.leaves_down(params, member.plan):
        return False
    starts_it = action.deploys or (action.power_only and action.restarts_host(params, member.plan))
    return member.was_up or (starts_it and (member.host.running or member.host.state == HostState.FAILED))


def has_node(member: RolloutHost) -> bool:
    """Return whether the host must have a Ready Node."""
    return bool(must_serve(member) and member.host and member.host.cluster and member.host.cluster.kubernetes)


def why_unknown(host: Host) -> str:
    """Say why the record of the host is only last known, or return ""."""
    if host.operation and host.operation.kind in RECOVERY_MOVES:
        return "is being moved by a failover or a recovery"
    return STALE_IRONIC if host.stale else ""


def faults_of(members: Sequence[RolloutHost]) -> list[Fault]:
    """List what keeps each host from being back. A host that was forgotten has nothing to check."""
    faults, machines = list[Fault](), defaultdict[Cluster, list[tuple[Host, bool]]](list)
    for member in members:
        if (host := member.host) is None:
            continue
        serves = must_serve(member)
        if unknown := why_unknown(host):
            faults += [Fault(check, host, unknown, known=False) for check in ((POWER, HEALTH) if serves else (HEALTH,))]
        else:
            if serves and (why := why_not_up(host)):
                faults.append(Fault(POWER, host, why))
            if problems := _new_problems(member, host):
                faults.append(Fault(HEALTH, host, f"is not healthy: {problems}"))
        if serves and host.cluster:
            machines[host.cluster].append((host, _restarts(member)))
    for cluster, hosts in machines.items():
        faults += _faults_in(cluster, hosts)
    return faults


def _restarts(member: RolloutHost) -> bool:
    action = ACTIONS[member.rollout.kind]
    return action.deploys or action.restarts_host(member.rollout.params, member.plan)


def _new_problems(member: RolloutHost, host: Host) -> str:
    """Describe the host's health problems, except for warnings that it had before its operation."""
    problems = host.health_problems
    if problems and member.operation:
        before = host.health_records.filter(time__lt=member.operation.created_at).order_by("time").last()
        old = before.problems if before else []
        problems = [each for each in problems if each["severity"] != "warning" or each not in old]
    return " ".join(each["detail"] for each in problems).rstrip(".")


def _faults_in(cluster: Cluster, hosts: list[tuple[Host, bool]]) -> Iterator[Fault]:
    """Check the cluster's hosts, each given with whether its operation restarted it."""
    seen, restarted = cluster.kubernetes, [host for host, restarts in hosts if restarts]
    if seen is None:
        booting = booting_hosts(restarted, cluster.boot_seconds)
        yield from (Fault(POWER, host, BOOTING, known=False) for host in restarted if host.pk in booting)
    elif seen.stale:
        yield from (Fault(NODES, host, STALE_NODES, known=False) for host, _ in hosts)
    else:
        yield from (Fault(NODES, host, why.rstrip(".")) for host, why in why_not_ready(seen, restarted).items())
        for host, restarts in hosts:
            if not restarts and not (link := seen.link_of(host)).get("ready"):
                yield Fault(NODES, host, "has a Node that is not Ready" if link.get("name") else "has no Node")
