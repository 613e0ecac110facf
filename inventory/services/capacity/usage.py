"""Counts the free and used hosts, cores, memory and GPUs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db.models import Case, FloatField, Q, Value, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from inventory.models import HostState, Ironic
from inventory.policy.selectors import KEYS
from inventory.services.clusters.free_hosts import claimed_hosts, is_free
from inventory.services.hosts.host_counts import CountableHosts

FREE, RESERVED, USED, UNAVAILABLE = USES = ("free", "reserved", "used", "unavailable")


@dataclass(frozen=True)
class Amounts:
    hosts: int = 0
    cores: int = 0
    memory_mb: int = 0
    gpus: int = 0


def _added(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*(vars(each).values() for each in amounts), strict=True)))


@dataclass
class Capacity:
    """The hosts of one model in one site, or a sum of such rows."""

    site: str
    model: str | None = None
    free: Amounts = field(default_factory=Amounts)
    reserved: Amounts = field(default_factory=Amounts)
    used: Amounts = field(default_factory=Amounts)
    unavailable: Amounts = field(default_factory=Amounts)
    uninspected: int = 0
    gpus_unknown: int = 0
    stale: int = 0

    @property
    def total(self) -> Amounts:
        return _added(getattr(self, use) for use in USES)


_DOUBTS = ("uninspected", "gpus_unknown", "stale")


def summed(rows: list[Capacity], site: str = "") -> Capacity:
    total = Capacity(site)
    for use in USES:
        setattr(total, use, _added(getattr(row, use) for row in rows))
    for doubt in _DOUBTS:
        setattr(total, doubt, sum(getattr(row, doubt) for row in rows))
    return total


def capacity_of(hosts: CountableHosts) -> list[Capacity]:
    """Return a row for each site and model. Retired hosts are left out, and so are those that are not managed."""
    stale = Q(ironic__in=[ironic.pk for ironic in Ironic.objects.all() if ironic.stale])
    use = Case(
        When(Q(state=HostState.PROVISIONED) | Q(marked_running=True), then=Value(USED)),
        When(~Q(cluster=None, allocation=None, resource=None), then=Value(RESERVED)),
        When(stale, then=Value(UNAVAILABLE)),
        When(is_free(), then=Value(FREE)),
        default=Value(UNAVAILABLE),
    )
    in_use = hosts.narrowed(hosts.hosts.filter(managed=True).exclude(state=HostState.RETIRED), {"managed", "state"})
    groups = in_use.groups(
        "site__name",
        KT("hardware__product"),
        use,
        Cast(KT("hardware__cpu__count"), FloatField()),
        Cast(KT("hardware__memory_mb"), FloatField()),
        KEYS["gpus"].value,
        Case(When(hardware__contains={"accelerators": []}, then=False), default=True),
        Case(When(stale, then=True), default=False),
        facts={"site", "ironic", "cluster", "allocation", "state", "status", "hardware"},
        exceptions=claimed_hosts(),
    )
    rows: dict[tuple[str, str | None], Capacity] = {}
    for (site, model, its_use, cores, memory_mb, gpus, gpus_unknown, is_stale), count, *_ in groups:
        row = rows.get((site, model)) or rows.setdefault((site, model), Capacity(site, model))
        amounts = Amounts(count, count * int(cores or 0), count * int(memory_mb or 0), count * gpus)
        setattr(row, its_use, _added([getattr(row, its_use), amounts]))
        row.uninspected += count * (cores is None)
        row.gpus_unknown += count * gpus_unknown
        row.stale += count * is_stale
    return sorted(rows.values(), key=lambda row: (row.site, row.model is None, row.model or ""))
