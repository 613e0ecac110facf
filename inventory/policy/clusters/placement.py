"""Chooses which hosts a cluster takes, and which it gives up. It uses no database, clock or randomness."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

CONTROL_PLANE, WORKER = ROLES = ("control_plane", "worker")
ROLE_WORDS = {CONTROL_PLANE: "the control plane", WORKER: "the workers"}


class Domain(NamedTuple):
    """A failure domain of a site. An empty name stands for the site's hosts that are in no failure domain."""

    site: str
    name: str

    def __str__(self) -> str:
        return f"{self.site}/{self.name}" if self.name else f"{self.site} (no failure domain)"


@dataclass(frozen=True)
class Candidate:
    id: str
    name: str
    domain: Domain
    labels: Mapping[str, str] = field(default_factory=dict)
    cpus: int | None = None
    memory_mb: int | None = None
    disk_gb: int | None = None
    architecture: str | None = None
    # Why no cluster may have it, in words that follow its name.
    unfit: str = ""


@dataclass(frozen=True)
class Needs:
    labels: Mapping[str, str] = field(default_factory=dict)
    cpus: int = 0
    memory_mb: int = 0
    disk_gb: int = 0
    architecture: str = ""

    def unmet_by(self, host: Candidate) -> str:
        """Say which need the host does not meet, in words that follow its name, or return ""."""
        if missing := [f"{key}={value}" for key, value in self.labels.items() if host.labels.get(key) != value]:
            return f"lacks the label {missing[0]}"
        amounts = {
            "CPU threads": (host.cpus, self.cpus),
            "MiB of memory": (host.memory_mb, self.memory_mb),
            "GB on its largest disk": (host.disk_gb, self.disk_gb),
        }
        for what, (has, needs) in amounts.items():
            if (has or 0) < needs:
                return "has not been inspected" if has is None else f"has under {needs} {what}"
        return f"is not {self.architecture}" if self.architecture not in ("", host.architecture) else ""


@dataclass(frozen=True)
class Member:
    """A host that the cluster has."""

    id: str
    name: str
    domain: Domain
    role: str
    # Of two that the balance does not tell apart, the higher goes first.
    expendable: tuple[int, ...] = ()
    protected: bool = False


@dataclass(frozen=True)
class Request:
    add: Mapping[str, int]
    domains: Sequence[Domain]
    strict: bool = True
    barred: frozenset[Domain] = frozenset()
    needs: Mapping[str, Needs] = field(default_factory=dict)
    members: Sequence[Member] = ()

    def domains_for(self, role: str) -> list[Domain]:
        return sorted(each for each in self.domains if role == WORKER or each not in self.barred)

    def held(self, role: str) -> Counter[Domain]:
        return Counter(member.domain for member in self.members if member.role == role)


class Pick(NamedTuple):
    host: Candidate
    role: str
    reason: str


class Shortage(NamedTuple):
    role: str
    # Any of these would do. With none, it is whole domains that are lacking.
    domains: tuple[Domain, ...]
    by: int
    detail: str


@dataclass
class Placement:
    picks: list[Pick] = field(default_factory=list)
    # Why the request cannot be met in full. A strict one then has no picks.
    shortages: list[Shortage] = field(default_factory=list)
    skipped: list[tuple[Candidate, str]] = field(default_factory=list)


Quotas = dict[str, Counter[Domain]]


def quorum_of(members: int) -> int:
    return members // 2 + 1


def keeps_quorum(control_plane: Counter[Domain]) -> bool:
    """Return whether the control plane keeps its quorum on losing any one domain."""
    size = control_plane.total()
    return size - max(control_plane.values(), default=0) >= quorum_of(size)


