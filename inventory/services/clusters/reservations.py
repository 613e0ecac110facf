"""Reserves free hosts for a cluster, and gives them back. The caller holds `Lock.PLACEMENT`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from inventory.base.errors import Conflict
from inventory.models import Cluster, Host, HostState, Machine, Spread
from inventory.policy.access import Actor
from inventory.policy.clusters import topology
from inventory.policy.clusters.placement import (
    ROLE_WORDS,
    ROLES,
    Candidate,
    Domain,
    Member,
    Needs,
    Placement,
    Request,
    Shortage,
    choose_releases,
    place,
)
from inventory.policy.clusters.resilience import Standing
from inventory.services.clusters import free_hosts
from inventory.services.hosts.deployments import store_deployment, stored_deployment
from inventory.services.hosts.host_records import all_hosts, lock_hosts, save_host

NAMED_FOR_A_REASON = 20


@dataclass
class ReservationPlan:
    """What it would take for a cluster to have the machines that it wants."""

    placement: Placement
    possible: bool
    releases: list[Member] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)

    @property
    def shortages(self) -> list[Shortage]:
        return self.placement.shortages

    @property
    def machines(self) -> list[dict[str, Any]]:
        return [_choice(pick.host, pick.role, pick.reason) for pick in self.placement.picks]

    @property
    def release(self) -> list[dict[str, Any]]:
        return [_choice(each, each.role, _why_released(each)) for each in self.releases]

    @property
    def skipped(self) -> list[dict[str, Any]]:
        names = defaultdict(list)
        for host, reason in self.placement.skipped:
            names[reason].append(host.name)
        rows = [{"reason": why, "count": len(all), "hosts": all[:NAMED_FOR_A_REASON]} for why, all in names.items()]
        return sorted(rows, key=lambda row: -row["count"])

    def refusal(self) -> Conflict:
        reasons = "; ".join(free_hosts.passed_over(row["count"], row["reason"]) for row in self.skipped[:5])
        causes = " ".join(shortage.detail for shortage in self.shortages)
        return Conflict(
            f"{causes}{f' Passed over: {reasons}.' if reasons else ''} Nothing was changed. "
            "Free more hosts, or ask for other counts, other domains or the best_effort spread.",
            code="placement_refused",
        )


def _choice(host: Candidate | Member, role: str, reason: str) -> dict[str, Any]:
    place = {"site": host.domain.site, "failure_domain": host.domain.name or None}
    return {"host": host.id, "name": host.name, "role": role, "reason": reason} | place


def _why_released(member: Member) -> str:
    which = "it is not in good order" if member.expendable[0] else "it was added last"
    return f"No domain has more of {ROLE_WORDS[member.role]} to give up than {member.domain}, and {which}."


def _candidates(cluster: Cluster) -> list[Candidate]:
    """Return the hosts that placement considers. Provisioned and retired ones are left out, and need no explanation."""
    idle = (
        all_hosts()
        .filter(site__in=cluster.site_ids, managed=True)
        .exclude(state__in=(HostState.PROVISIONED, HostState.RETIRED))
    )
    return free_hosts.candidates_among(idle.exclude(cluster=cluster) if cluster.pk else idle)


def _request(cluster: Cluster, add: Mapping[str, int], members: Sequence[Member]) -> Request:
    domains, barred = topology.domains_of(cluster)
    needs = dict(zip(ROLES, (Needs(**cluster.control_plane_needs), Needs(**cluster.worker_needs)), strict=True))
    return Request(add, domains, cluster.spread == Spread.STRICT, barred, needs, members)


def plan_for(cluster: Cluster) -> ReservationPlan:
    """Plan the hosts to take and release for the cluster's counts.

    It writes nothing, and the cluster may be unsaved.
    """
    hosts = topology.hosts_of(cluster)
    members = [topology.member_of(host) for host in hosts]
    surplus = {role: sum(each.role == role for each in members) - cluster.wanted[role] for role in ROLES}
    request = _request(cluster, {role: max(-surplus[role], 0) for role in ROLES}, members)
    placement = place(request, _candidates(cluster)) if any(request.add.values()) else Placement()
    plan = ReservationPlan(placement, possible=bool(placement.picks) or not placement.shortages)
    for role in (role for role in ROLES if surplus[role] > 0):
        releases = choose_releases(members, role, surplus[role], strict=request.strict)
        plan.releases += releases
        if missing := surplus[role] - len(releases):
            kept = ", ".join(each.name for each in members if each.role == role and each.protected)
            detail = f"Protected hosts keep {missing} of {ROLE_WORDS[role]} from going. Unprotect some of {kept}."
            plan.possible = False
            placement.shortages.append(Shortage(role, (), missing, detail))
    going = {each.id for each in plan.releases}
    after = [topology.standing_of(host, host.role) for host in hosts if str(host.pk) not in going]
    after += [Standing(pick.role, pick.host.domain) for pick in placement.picks]
    plan.risks = topology.risks_of(cluster, after) if plan.possible else []
    return plan


def plan_replacement(cluster: Cluster, old: Host) -> ReservationPlan:
    domain = topology.domain_of(old)
    usual = _request(cluster, {old.role: 1}, ())
    placement = place(Request(usual.add, [domain], needs=usual.needs), _candidates(cluster))
    placement.skipped = [(host, why) for host, why in placement.skipped if host.domain == domain]
    return ReservationPlan(placement, bool(placement.picks), [topology.member_of(old)])


def reserve(actor: Actor, cluster: Cluster, replacing: Host | None = None) -> ReservationPlan:
    """Take the hosts of the plan, or raise its refusal. An operation may get to one first, so each is checked again."""
    for _ in range(free_hosts.RACE_ATTEMPTS):
        plan = plan_replacement(cluster, replacing) if replacing else plan_for(cluster)
        if not plan.possible:
            raise plan.refusal()
        picks = plan.placement.picks
        if (locked := free_hosts.lock_if_unchanged(picks, all_hosts())) is not None:
            for machine in enlist(actor, cluster, [(locked[pick.host.id], pick.role) for pick in picks]):
                if replacing:
                    machine.replaces = replacing
                    machine.save()
            return plan
    raise free_hosts.race_refusal()


def enlist(actor: Actor, cluster: Cluster, joining: Iterable[tuple[Host, str]]) -> list[Machine]:
    """Add locked hosts to the cluster. Each gets the lowest numbers that no machine of the cluster has."""
    numbers: dict[str, set[int]] = defaultdict(set)
    slots: dict[Domain, set[int]] = defaultdict(set)
    for host in topology.hosts_of(cluster):
        numbers[host.role].add(host.machine.number)
        slots[topology.domain_of(host)].add(host.machine.slot)
    for role, number, domain, slot in _still_vacated(cluster).values():
        numbers[role].add(number)
        slots[Domain(*domain)].add(slot)
    machines = []
    for host, role in joining:
        number, slot = _next_free(numbers[role]), _next_free(slots[topology.domain_of(host)])
        machines.append(Machine.objects.create(host=host, number=number, slot=slot))
        host.cluster, host.role = cluster, role
        save_host(actor, host, "joined_cluster")
    return machines


def _still_vacated(cluster: Cluster) -> dict[str, Any]:
    erased = {
        str(pk) for pk in Host.objects.filter(pk__in=cluster.vacated, uncleaned=False).values_list("pk", flat=True)
    }
    return {host_id: place for host_id, place in cluster.vacated.items() if host_id not in erased}


def _next_free(taken: set[int]) -> int:
    number = next(each for each in count(1) if each not in taken)
    taken.add(number)
    return number


def release(actor: Actor, cluster: Cluster, host_ids: Iterable[Any]) -> None:
    """Take hosts out of the cluster as they are. A running one stays provisioned, so no other cluster gets it."""
    cluster.vacated = _still_vacated(cluster)
    for host in (each for each in lock_hosts(list(host_ids)) if each.cluster_id == cluster.pk):
        if host.running or host.state == HostState.FAILED:
            host.uncleaned = True
            cluster.vacated[str(host.pk)] = [
                host.role,
                host.machine.number,
                topology.domain_of(host),
                host.machine.slot,
            ]
            # A rebuild keeps its user data, with which it would join the cluster again, or found a second.
            if drive := (deployment := stored_deployment(host)).get("config_drive"):
                store_deployment(host, deployment | {"config_drive": drive | {"user_data": None}})
        Machine.objects.filter(replaces=host).update(replaces=None)
        Machine.objects.filter(host=host).delete()
        host.cluster, host.role = None, ""
        save_host(actor, host, "left_cluster")
    cluster.save(update_fields=["vacated"])
