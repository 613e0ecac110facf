"""The census counts hosts by state for the fleet, each site and each Ironic, and gives each Ironic's load."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count

from inventory.models import HostState, Ironic, IronicStatus, Operation, OperationState, Site
from inventory.models.ironics import AGE_FIELDS
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.kinds import Lane
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.scheduling.capacity import works_on
from inventory.services.sites import visible_sites

_FACTS = ("site", "ironic", "state", "managed")
_LARGE_FIELDS = ("drivers", "ca_certificate", "former_urls")


class Share(NamedTuple):
    state: str
    hosts: int
    # Its place in a stacked bar, in per cent.
    start: str
    width: str


@dataclass
class Tally:
    by_state: Counter[str] = field(default_factory=Counter)
    stale: int = 0
    managed: int = 0
    watched: int = 0

    @property
    def total(self) -> int:
        return self.by_state.total()

    @property
    def all_stale(self) -> bool:
        return 0 < self.stale == self.total

    @property
    def states(self) -> list[tuple[str, int]]:
        return [(state, self.by_state[state]) for state in HostState.values]

    @property
    def shares(self) -> list[Share]:
        # One failed host among thousands must still show.
        weights = {state: max(count, self.total / 60) for state, count in self.states if count}
        shares, start = [], 0.0
        for state, weight in weights.items():
            width = 100 * weight / sum(weights.values())
            shares.append(Share(state, self.by_state[state], f"{start:.2f}%", f"{width:.2f}%"))
            start += width
        return shares


@dataclass
class Load:
    work: int = 0
    quick: int = 0
    queued: int = 0


class IronicRow(NamedTuple):
    ironic: Ironic
    tally: Tally
    load: Load


class SiteRow(NamedTuple):
    site: Site
    tally: Tally
    ironics: list[IronicRow]

    @property
    def in_trouble(self) -> bool:
        ailing = any(row.ironic.stale or row.ironic.status != IronicStatus.UP for row in self.ironics)
        return ailing or bool(self.tally.stale)


class Census:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.fleet = Tally()
        self._of_site: dict[int, Tally] = defaultdict(Tally)
        self._of_ironic: dict[int, Tally] = defaultdict(Tally)
        # After a failover, a host that the actor sees may be in an Ironic that they do not.
        self.stale_ironics = {ironic.pk for ironic in Ironic.objects.only(*AGE_FIELDS) if ironic.stale}
        for (site, ironic, state, managed), count in CountableHosts.visible_to(actor).count_by_facts(*_FACTS).items():
            for tally in (self.fleet, self._of_site[site], self._of_ironic[ironic]):
                tally.by_state[state] += count
                tally.stale += count if ironic in self.stale_ironics else 0
                tally.managed += count if managed else 0
                tally.watched += 0 if managed or state == HostState.DISCOVERED else count

    @cached_property
    def ironics(self) -> list[IronicRow]:
        loads = _loads()
        ironics = visible_ironics(self.actor).defer(*_LARGE_FIELDS, *(f"standby__{name}" for name in _LARGE_FIELDS))
        return [IronicRow(each, self._of_ironic[each.pk], loads[each.pk]) for each in ironics]

    @cached_property
    def sites(self) -> list[SiteRow]:
        in_site = defaultdict(list)
        for row in self.ironics:
            in_site[row.ironic.site_id].append(row)
        return [SiteRow(site, self._of_site[site.pk], in_site[site.pk]) for site in visible_sites(self.actor)]

    def of_ironic(self, ironic: Ironic) -> IronicRow:
        return IronicRow(ironic, self._of_ironic[ironic.pk], _loads()[ironic.pk])

    def of_site(self, site: Site) -> SiteRow:
        return SiteRow(site, self._of_site[site.pk], [row for row in self.ironics if row.ironic.site_id == site.pk])


def _loads() -> dict[int, Load]:
    loads: dict[int, Load] = defaultdict(Load)
    in_a_lane = [kind for kind, action in ACTIONS.items() if action.lane]
    operations = Operation.objects.filter(state__in=["queued", "running"], kind__in=in_a_lane)
    for kind, state, source, target, count in operations.values_list("kind", "state", "ironic", "target").annotate(
        Count("pk")
    ):
        for ironic in works_on(kind, source, target):
            if state == OperationState.QUEUED:
                loads[ironic].queued += count
            elif ACTIONS[kind].lane == Lane.QUICK:
                loads[ironic].quick += count
            elif ACTIONS[kind].lane == Lane.WORK:
                loads[ironic].work += count
    return loads
