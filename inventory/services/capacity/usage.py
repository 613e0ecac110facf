"""Counts the free and used hosts, cores, memory and GPUs, in two queries whatever the size of the fleet."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field

from django.db.models import Case, Count, FloatField, Q, QuerySet, Sum, Value, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from inventory.models import Host, HostState, Ironic
from inventory.policy.selectors import KEYS
from inventory.services.clusters.free_hosts import is_free

FREE, RESERVED, USED, UNAVAILABLE = USES = ("free", "reserved", "used", "unavailable")


@dataclass(frozen=True)
class Amounts:
    hosts: int = 0
    cores: int = 0
    memory_mb: int = 0
    gpus: int = 0


def _added(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*map(astuple, amounts), strict=True)))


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


def capacity_of(hosts: QuerySet[Host]) -> list[Capacity]:
    """Return a row for each site and model. Retired hosts are left out, and so are those that are not managed."""
    stale = Q(ironic__in=[ironic.pk for ironic in Ironic.objects.all() if ironic.stale])
    use = Case(
        When(Q(state=HostState.PROVISIONED) | Q(marked_running=True), then=Value(USED)),
        When(~Q(cluster=None, allocation=None, resource=None), then=Value(RESERVED)),
        When(stale, then=Value(UNAVAILABLE)),
        When(is_free(), then=Value(FREE)),
        default=Value(UNAVAILABLE),
    )
    counted = (
        hosts.filter(managed=True)
        .exclude(state=HostState.RETIRED)
        .alias(cpus=Cast(KT("hardware__cpu__count"), FloatField()))
        .values("site__name", model=KT("hardware__product"), use=use)
        .annotate(
            hosts=Count("pk"),
            cores=Sum("cpus", default=0),
            memory_mb=Sum(Cast(KT("hardware__memory_mb"), FloatField()), default=0),
            gpus=Sum(KEYS["gpus"].value),
            uninspected=Count("pk", filter=Q(cpus=None)),
            gpus_unknown=Count("pk") - Count("pk", filter=Q(hardware__contains={"accelerators": []})),
            last_known=Count("pk", filter=stale),
        )
        .order_by("site__name", "model")
    )
    rows: dict[tuple[str, str | None], Capacity] = {}
    for found in counted:
        key = (found["site__name"], found["model"])
        row = rows.setdefault(key, Capacity(*key))
        amounts = Amounts(found["hosts"], int(found["cores"]), int(found["memory_mb"]), found["gpus"])
        setattr(row, found["use"], amounts)
        row.uninspected += found["uninspected"]
        row.gpus_unknown += found["gpus_unknown"]
        row.stale += found["last_known"]
    return list(rows.values())
