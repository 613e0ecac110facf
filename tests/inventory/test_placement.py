"""Placement against an oracle that tries every choice."""

from collections import Counter
from itertools import combinations

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from inventory.policy.clusters import resilience
from inventory.policy.clusters.placement import (
    CONTROL_PLANE,
    ROLES,
    WORKER,
    Candidate,
    Domain,
    Member,
    Needs,
    Request,
    choose_releases,
    keeps_quorum,
    place,
)
from inventory.policy.clusters.resilience import Standing

DOMAINS = [Domain(site, rack) for site, rack in ("a1", "a2", "a3", "b1", "b2")]
NEEDS = {role: Needs(labels={role: "yes"}) for role in ROLES}
examples = settings(max_examples=300, database=None, deadline=None)


@st.composite
def cases(draw, strict=True):
    domains = draw(st.lists(st.sampled_from(DOMAINS), min_size=1, max_size=4, unique=True))
    abilities = st.sampled_from([ROLES, ROLES, ROLES, (WORKER,), (CONTROL_PLANE,)])
    drawn = draw(st.lists(st.tuples(st.sampled_from(domains), abilities, st.integers(0, 9)), min_size=2, max_size=9))
    hosts = [
        Candidate(str(n), f"h{n}", domain, dict.fromkeys(roles, "yes"), unfit="" if luck < 9 else "is failed")
        for n, (domain, roles, luck) in enumerate(drawn)
    ]
    add = {CONTROL_PLANE: draw(st.integers(0, 4)), WORKER: draw(st.integers(0, 4))}
    barred = frozenset(draw(st.lists(st.sampled_from(DOMAINS), max_size=1)))
    return Request(add, domains, strict, barred, NEEDS), hosts


def fits(request, host, role):
    return not host.unfit and role in host.labels and host.domain in request.domains_for(role)


def is_strict(request, chosen, role):
    counts = Counter(host.domain for host in chosen)
    spread = [counts[domain] for domain in request.domains_for(role)] or [0]
    return max(spread) - min(spread) <= 1 and (role == WORKER or len(chosen) < 3 or keeps_quorum(counts))


def strict_choices(request, hosts, role):
    fitting = [host for host in hosts if fits(request, host, role)]
    return (each for each in combinations(fitting, request.add[role]) if is_strict(request, each, role))


def is_possible(request, hosts):
    return any(
        next(strict_choices(request, [host for host in hosts if host not in taken], WORKER), None) is not None
        for taken in strict_choices(request, hosts, CONTROL_PLANE)
    )


@seed(6)
@examples
@given(cases())
def test_strict_places_all_within_the_rules_whenever_that_can_be_done_and_otherwise_nothing(case):
    request, hosts = case

    placement = place(request, hosts)

    assert bool(placement.shortages) != is_possible(request, hosts)
    assert all(shortage.by > 0 and "short by" in shortage.detail for shortage in placement.shortages)
    assert len({pick.host.id for pick in placement.picks}) == len(placement.picks)
    for role in ROLES:
        chosen = [pick.host for pick in placement.picks if pick.role == role]
        assert len(chosen) == (0 if placement.shortages else request.add[role])
        assert all(fits(request, host, role) for host in chosen) and is_strict(request, chosen, role)
    assert place(request, hosts[::-1]) == placement


@seed(6)
@examples
@given(cases(strict=False))
def test_best_effort_is_strict_where_it_can_be_and_leaves_no_fitting_host_while_it_is_short(case):
    request, hosts = case

    placement = place(request, hosts)

    taken = [pick.host for pick in placement.picks]
    assert len({host.id for host in taken}) == len(taken)
    for role in ROLES:
        chosen = [pick.host for pick in placement.picks if pick.role == role]
        short = sum(shortage.by for shortage in placement.shortages if shortage.role == role)
        assert len(chosen) + short == request.add[role] and all(fits(request, host, role) for host in chosen)
        assert not short or all(host in taken for host in hosts if fits(request, host, role))
        assert is_strict(request, chosen, role) or not is_possible(request, hosts)


def plenty(domains, each=8):
    return [Candidate(f"{domain}-{n}", f"{domain}-{n}", domain) for domain in domains for n in range(each)]


@seed(6)
@settings(max_examples=60, database=None, deadline=None)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=6))
def test_scaling_up_and_down_keeps_the_balance(sizes):
    members, hosts = [], plenty(DOMAINS)
    for size in sizes:
        members = [m for m in members if m not in choose_releases(members, WORKER, len(members) - size, strict=True)]
        free = [host for host in hosts if host.id not in {member.id for member in members}]
        picks = place(Request({WORKER: size - len(members)}, DOMAINS, members=members), free).picks
        members += [Member(pick.host.id, pick.host.name, pick.host.domain, WORKER) for pick in picks]

        counts = Counter(member.domain for member in members)
        assert len(members) == size and max(counts[d] for d in DOMAINS) - min(counts[d] for d in DOMAINS) <= 1


def test_sites_are_spread_before_domains():
    picks = place(Request({CONTROL_PLANE: 3, WORKER: 2}, DOMAINS), plenty(DOMAINS)).picks

    assert sorted(pick.host.domain.site for pick in picks if pick.role == WORKER) == ["a", "b"]
    assert {pick.host.domain.site for pick in picks if pick.role == CONTROL_PLANE} == {"a", "b"}


def test_a_refusal_names_the_short_domain_and_the_shortfall():
    hosts = plenty(DOMAINS[:2]) + plenty(DOMAINS[2:3], each=1)

    (shortage,) = place(Request({CONTROL_PLANE: 3, WORKER: 6}, DOMAINS[:3]), hosts).shortages

    assert (shortage.domains, shortage.by) == ((Domain("a", "3"),), 2)
    assert shortage.detail.startswith("a/3 is short by 2: it must give 1 for the control plane and 2 for the workers")


def test_hardware_minimums_pass_over_small_and_uninspected_hosts():
    domain = DOMAINS[0]
    hosts = [Candidate(name, name, domain, memory_mb=mb) for name, mb in [("a", None), ("b", 1024), ("c", 4096)]]

    placement = place(Request({WORKER: 1}, [domain], needs={WORKER: Needs(memory_mb=2048)}), hosts)

    assert [pick.host.name for pick in placement.picks] == ["c"]
    assert [why for _, why in placement.skipped] == ["has not been inspected", "has under 2048 MiB of memory"]


def test_a_release_takes_the_broken_first_and_never_the_protected():
    def member(name, domain, **facts):
        return Member(name, name, DOMAINS[domain], WORKER, **facts)

    members = [
        member("kept", 0, protected=True),
        member("too", 0, protected=True),
        member("well", 1, expendable=(0, 9)),
    ]
    members.append(member("broken", 1, expendable=(1, 1)))

    assert [each.name for each in choose_releases(members, WORKER, 2, strict=True)] == ["broken"]
    assert [each.name for each in choose_releases(members, WORKER, 2, strict=False)] == ["broken", "well"]


def test_what_if_counts_what_is_down_already_and_an_ironic_stops_nothing():
    machines = [Standing(CONTROL_PLANE, DOMAINS[n], "one", up=n != 0) for n in (0, 1, 3)]
    machines += [Standing(WORKER, DOMAINS[n], "two", cpus=8) for n in (0, 3)]

    answers = {each.name: (each.left.keeps_quorum, each.left.cpus) for each in resilience.scenarios(machines)}

    assert answers == {
        "a": (False, 8),
        "b": (False, 8),
        "a/1": (True, 8),
        "a/2": (False, 16),
        "b/1": (False, 8),
        "one": (True, 16),
        "two": (True, 16),
    }
