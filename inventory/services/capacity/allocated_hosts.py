"""Reserves free hosts for an allocation, and gives them back. The caller holds `Lock.PLACEMENT`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import F, QuerySet

from inventory import events
from inventory.base.errors import Conflict
from inventory.models import Allocation, AllocationSpread, Host, HostState, Role
from inventory.policy.access import Actor
from inventory.policy.clusters.placement import WORKER, Domain, Member, Pick, Request, choose_releases, place
from inventory.policy.clusters.topology import domain_of
from inventory.policy.selectors import parse_selector
from inventory.services.clusters import free_hosts
from inventory.services.hosts.host_records import all_hosts, lock_hosts

# Hosts that need not be spread are placed as if they were all in this one domain.
_ANYWHERE = Domain("", "")
_DOMAINS_NAMED = 10


def resize(actor: Actor, allocation: Allocation) -> None:
    """Reserve or release hosts until the allocation has its count, or raise a refusal. The caller saves it."""
    held = list(all_hosts().filter(allocation=allocation))
    if len(held) < allocation.count:
        _reserve(actor, allocation, held)
    elif len(held) > allocation.count:
        _release_idle(actor, allocation, held)


def _member(host: Host) -> Member:
    # Placement spreads an allocation's hosts as it does a cluster's workers.
    return Member(
        str(host.pk), host.name, domain_of(host), WORKER, protected=_holds_system(host) or bool(host.operation_id)
    )


def _holds_system(host: Host) -> bool:
    return host.running or host.state == HostState.FAILED


def _matching(actor: Actor, allocation: Allocation) -> QuerySet[Host]:
    hosts = all_hosts().filter(parse_selector(allocation.selector), managed=True).exclude(state=HostState.RETIRED)
    if actor.may(Role.OPERATOR):
        return hosts
    return hosts.filter(site__in=[site for site in actor.site_ids if actor.may(Role.OPERATOR, site)])


def _reserve(actor: Actor, allocation: Allocation, held: Sequence[Host]) -> None:
    matching = _matching(actor, allocation)
    for _ in range(free_hosts.RACE_ATTEMPTS):
        picks = _choose(allocation, matching, held)
        if locked := free_hosts.lock_if_unchanged(picks, matching):
            _assign(actor, list(locked.values()), None, allocation)
            allocation.site_ids = sorted({*allocation.site_ids, *(host.site_id for host in locked.values())})
            return
    raise free_hosts.race_refusal()


def _domains(matching: QuerySet[Host], *, strict: bool) -> list[Domain]:
    """Return the domains that have a matching host, whether it is free or not."""
    found = {
        Domain(site, name or "") for site, name in matching.values_list("site__name", "failure_domain__name").distinct()
    }
    # As for a cluster, hosts in no domain could be in any.
    divided = {each.site for each in found if each.name} if strict else set()
    return sorted(each for each in found if each.name or each.site not in divided)


def _choose(allocation: Allocation, matching: QuerySet[Host], held: Sequence[Host]) -> list[Pick]:
    wanted, others = allocation.count - len(held), matching.exclude(allocation=allocation)
    candidates = free_hosts.candidates_among(others.exclude(state=HostState.PROVISIONED))
    free = {each.id: each for each in candidates if not each.unfit}
    if len(free) < wanted:
        passed_over = Counter(each.unfit for each in candidates if each.unfit)
        passed_over["runs a system"] += others.filter(state=HostState.PROVISIONED).count()
        raise _too_few(wanted, len(free), +passed_over, more=bool(held))
    if allocation.spread == AllocationSpread.NONE:
        placement = place(
            Request({WORKER: wanted}, [_ANYWHERE]), (replace(each, domain=_ANYWHERE) for each in free.values())
        )
        return [pick._replace(host=free[pick.host.id]) for pick in placement.picks]
    strict = allocation.spread == AllocationSpread.STRICT
    request = Request(
        {WORKER: wanted}, _domains(matching, strict=strict), strict, members=[_member(host) for host in held]
    )
    placement = place(request, free.values())
    if placement.shortages:
        short = "; ".join(
            f"{each.by} in {' or '.join(map(str, each.domains[:_DOMAINS_NAMED]))}"
            for each in placement.shortages[:_DOMAINS_NAMED]
        )
        raise Conflict(
            f"An even spread needs more free hosts: {short}. Nothing was changed. "
            "Free hosts there, leave those domains out of the selector, or ask for the best_effort spread.",
            code="placement_refused",
        )
    return placement.picks


def _too_few(wanted: int, free: int, passed_over: Counter[str], *, more: bool) -> Conflict:
    reasons = "; ".join(free_hosts.passed_over(hosts, reason) for reason, hosts in passed_over.most_common(5))
    return Conflict(
        f"Too few free hosts match the selector: it needs {wanted}{' more' if more else ''} and found {free}, "
        f"so it is short by {wanted - free}.{f' Passed over: {reasons}.' if reasons else ''} Nothing was changed. "
        "Ask for fewer, widen the selector, or free more hosts.",
        code="placement_refused",
    )


def _release_idle(actor: Actor, allocation: Allocation, held: Sequence[Host]) -> None:
    members = [_member(host) for host in lock_hosts([host.pk for host in held])]
    surplus = len(members) - allocation.count
    going = choose_releases(members, WORKER, surplus, strict=False)
    if len(going) < surplus:
        raise Conflict(
            f"{len(members) - len(going)} of its hosts are running, failed or busy, and a lower count releases only "
            "idle ones. Nothing was changed. Deprovision some first.",
            code="placement_refused",
        )
    release(actor, allocation, [each.id for each in going])


def release(actor: Actor, allocation: Allocation, host_ids: Sequence[UUID | str]) -> list[UUID]:
    """Take hosts out of the allocation as they are, and return those that hold a system, which nobody else gets."""
    hosts = [host for host in lock_hosts(host_ids) if host.allocation_id == allocation.pk]
    with_system = [host for host in hosts if _holds_system(host)]
    for host in with_system:
        host.uncleaned = True
    Host.objects.filter(pk__in=[host.pk for host in with_system]).update(uncleaned=True)
    _assign(actor, hosts, allocation, None)
    return [host.pk for host in with_system]


def _assign(actor: Actor, hosts: Sequence[Host], before: Allocation | None, after: Allocation | None) -> None:
    """Write the locked hosts all at once, since a failover may be waiting for one of them."""
    for host in hosts:
        host.allocation, host.version = after, host.version + 1
    Host.objects.filter(pk__in=[host.pk for host in hosts]).update(allocation=after, version=F("version") + 1)
    changes = {"allocation": {"before": before and before.name, "after": after and after.name}}
    events.record_many(actor, "allocated" if after else "left_allocation", hosts, changes)
