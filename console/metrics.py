"""Each scrape reads the Prometheus metrics from the database, so every web process gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Count, Min, Q
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from console.queries.freshness import is_silent
from inventory.metal3.management_clusters import visible_management_clusters
from inventory.models import (
    OPEN_STATES,
    Delivery,
    DeliveryState,
    HostState,
    Ironic,
    IronicStatus,
    ManagementStatus,
    OperationState,
    Role,
    RolloutHostState,
    StandbyMode,
    WaitsFor,
)
from inventory.models.ironics import LinkProblem
from inventory.models.recoverability import UNRECOVERABLE
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.restore_pause import is_paused
from inventory.services.capacity.usage import USES, capacity_of
from inventory.services.failover.drill_results import last_standby_drills
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.operations.operation_requests import visible_operations
from inventory.services.operations.totals import DURATION_BUCKETS, ended_totals
from inventory.services.rollouts.rollout_requests import visible_rollouts
from inventory.services.sites import visible_sites
from inventory.services.webhooks.deliveries import backlog
from inventory.services.webhooks.payloads import TEST
from inventory.services.workers import live_workers

OUTCOMES = [state for state in OperationState.values if state not in OPEN_STATES]
RECENT = timedelta(hours=1)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ironyard_{name}", meaning, labels=labels)


def _single(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ironyard_{name}", meaning, value)


class FleetMetrics(Collector):
    """This collector reports what one actor may see.

    It writes out zeros, since an alert cannot compare an absent series.
    """

    def __init__(self, actor: Actor) -> None:
        self.actor, self.now = actor, timezone.now()
        self.operations = visible_operations(actor).prefetch_related(None).order_by()

    def collect(self) -> Iterator[Metric]:
        yield _single("workers", "Workers with a current heartbeat.", live_workers().count())
        yield _single("paused", "1 between a restore and its acceptance.", is_paused())
        for part in (self._hosts, self._ironics, self._queue, self._outcomes, self._durations, self._management):
            yield from part()
        yield from self._rollouts()
        yield from self._capacity()
        if self.actor.may(Role.VIEWER):
            yield from self._webhooks()

    def _age(self, moment: datetime | None) -> float:
        return max(0, round((self.now - moment).total_seconds(), 1)) if moment else 0

    def _hosts(self) -> Iterator[Metric]:
        hosts = _gauge("hosts", "Hosts, by their last stable state.", "site", "state")
        unhealthy = _gauge("hosts_unhealthy", "Hosts that have a health problem.", "site")
        unrecoverable = _gauge("hosts_unrecoverable", "Managed hosts whose BMC password Ironyard lacks.", "site")
        columns = ("site", "state", ~Q(health_problems=[]), UNRECOVERABLE)
        groups = CountableHosts.visible_to(self.actor).groups(*columns, facts={"site", "ironic", "managed", "status"})
        counts: Counter[tuple[int, str]] = Counter()
        for (site_id, state, sick, lost), count, *_ in groups:
            counts.update({(site_id, state): count, (site_id, "sick"): count * sick, (site_id, "lost"): count * lost})
        for site_id, site in visible_sites(self.actor).values_list("pk", "name"):
            for state in HostState.values:
                hosts.add_metric([site, state], counts[site_id, state])
            unhealthy.add_metric([site], counts[site_id, "sick"])
            unrecoverable.add_metric([site], counts[site_id, "lost"])
        yield from (hosts, unhealthy, unrecoverable)

    def _capacity(self) -> Iterator[Metric]:
        labels = ("site", "model", "use")
        hosts = _gauge("capacity_hosts", "Managed hosts that are free, reserved, used or unavailable.", *labels)
        cores = _gauge("capacity_cores", "The logical cores of those hosts.", *labels)
        memory = _gauge("capacity_memory_bytes", "The memory of those hosts.", *labels)
        gpus = _gauge("capacity_gpus", "The GPUs of those hosts.", *labels)
        for row in capacity_of(CountableHosts.visible_to(self.actor)):
            for use in USES:
                amounts, series = getattr(row, use), [row.site, row.model or "unknown", use]
                hosts.add_metric(series, amounts.hosts)
                cores.add_metric(series, amounts.cores)
                memory.add_metric(series, amounts.memory_mb * 2**20)
                gpus.add_metric(series, amounts.gpus)
        yield from (hosts, cores, memory, gpus)

    def _ironics(self) -> Iterator[Metric]:
        status = _gauge("ironic_status", "1 for the status that it has.", "site", "ironic", "status")
        age = _gauge("ironic_data_age_seconds", "Since its last good listing, or its creation.", "site", "ironic")
        stale = _gauge("ironic_stale", "1 while what is known of it is only last known.", "site", "ironic")
        lost = _gauge("ironic_lost_database", "1 while all managed nodes are gone from it.", "site", "ironic")
        empty = _gauge("ironic_empty_at_new_url", "1 while its nodes are not at its changed URL.", "site", "ironic")
        ready = _gauge("ironic_standby_ready", "1 if its standby could take every managed host.", "site", "ironic")
        ironics = list(visible_ironics(self.actor))
        for ironic in ironics:
            labels = [ironic.site.name, ironic.name]
            for each in IronicStatus.values:
                status.add_metric([*labels, each], ironic.status == each)
            age.add_metric(labels, self._age(ironic.last_seen or ironic.created_at))
            stale.add_metric(labels, ironic.stale)
            lost.add_metric(labels, ironic.lost_database)
            empty.add_metric(labels, ironic.empty_at_new_url)
            if ironic.standby and "standby" in ironic.assessment:
                ready.add_metric(labels, ironic.assessment["standby"]["ready"])
        yield from (status, age, stale, lost, empty, ready)
        yield self._links(ironics)
        yield from self._drills(ironics)
        yield from self._warm_copies(ironics)

    def _warm_copies(self, ironics: list[Ironic]) -> Iterator[Metric]:
        wanted = _gauge("warm_copies_wanted", "Its hosts that should have a copy on its standby.", "site", "ironic")
        current = _gauge("warm_copies_current", "Those of them whose copy is current.", "site", "ironic")
        for ironic in ironics:
            counts = ironic.assessment.get("standby", {}).get("warm_copies")
            if counts and ironic.standby and ironic.standby_mode == StandbyMode.WARM:
                wanted.add_metric([ironic.site.name, ironic.name], counts["hosts"])
                current.add_metric([ironic.site.name, ironic.name], counts["current"])
        yield from (wanted, current)

    def _links(self, ironics: list[Ironic]) -> Metric:
        down = _gauge("site_link_down", "1 while the last poll of one of its Ironics found its proxy down.", "site")
        cut_off = {ironic.site.name for ironic in ironics if ironic.link_problem == LinkProblem.DOWN}
        for site in sorted({ironic.site.name for ironic in ironics}):
            down.add_metric([site], site in cut_off)
        return down

    def _drills(self, ironics: list[Ironic]) -> Iterator[Metric]:
        succeeded = _gauge("drill_succeeded", "1 if its last drill succeeded, and 0 if it failed.", "site", "ironic")
        hosts = _gauge("drill_hosts", "The hosts of its last drill, by outcome.", "site", "ironic", "outcome")
        took = _gauge("drill_duration_seconds", "How long its last drill took.", "site", "ironic")
        age = _gauge("drill_age_seconds", "The time since its last drill ended.", "site", "ironic")
        overdue = _gauge("drill_overdue", "1 if it has had no drill for twice its interval.", "site", "ironic")
        drills = last_standby_drills()
        for ironic in ironics:
            labels, drill = [ironic.site.name, ironic.name], drills.get(ironic.pk)
            waited = self.now - (drill.finished_at if drill else ironic.created_at)
            hours = ironic.drill_interval_hours
            overdue.add_metric(labels, hours is not None and waited > timedelta(hours=2 * hours))
            if drill:
                succeeded.add_metric(labels, drill.succeeded)
                took.add_metric(labels, drill.seconds)
                age.add_metric(labels, self._age(drill.finished_at))
                for outcome, count in drill.counts.items():
                    hosts.add_metric([*labels, outcome], count)
        yield from (succeeded, hosts, took, age, overdue)

    def _queue(self) -> Iterator[Metric]:
        counted = self.operations.filter(state__in=OPEN_STATES).values_list("state")
        rows = {state: rest for state, *rest in counted.annotate(Count("pk"), Min("created_at"))}
        unfinished = _gauge("operations_open", "Operations that are queued, running or waiting for a person.", "state")
        for state in OPEN_STATES:
            unfinished.add_metric([state.value], rows.get(state, [0])[0])
        depth, oldest = rows.get(OperationState.QUEUED, [0, None])
        yield unfinished
        yield _single("queue_depth", "Operations that wait to start.", depth)
        yield _single("queue_oldest_age_seconds", "How long the oldest has been queued.", self._age(oldest))

    def _rollouts(self) -> Iterator[Metric]:
        unfinished = _gauge("rollouts_open", "Rollouts that are queued, running or waiting for a person.", "state")
        waiting = _gauge("rollouts_waiting", "Rollouts that wait for a person, by the cause.", "waits_for")
        hosts = _gauge("rollout_hosts", "The hosts of open rollouts.", "state")
        rows = list(visible_rollouts(self.actor).filter(state__in=OPEN_STATES).values("state", "waits_for", "counts"))
        causes = [row["waits_for"] for row in rows if row["state"] == OperationState.WAITING]
        for state in OPEN_STATES:
            unfinished.add_metric([state.value], sum(row["state"] == state for row in rows))
        for cause in WaitsFor.values:
            waiting.add_metric([cause], causes.count(cause))
        for each in RolloutHostState.values:
            hosts.add_metric([each], sum(row["counts"].get(each, 0) for row in rows))
        yield from (unfinished, waiting, hosts)

    def _outcomes(self) -> Iterator[Metric]:
        total = CounterMetricFamily("ironyard_operations", "Operations that have ended.", labels=["kind", "outcome"])
        recent = _gauge("operations_last_hour", "Operations that ended in the last hour.", "kind", "outcome")
        ended = self.operations.filter(state__in=OUTCOMES, finished_at__gte=self.now - RECENT)
        lately = {(kind, state): n for kind, state, n in ended.values_list("kind", "state").annotate(n=Count("pk"))}
        for labels in sorted({(kind, outcome) for kind in ACTIONS for outcome in OUTCOMES} | self._totals.keys()):
            total.add_metric(labels, self._totals.get(labels, Counter())["ended"])
            recent.add_metric(labels, lately.get(labels, 0))
        yield from (total, recent)

    def _durations(self) -> Iterator[Metric]:
        durations = HistogramMetricFamily(
            "ironyard_operation_duration_seconds", "From start to end, of those that succeeded.", labels=["kind"]
        )
        for (kind, state), totals in sorted(self._totals.items()):
            if state == OperationState.SUCCEEDED and totals["started"]:
                buckets = [(floatToGoString(top), totals[f"le{top}"]) for top in DURATION_BUCKETS]
                durations.add_metric([kind], [*buckets, ("+Inf", totals["started"])], totals["microseconds"] / 1e6)
        yield durations

    @cached_property
    def _totals(self) -> dict[tuple[str, str], Counter[str]]:
        return ended_totals(self.actor)

    def _management(self) -> Iterator[Metric]:
        meaning = "1 for the status that it has; unknown if it has not been asked lately."
        status = _gauge("management_cluster_status", meaning, "management_cluster", "status")
        for management in visible_management_clusters(self.actor):
            present = ManagementStatus.UNKNOWN if is_silent(management) else management.status
            for each in ManagementStatus.values:
                status.add_metric([management.name, each], present == each)
        yield status

    def _webhooks(self) -> Iterator[Metric]:
        waiting = backlog().aggregate(count=Count("pk"), oldest=Min("created_at"))
        failed = Delivery.objects.filter(state=DeliveryState.FAILED, webhook__enabled=True).exclude(type=TEST)
        yield _single("webhook_backlog", "Deliveries that no receiver has taken yet.", waiting["count"])
        yield _single("webhook_oldest_age_seconds", "How long the oldest has waited.", self._age(waiting["oldest"]))
        yield _single("webhook_given_up", "Deliveries whose every attempt failed.", failed.count())
