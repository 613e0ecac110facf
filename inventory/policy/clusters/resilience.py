"""Computes what a cluster would have left on losing a failure domain, a site or an Ironic. It uses no database."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inventory.policy.clusters.placement import CONTROL_PLANE, ROLE_WORDS, ROLES, WORKER, Domain, quorum_of


@dataclass(frozen=True)
class Standing:
    """One machine's role, place, capacity and availability."""

    role: str
    domain: Domain
    ironic: str | None = None
    # Whether it serves now.
    up: bool = True
    cpus: int = 0
    memory_mb: int = 0


@dataclass(frozen=True)
class Remainder:
    control_plane: int
    quorum: int
    keeps_quorum: bool | None
    workers: int
    cpus: int
    memory_mb: int


@dataclass(frozen=True)
class Scenario:
    kind: str
    name: str
    # For an Ironic, those that would run on with nothing to manage them.
    machines: int
    left: Remainder


def remainder(
    machines: Sequence[Standing], size: int | None = None, lost: Callable[[Standing], bool] = lambda _: False
) -> Remainder:
    """Return what is left without the `lost` machines.

    `size` is the control plane's, which may count absent members.
    """
    left = [each for each in machines if each.up and not lost(each)]
    workers = [each for each in left if each.role == WORKER]
    members = sum(each.role == CONTROL_PLANE for each in machines) if size is None else size
    control_plane, quorum = len(left) - len(workers), quorum_of(members) if members else 0
    return Remainder(
        control_plane,
        quorum,
        control_plane >= quorum if members else None,
        len(workers),
        sum(each.cpus for each in workers),
        sum(each.memory_mb for each in workers),
    )


def scenarios(machines: Sequence[Standing], size: int | None = None) -> list[Scenario]:
    """Return what is left after the loss of each site, domain and Ironic. Losing an Ironic stops no machine."""
    places: dict[str, Callable[[Standing], str]] = {
        "site": lambda each: each.domain.site,
        "failure_domain": lambda each: str(each.domain),
        "ironic": lambda each: each.ironic or "",
    }
    found = []
    for kind, place_of in places.items():
        for name, count in sorted(Counter(filter(None, map(place_of, machines))).items()):
            gone = {id(each) for each in machines if kind != "ironic" and place_of(each) == name}
            left = remainder(machines, size, lambda each, gone=gone: id(each) in gone)  # type: ignore[misc]
            found.append(Scenario(kind, name, count, left))
    return found


def risks(machines: Sequence[Standing], wanted: dict[str, int], domains: dict[str, list[Domain]]) -> list[str]:
    """List the risks of the layout, whichever machines are up now. `domains` are those that each role could use."""
    found = []
    for role in ROLES:
        held = Counter(each.domain for each in machines if each.role == role)
        if held.total() < wanted[role]:
            found.append(f"It has {held.total()} of the {wanted[role]} machines asked for {ROLE_WORDS[role]}.")
        counts = {domain: held[domain] for domain in sorted({*domains[role], *held})}
        if counts and max(counts.values()) - min(counts.values()) > 1:
            most, least = (pick(counts, key=lambda domain: counts[domain]) for pick in (max, min))
            found.append(f"The spread of {ROLE_WORDS[role]} is uneven: {most} has {held[most]}, {least} {held[least]}.")
    control_plane = [each.domain for each in machines if each.role == CONTROL_PLANE]
    size = len(control_plane)
    if 0 < size < 3:
        found.append(f"A control plane of {size} loses its quorum with any one machine.")
    elif size:
        sites = {each.domain.site for each in machines}
        places = Counter(map(str, control_plane)) + Counter(f"site {d.site}" for d in control_plane if len(sites) > 1)
        found += [
            f"Losing {place} loses the quorum: it holds {count} of the {size} control-plane machines."
            for place, count in sorted(places.items())
            if size - count < quorum_of(size)
        ]
    if unplaced := sum(not each.domain.name for each in machines):
        found.append(f"Machines in no failure domain may fail together with any other: {unplaced}.")
    return found