class _Supply:
    """The free hosts of each domain, and the roles that each could take."""

    def __init__(self, request: Request, candidates: Iterable[Candidate]) -> None:
        self.fitting: dict[tuple[Domain, str], list[Candidate]] = defaultdict(list)
        self.free: Counter[Domain] = Counter()
        self.skipped: list[tuple[Candidate, str]] = []
        wanted = [role for role in ROLES if request.add.get(role)]
        usable = set(request.domains)
        for host in sorted(candidates, key=lambda host: (host.name, host.id)):
            if host.domain not in usable:
                self.skipped += [] if host.domain.name else [(host, "is in no failure domain")]
                continue
            obstacles = {role: host.unfit or request.needs.get(role, Needs()).unmet_by(host) for role in wanted}
            if CONTROL_PLANE in obstacles and host.domain in request.barred:
                obstacles[CONTROL_PLANE] = host.unfit or "is in a domain that is barred from the control plane"
            for role in (role for role in wanted if not obstacles[role]):
                self.fitting[host.domain, role].append(host)
            if all(obstacles.values()):
                self.skipped += [(host, obstacles[wanted[-1]])] if wanted else []
            else:
                self.free[host.domain] += 1

    def lacks(self, domain: Domain, control_plane: int, workers: int) -> int:
        """Return how many hosts the domain is short of, to supply these numbers of machines."""
        short = max(0, control_plane - len(self.fitting[domain, CONTROL_PLANE]))
        short += max(0, workers - len(self.fitting[domain, WORKER]))
        return max(short, control_plane + workers - self.free[domain])


def place(request: Request, candidates: Iterable[Candidate]) -> Placement:
    """Choose the hosts for a request. One that is not strict gets the strict answer where there is one."""
    supply = _Supply(request, candidates)
    quotas, shortages = _balanced_quotas(request, supply)
    if shortages and request.strict:
        return Placement([], shortages, supply.skipped)
    if shortages:
        quotas, shortages = _greedy_quotas(request, supply)
    return Placement(_picks(request, supply, quotas), shortages, supply.skipped)


def _level(held: Counter[Domain], domains: list[Domain], count: int) -> tuple[Counter[Domain], list[Domain], int]:
    """Spread `count` machines so that the emptiest domains fill first.

    Return what each domain must give, the domains that may give one more, and how many of those must.
    """
    due: Counter[Domain] = Counter()
    while True:
        lowest = min((held[each] + due[each] for each in domains), default=0)
        emptiest = [each for each in domains if held[each] + due[each] == lowest]
        if not emptiest or count < len(emptiest):
            return due, emptiest, count
        due.update(emptiest)
        count -= len(emptiest)


def _balanced_quotas(request: Request, supply: _Supply) -> tuple[Quotas, list[Shortage]]:
    levels = {role: _level(request.held(role), request.domains_for(role), request.add.get(role, 0)) for role in ROLES}
    quotas = {role: levels[role][0] for role in ROLES}
    shortages = [_short(each, quotas, supply) for each in sorted(request.domains) if _lacks(supply, quotas, each)]

    def has_room(domain: Domain, *roles: str) -> bool:
        return not supply.lacks(domain, *(quotas[role][domain] + (role in roles) for role in ROLES))

    for role in ROLES:
        _, emptiest, extras = levels[role]
        # A domain with one host to spare for either role may be one that the workers cannot do without.
        for_workers = {each for each in levels[WORKER][1] if has_room(each, WORKER)} if role == CONTROL_PLANE else set()
        contested = {each for each in for_workers if not has_room(each, *ROLES)}
        slack = len(for_workers) - levels[WORKER][2]
        open_domains = [each for each in emptiest if has_room(each, role)]
        while extras and open_domains:
            spared = [each for each in open_domains if each not in contested or slack > 0]
            chosen = _most_spread(request, supply, quotas, role, spared or open_domains)
            open_domains.remove(chosen)
            emptiest.remove(chosen)
            quotas[role][chosen] += 1
            extras, slack = extras - 1, slack - (chosen in contested)
        if extras:
            shortages.append(_short_of_extras(role, emptiest, extras))
    return quotas, shortages or _short_of_quorum(request, quotas)


def _lacks(supply: _Supply, quotas: Quotas, domain: Domain) -> int:
    return supply.lacks(domain, *(quotas[role][domain] for role in ROLES))


def _most_spread(request: Request, supply: _Supply, quotas: Quotas, role: str, domains: list[Domain]) -> Domain:
    """Choose the site with the fewest machines of the role, and in it the domain with the fewest."""
    held = request.held(role) + quotas[role]
    in_site: Counter[str] = Counter()
    for domain, count in held.items():
        in_site[domain.site] += count

    def crowding(domain: Domain) -> tuple[object, ...]:
        taken = sum(quotas[each][domain] for each in ROLES)
        return (in_site[domain.site], not domain.name, held[domain], taken - supply.free[domain], domain)

    return min(domains, key=crowding)


