"""What needs a person, the most urgent first. Each concern leads to where it is mended."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Exists, F, Min, OuterRef, Q, QuerySet
from django.db.models.lookups import Exact
from django.urls import reverse
from django.utils import timezone

from console.fleet.census import Census, IronicRow
from console.fleet.clusters import LOST, NO_SPARE, outlooks
from console.fleet.freshness import is_silent
from inventory.access import Actor
from inventory.actions import ACTIONS
from inventory.metal3.domains import domain_report
from inventory.models import (
    ClusterState,
    DriftKind,
    Host,
    HostState,
    IronicStatus,
    ManagementStatus,
    Operation,
    OperationState,
    Role,
)
from inventory.placement import CONTROL_PLANE
from inventory.recoverability import UNRECOVERABLE
from inventory.services.clusters import visible_clusters
from inventory.services.ironics import visible_drift
from inventory.services.management import visible_management_clusters, visible_resources
from inventory.services.operations import visible_operations

RECENT = timedelta(hours=24)
MOST_OPERATIONS = 4
MOST_HOSTS = 8
RUNNING = Q(state=HostState.PROVISIONED) | Q(marked_running=True)


class Link(NamedTuple):
    words: str
    address: str


@dataclass(frozen=True)
class Concern:
    id: str
    tone: str
    icon: str
    title: str
    detail: str
    remedy: Link
    since: datetime | None = None
    since_words: str = ""
    hosts: list[Link] = field(default_factory=list)
    more: int = 0


def concerns(actor: Actor, census: Census) -> list[Concern]:
    found = [
        *(concern for row in census.ironics for concern in _outages(row)),
        *_unreconciled(actor),
        *_quorums(actor),
        *_waiting(actor),
        *_failed(actor),
        *_hosts(actor),
        *_failing_resources(actor),
        *_in_the_agent(actor),
        *(concern for row in census.ironics for concern in _risks(row)),
        *_lopsided(actor),
        *_drift(actor),
    ]
    return sorted(found, key=lambda concern: concern.tone != "bad")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _outages(row: IronicRow) -> Iterator[Concern]:
    ironic, page = row.ironic, reverse("ironic", args=[row.ironic.name])
    if ironic.stale or ironic.status != IronicStatus.UP:
        down = ironic.status == IronicStatus.DOWN
        words = f"is {ironic.status}"
        detail = [ironic.status_detail]
        if ironic.status in (IronicStatus.UP, IronicStatus.UNKNOWN):
            words = "has not been asked lately" if ironic.status == IronicStatus.UP else "has not been reached yet"
            detail = ["If this lasts, check that Ironyard's worker is running."]
        if row.tally.stale:
            detail.append(f"What is shown of its {_counted(row.tally.stale, 'host')} is last known.")
        if note := ironic.outlook.get("auto_failover"):
            detail.append(f"Automatic failover holds back: {note}")
        yield Concern(
            f"ironic-{ironic.pk}",
            "bad" if down else "warning",
            "x-circle" if down else "exclamation-triangle",
            f"{ironic} in {ironic.site} {words}",
            " ".join(detail),
            Link("Mend or fail over" if down and row.tally.managed else "See why", page),
            ironic.last_seen,
            "last seen",
        )
    if ironic.lost_database:
        title, detail_text = f"{ironic} has lost its database", "All of Ironyard's nodes are gone from it."
        yield Concern(f"lost-{ironic.pk}", "bad", "circle-stack", title, detail_text, Link("Recover it", page))
    for place, group in enumerate(ironic.outlook.get("groups", [])):
        name = f"group {group['conductor_group']}" if group["conductor_group"] else "the default group"
        yield Concern(
            f"group-{ironic.pk}-{place}",
            "bad",
            "user-group",
            f"{ironic} has no live conductor in {name}",
            f"Nothing can be done to {_counted(group['hosts'], 'host')} until one returns, or they change group.",
            Link("Regroup", f"{page}#conductors"),
        )


def _risks(row: IronicRow) -> Iterator[Concern]:
    ironic, readiness = row.ironic, row.ironic.outlook.get("standby")
    if ironic.standby and readiness and not readiness["ready"]:
        yield Concern(
            f"standby-{ironic.pk}",
            "warning",
            "shield-exclamation",
            f"{ironic.standby} is not ready to stand in for {ironic}",
            " ".join(readiness["problems"][:2]),
            Link("See why", reverse("ironic", args=[ironic.name]) + "#standby"),
        )


def _quorums(actor: Actor) -> Iterator[Concern]:
    running = visible_clusters(actor).filter(state=ClusterState.RUNNING)
    # These end a quorum on purpose, or are about to bring it back.
    running = running.exclude(operation__kind__in=("stop_cluster", "start_cluster", "delete_cluster"))
    for each in outlooks(list(running), role=CONTROL_PLANE):
        down = [host for host in each.control_plane if host not in each.up]
        # A control plane of one or two never has a machine to spare, which its page says.
        if each.quorum in (LOST, NO_SPARE) and down:
            words = "has lost its quorum" if each.quorum == LOST else "is one machine from losing its quorum"
            counts = f"{each.control_plane_up} of its {len(each.control_plane)} control-plane machines are up"
            yield Concern(
                f"quorum-{each.cluster.pk}",
                each.quorum.tone,
                "cube-transparent",
                f"Cluster {each.cluster} {words}",
                f"{counts}{', as last known' * each.quorum_is_stale}, and it needs {each.now.quorum}. Not up:",
                Link("See the cluster", reverse("cluster", args=[each.cluster.name])),
                hosts=[Link(host.name, reverse("host", args=[host.pk])) for host in down],
            )


def _unreconciled(actor: Actor) -> Iterator[Concern]:
    for management in visible_management_clusters(actor):
        down, detail = management.status == ManagementStatus.DOWN, management.status_detail
        words = "is down" if down else "is held by a baremetal-operator"
        if is_silent(management) or management.status == ManagementStatus.UNKNOWN:
            words = "has not been asked lately" if is_silent(management) else "has not been reached yet"
            detail = "If this lasts, check that Ironyard's worker is running."
        elif management.status == ManagementStatus.UP:
            continue
        yield Concern(
            f"management-{management.pk}",
            "bad" if down else "warning",
            "x-circle" if down else "exclamation-triangle",
            f"Management cluster {management} {words}",
            f"Its BareMetalHosts are not reconciled. {detail}",
            Link("See why", reverse("management", args=[management.name])),
            management.last_seen if down or is_silent(management) else None,
            "last seen",
        )


def _failing_resources(actor: Actor) -> Iterator[Concern]:
    failing = visible_resources(actor).exclude(problem="")
    counts = failing.order_by("management_cluster__name").values_list("management_cluster__name").annotate(Count("pk"))
    for name, count in counts:
        first = list(failing.filter(management_cluster__name=name)[:MOST_HOSTS])
        hosts = [each.host for each in first if hasattr(each, "host")]
        # Its page is for those who see all sites.
        remedy = Link("List its hosts", reverse("hosts", query={"management_cluster": name}))
        if actor.may(Role.VIEWER):
            remedy = Link("List them", reverse("management", args=[name], query={"failing": "true"}))
        yield Concern(
            f"resources-{name}",
            "warning",
            "cloud",
            f"{_counted(count, 'BareMetalHost')} in {name} {'reports' if count == 1 else 'report'} an error",
            f"{first[0].namespace}/{first[0].name}: {first[0].problem}" if first else "",
            remedy,
            hosts=[Link(host.name, reverse("host", args=[host.pk])) for host in hosts],
            more=count - len(hosts),
        )


def _lopsided(actor: Actor) -> Iterator[Concern]:
    for management in visible_management_clusters(actor).filter(resources__control_plane=True).distinct():
        for cluster in domain_report(management)["clusters"]:
            if cluster["risks"]:
                name = f"{cluster['namespace']}/{cluster['name']}"
                yield Concern(
                    f"lopsided-{management.pk}-{name}",
                    "warning",
                    "shield-exclamation",
                    f"The control plane of {name} in {management} has its quorum in one domain",
                    " ".join(cluster["risks"]),
                    Link("See the domains", reverse("management", args=[management.name]) + "#domains"),
                )


def _operations(actor: Actor) -> QuerySet[Operation]:
    return visible_operations(actor).select_related(None).prefetch_related(None)


def _asked(operation: Operation) -> str:
    subject = f"cluster {operation.subject_name}" if operation.subject_type == "cluster" else operation.subject_name
    return f"{ACTIONS[operation.kind].title}{' a machine of' * (operation.kind == 'replace_machine')} {subject}"


def _waiting(actor: Actor) -> Iterator[Concern]:
    waiting = _operations(actor).filter(state=OperationState.WAITING)
    for operation in waiting.order_by("created_at")[:MOST_OPERATIONS]:
        yield Concern(
            f"operation-{operation.pk}",
            "bad" if operation.kind == "failover" else "warning",
            "hand-raised",
            f"{_asked(operation)}: waiting for a person",
            operation.note,
            Link("Confirm or cancel", reverse("operation", args=[operation.pk])),
            operation.created_at,
            "asked",
        )
    yield from _the_rest(waiting.count(), "waiting", "warning", "hand-raised")


def _failed(actor: Actor) -> Iterator[Concern]:
    same_subject = Operation.objects.filter(subject_type=OuterRef("subject_type"), subject_id=OuterRef("subject_id"))
    later = same_subject.filter(created_at__gt=OuterRef("created_at"))
    # Switching power or maintenance mends no other kind of failure.
    mending = later.filter(Q(kind=OuterRef("kind")) | ~Q(kind__in=["power", "maintenance"]))
    failed = (
        _operations(actor)
        .filter(state=OperationState.FAILED, finished_at__gte=timezone.now() - RECENT)
        .filter(Q(host__isnull=False) | Q(cluster__isnull=False) | Q(subject_type="ironic", ironic__isnull=False))
        .filter(~Exists(mending))
        .exclude(error_code="superseded")
    )
    # What was asked of an Ironic or a cluster comes before the failures of its hosts.
    for operation in failed.order_by(Exact(F("subject_type"), "host"), "-finished_at")[:MOST_OPERATIONS]:
        yield Concern(
            f"operation-{operation.pk}",
            "bad",
            "x-circle",
            f"{_asked(operation)}: failed",
            operation.error_detail,
            Link("Steps and retry", reverse("operation", args=[operation.pk])),
            operation.finished_at,
        )
    yield from _the_rest(failed.count(), "failed", "bad", "x-circle")


def _the_rest(count: int, state: str, tone: str, icon: str) -> Iterator[Concern]:
    if count > MOST_OPERATIONS:
        title = _counted(count - MOST_OPERATIONS, f"more {state} operation")
        yield Concern(f"more-{state}", tone, icon, title, "", Link("List them", f"/operations/?state={state}"))


def _hosts(actor: Actor) -> Iterator[Concern]:
    hosts, listed = actor.visible(Host.objects.all()), reverse("hosts")
    yield from _some_hosts(
        hosts.filter(state=HostState.FAILED),
        "failed",
        ("bad", "x-circle"),
        "The disks may be half written. Clean, provision or deprovision each.",
        Link("List them", f"{listed}?state=failed"),
    )
    unhealthy = hosts.exclude(health_problems=[])
    critical = unhealthy.filter(health_problems__contains=[{"severity": "critical"}]).exists()
    yield from _some_hosts(
        unhealthy,
        "unhealthy",
        ("bad" if critical else "warning", "heart"),
        "A BMC reports trouble or cannot be reached, the power does not obey, or a part is gone.",
        Link("List them", f"{listed}?healthy=false"),
    )
    yield from _some_hosts(
        hosts.filter(UNRECOVERABLE),
        "unrecoverable",
        ("warning", "key"),
        "Without its BMC password, Ironyard cannot move a host or fail it over.",
        Link("Set the passwords", f"{listed}?recoverable=false"),
    )


def _some_hosts(hosts: QuerySet[Host], word: str, look: tuple[str, str], detail: str, remedy: Link) -> list[Concern]:
    first = hosts.order_by("name").values_list("name", "pk")[:MOST_HOSTS]
    named, count = [Link(name, reverse("host", args=[pk])) for name, pk in first], hosts.count()
    title = _counted(count, f"{word} host")
    return (
        [Concern(f"hosts-{word}", *look, title, detail, remedy, hosts=named, more=count - len(named))] if count else []
    )


def _in_the_agent(actor: Actor) -> Iterator[Concern]:
    sightings = visible_drift(actor).filter(kind=DriftKind.DISCOVERED, host__in=Host.objects.filter(RUNNING))
    by_ironic = sightings.values_list("ironic__name").annotate(Count("host", distinct=True), Min("since"))
    for name, count, since in by_ironic.order_by("ironic__name"):
        yield Concern(
            f"sighted-{name}",
            "bad",
            "viewfinder-circle",
            f"{name} has seen {_counted(count, 'running host')} boot the agent",
            "Such a machine may not be running its own system.",
            Link("See which", reverse("ironic", args=[name]) + "#drift"),
            since,
            "first seen",
        )


def _drift(actor: Actor) -> Iterator[Concern]:
    # A lost database is one concern, not one more for its missing nodes.
    drift = visible_drift(actor).exclude(kind="missing", ironic__lost_database=True)
    # A sighting is harmless, or else a concern of its own.
    drift = drift.exclude(kind=DriftKind.DISCOVERED)
    for name, count, since in drift.values_list("ironic__name").annotate(Count("pk"), Min("since")).order_by("ironic"):
        yield Concern(
            f"drift-{name}",
            "warning",
            "arrows-right-left",
            f"Drift on {name}: {_counted(count, 'node')}",
            "The Ironic and Ironyard's records differ. Nothing is mended unasked.",
            Link("Compare", reverse("ironic", args=[name]) + "#drift"),
            since,
            "first seen",
        )
