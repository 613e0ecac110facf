"""Splits a rollout's hosts into waves: the canary, and then one failure domain or site at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from inventory.models import ClusterRole, FailureDomain, Host, Site, WavesBy


@dataclass(frozen=True)
class PlannedWave:
    name: str
    hosts: Sequence[Host]
    canary: bool = False
    control_plane: bool = False
    # The first is 1.
    number: int = 0

    @property
    def site(self) -> Site | None:
        """Return the site of its hosts, or None if they are in several."""
        return self.hosts[0].site if len({host.site_id for host in self.hosts}) == 1 else None

    @property
    def failure_domain(self) -> FailureDomain | None:
        """Return the failure domain of its hosts, or None unless they all have the same."""
        return self.hosts[0].failure_domain if len({host.failure_domain_id for host in self.hosts}) == 1 else None


def plan_waves(hosts: Sequence[Host], *, canary: int, by: str) -> list[PlannedWave]:
    """Return the waves of these hosts. The first are the canary, but control-plane machines only if need be."""
    chosen = sorted(hosts, key=_is_control_plane)[:canary]
    taken = {host.pk for host in chosen}
    first = [PlannedWave("Canary", chosen, canary=True)] if chosen else []
    return _numbered(first + _by_location([host for host in hosts if host.pk not in taken], by))


def plan_cluster_waves(hosts: Sequence[Host], *, canary: int, by: str) -> list[PlannedWave]:
    """Return a wave for each control-plane machine, of which the first is the canary, and then the workers' waves."""
    if not (control_plane := [host for host in hosts if _is_control_plane(host)]):
        return plan_waves(hosts, canary=canary, by=by)
    first = [
        PlannedWave(f"Control plane: {host.name}"[:255], [host], canary=canary > 0 and not place, control_plane=True)
        for place, host in enumerate(control_plane)
    ]
    return _numbered(first + _by_location([host for host in hosts if not _is_control_plane(host)], by))


def _numbered(waves: Sequence[PlannedWave]) -> list[PlannedWave]:
    return [replace(wave, number=number) for number, wave in enumerate(waves, 1)]


def _is_control_plane(host: Host) -> bool:
    return host.role == ClusterRole.CONTROL_PLANE


def _by_location(hosts: Sequence[Host], by: str) -> list[PlannedWave]:
    """Group the hosts in the order of their sites' and domains' names. Those with no domain end their site."""
    groups: dict[tuple[str, bool, str], list[Host]] = defaultdict(list)
    for host in hosts:
        site, domain = host.site.name, host.failure_domain
        name = site if by == WavesBy.SITE else f"{site}/{domain.name}" if domain else f"{site}, no failure domain"
        groups[site, by != WavesBy.SITE and domain is None, name].append(host)
    return [PlannedWave(key[-1], groups[key]) for key in sorted(groups)]