def _greedy_quotas(request: Request, supply: _Supply) -> tuple[Quotas, list[Shortage]]:
    quotas: Quotas = {role: Counter() for role in ROLES}
    shortages = []
    for role in ROLES:
        open_domains, left = request.domains_for(role), request.add.get(role, 0)
        while left and open_domains:
            chosen = _most_spread(request, supply, quotas, role, open_domains)
            quotas[role][chosen] += 1
            if _lacks(supply, quotas, chosen):
                quotas[role][chosen] -= 1
                open_domains.remove(chosen)
            else:
                left -= 1
        if left:
            detail = f"No domain has another host for {ROLE_WORDS[role]}: short by {left}."
            shortages.append(Shortage(role, tuple(request.domains_for(role)), left, detail))
    return quotas, shortages


def _short(domain: Domain, quotas: Quotas, supply: _Supply) -> Shortage:
    by, due = _lacks(supply, quotas, domain), {role: quotas[role][domain] for role in ROLES if quotas[role][domain]}
    role = CONTROL_PLANE if supply.lacks(domain, due.get(CONTROL_PLANE, 0), 0) else WORKER
    wants = " and ".join(f"{count} for {ROLE_WORDS[each]}" for each, count in due.items())
    fit = sum(due.values()) - by
    return Shortage(role, (domain,), by, f"{domain} is short by {by}: it must give {wants}, and can give {fit}.")


def _short_of_extras(role: str, domains: list[Domain], by: int) -> Shortage:
    names = ", ".join(map(str, domains))
    if not domains:
        detail = f"No failure domain may hold {ROLE_WORDS[role]}: short by {by}."
    elif len(domains) == 1:
        detail = f"{names} is short by {by} for {ROLE_WORDS[role]}."
    else:
        detail = f"{ROLE_WORDS[role].capitalize()}: short by {by}, at most one in each of {names}."
    return Shortage(role, tuple(domains), by, detail)


def _short_of_quorum(request: Request, quotas: Quotas) -> list[Shortage]:
    after = request.held(CONTROL_PLANE) + quotas[CONTROL_PLANE]
    size = after.total()
    if not request.add.get(CONTROL_PLANE) or size < 3 or keeps_quorum(after):
        return []
    fullest, most = after.most_common(1)[0]
    needed, usable = -(-size // (size - quorum_of(size))), len(request.domains_for(CONTROL_PLANE))
    detail = f"A control plane of {size} would lose its quorum with {fullest}, which would hold {most}."
    if needed > usable:
        detail += f" It needs {needed} failure domains and has {usable}: short by {needed - usable}."
    return [Shortage(CONTROL_PLANE, (), max(needed - usable, 1), detail)]


def _picks(request: Request, supply: _Supply, quotas: Quotas) -> list[Pick]:
    picks: list[Pick] = []
    taken: set[str] = set()
    for role in ROLES:
        for domain, count in sorted(quotas[role].items()):
            # The control plane leaves to the workers those hosts that they could use.
            wanted_too = {host.id for host in supply.fitting[domain, WORKER]} if role == CONTROL_PLANE else set()
            fitting = [host for host in supply.fitting[domain, role] if host.id not in taken]
            total = request.held(role)[domain] + count
            reason = f"{domain} gets {total} of {ROLE_WORDS[role]}, and has {len(fitting)} free that fit."
            for host in sorted(fitting, key=lambda host: host.id in wanted_too)[:count]:
                picks.append(Pick(host, role, reason))
                taken.add(host.id)
    return picks


def choose_releases(members: Sequence[Member], role: str, count: int, *, strict: bool) -> list[Member]:
    """Choose machines to release, from the fullest domains and then the fullest site.

    It returns fewer than `count` if protected hosts are in the way.
    """
    staying = [member for member in members if member.role == role]
    released: list[Member] = []
    while len(released) < count:
        in_domain = Counter(member.domain for member in staying)
        in_site = Counter(member.domain.site for member in staying)
        fullest = max(in_domain.values(), default=0)
        free = [each for each in staying if not each.protected and (not strict or in_domain[each.domain] == fullest)]
        if not free:
            break
        chosen = max(
            free, key=lambda m: (in_domain[m.domain], m.expendable[:1], in_site[m.domain.site], m.expendable, m.name)
        )
        staying.remove(chosen)
        released.append(chosen)
    return released
