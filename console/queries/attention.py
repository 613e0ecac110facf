"""This module lists what needs a person, the most urgent first. Each concern links to where it can be fixed."""

from collections.abc import Iterator
from datetime import timedelta
from typing import cast

from django.db.models import Count, Exists, F, Min, OuterRef, Q, QuerySet
from django.db.models.lookups import Exact
from django.urls import reverse, reverse_lazy
from django.utils import timezone
from django.utils.text import slugify

from console.queries.census import Census, IronicRow
from console.queries.clusters import LOST, NO_SPARE, summaries_of
from console.queries.concern import MOST_HOSTS, Concern, Link, counted
from console.queries.conductors import stopped_conductors
from console.queries.dead_links import dead_links
from console.queries.failing_webhooks import webhook_concerns
from console.queries.freshness import is_silent
from console.queries.split_brain import split_brains
from console.queries.waiting_rollouts import rollout_concerns
from inventory.metal3.domains import domain_report
from inventory.metal3.management_clusters import visible_management_clusters, visible_resources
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
from inventory.models.ironics import LinkProblem
from inventory.models.recoverability import UNRECOVERABLE
from inventory.nodes.node_states import IN_USE
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, kinds_where
from inventory.policy.clusters.placement import CONTROL_PLANE
from inventory.policy.moves.bmc_fencing import unfenced_moves
from inventory.policy.steps import FENCE_BMC
from inventory.services.backup.restores import RESTORED
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.ironics.ironic_records import visible_drift
from inventory.services.operations.operation_requests import visible_operations

RECENT = timedelta(hours=24)
MOST_OPERATIONS = 4
RUNNING = Q(state=HostState.PROVISIONED) | Q(marked_running=True)
# The record of a failed host is behind if its node is in use, or if a restore cut its operation short.
MAY_RUN = Q(node_state__in=IN_USE) | Q(error_code=RESTORED) | Q(protected=True)


def concerns(actor: Actor, census: Census) -> list[Concern]:
    found = [
        *split_brains(actor),
        *dead_links(census.ironics),
        *(concern for row in census.ironics for concern in _outages(row)),
        *stopped_conductors(actor),
        *_unreconciled(actor),
        *_quorums(actor),
        *_waiting(actor),
        *rollout_concerns(actor),
        *_failed(actor),
        *_hosts(actor),
        *_failing_resources(actor),
        *_in_the_agent(actor),
        *(concern for row in census.ironics for concern in _risks(row)),
        *_lopsided(actor),
        *_drift(actor),
        *webhook_concerns(actor),
    ]
    return sorted(found, key=lambda concern: concern.tone != "bad")


def _outages(row: IronicRow) -> Iterator[Concern]:
    ironic = row.ironic
    page = cast(str, reverse_lazy("ironic", args=[ironic.name]))
    if (ironic.stale or ironic.status != IronicStatus.UP) and ironic.link_problem != LinkProblem.DOWN:
        down = ironic.status == IronicStatus.DOWN
        words = f"is {ironic.status}"
        detail = [ironic.status_detail]
        if ironic.status in (IronicStatus.UP, IronicStatus.UNKNOWN):
            words = "has not been asked lately" if ironic.status == IronicStatus.UP else "has not been reached yet"
            detail = ["If this lasts, check that Ironyard's worker is running."]
        remedy = Link("Fix or fail over" if down and row.tally.managed and not ironic.link_problem else "See why", page)
        if ironic.access_problem:
            words = ironic.get_access_problem_display()
            detail.append("It is alive, so it is not failed over automatically.")
            remedy = Link("Edit the connection", reverse("ironic-edit", args=[ironic.name]))
        if row.tally.stale:
            detail.append(f"What is shown of its {counted(row.tally.stale, 'host')} is last known.")
        if note := ironic.assessment.get("auto_failover"):
            detail.append(f"Automatic failover holds back: {note}")
        yield Concern(
            f"ironic-{ironic.pk}",
            "bad" if down or ironic.access_problem else "warning",
            "x-circle" if down else "exclamation-triangle",
            f"{ironic} in {ironic.site} {words}",
            " ".join(detail),
            remedy,
            ironic.last_seen,
            "last seen",
        )
    if ironic.empty_at_new_url:
        title, cause = f"{ironic} has none of its nodes since its URL changed", "The URL may name another Ironic."
        yield Concern(f"url-{ironic.pk}", "bad", "link", title, cause, Link("Check the URL", page))
    if ironic.lost_database:
        title, detail_text = f"{ironic} has lost its database", "All of Ironyard's nodes are gone from it."
        yield Concern(f"lost-{ironic.pk}", "bad", "circle-stack", title, detail_text, Link("Recover it", page))
    for place, group in enumerate(ironic.assessment.get("groups", [])):
        name = f"group {group['conductor_group']}" if group["conductor_group"] else "the default group"
        yield Concern(
            f"group-{ironic.pk}-{place}",
            "bad",
            "user-group",
            f"{ironic} has no live conductor in {name}",
            f"Nothing can be done to {counted(group['hosts'], 'host')} until one returns, or they change group.",
            Link("Regroup", f"{page}#conductors"),
        )


def _risks(row: IronicRow) -> Iterator[Concern]:
    ironic, readiness = row.ironic, row.ironic.assessment.get("standby")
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
    running = running.exclude(operation__kind__in=kinds_where(lambda action: action.ends_quorum or action.power_only))
    for each in summaries_of(list(running), role=CONTROL_PLANE):
        down = [host for host in each.control_plane if host not in each.up]
        # A control plane of one or two never has a machine to spare, which its page says.
        if each.quorum in (LOST, NO_SPARE) and (down or each.lacks_members):
            words = "has lost its quorum" if each.quorum == LOST else "is one machine from losing its quorum"
            counts = f"{each.control_plane_up} of its {each.control_plane_size} control-plane machines are up"
            down = [host for host in each.hosts if host not in each.up]
            counts += f"{', as last known' * each.quorum_is_stale}, and it needs {each.now.quorum}."
            yield Concern(
                f"quorum-{each.cluster.pk}",
                each.quorum.tone,
                "cube-transparent",
                f"Cluster {each.cluster} {words}",
                f"{counts} Not up:" if down else counts,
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
            f"{counted(count, 'BareMetalHost')} in {name} {'reports' if count == 1 else 'report'} an error",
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
    action = ACTIONS[operation.kind]
    return f"{action.title}{' a machine of' * action.on_one_machine} {subject}"


def _waiting(actor: Actor) -> Iterator[Concern]:
    waiting = _operations(actor).filter(state=OperationState.WAITING)
    for failover in _operations(actor).filter(state=OperationState.RUNNING, plan__has_key=FENCE_BMC):
        moves = unfenced_moves(failover)
        if count := moves.count():
            waiting = waiting.exclude(pk__in=moves.values("pk"))
            yield Concern(
                f"operation-{failover.pk}",
                "bad",
                "hand-raised",
                f"{_asked(failover)}: {counted(count, 'host')} could not be fenced",
                f"Make sure that {failover.subject_name} is stopped. One confirmation covers them all.",
                Link("Confirm or cancel", reverse("operation", args=[failover.pk])),
                failover.created_at,
                "asked",
            )
    for operation in waiting.order_by("created_at")[:MOST_OPERATIONS]:
        yield Concern(
            f"operation-{operation.pk}",
            "bad" if ACTIONS[operation.kind].fails_over else "warning",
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
    fixing = later.filter(Q(kind=OuterRef("kind")) | Q(kind__in=kinds_where(lambda action: action.resolves_failures)))
    failed = (
        _operations(actor)
        .filter(state=OperationState.FAILED, finished_at__gte=timezone.now() - RECENT)
        .filter(Q(host__isnull=False) | Q(cluster__isnull=False) | Q(subject_type="ironic", ironic__isnull=False))
        .filter(~Exists(fixing))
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
        title = counted(count - MOST_OPERATIONS, f"more {state} operation")
        yield Concern(f"more-{state}", tone, icon, title, "", Link("List them", f"/operations/?state={state}"))


def _hosts(actor: Actor) -> Iterator[Concern]:
    hosts, listed = actor.visible(Host.objects.all()), reverse("hosts")
    failed = hosts.filter(state=HostState.FAILED)
    yield from _some_hosts(
        failed.filter(MAY_RUN),
        "failed but possibly running",
        ("warning", "exclamation-triangle"),
        "Find out what each machine runs. Adopting one that runs keeps it as it is.",
        Link("List them", f"{listed}?state=failed"),
    )
    yield from _some_hosts(
        failed.exclude(MAY_RUN),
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
        "Without its BMC password and its driver's other secrets, Ironyard cannot move a host or fail it over.",
        Link("Set the passwords", f"{listed}?recoverable=false"),
    )


def _some_hosts(hosts: QuerySet[Host], word: str, style: tuple[str, str], detail: str, remedy: Link) -> list[Concern]:
    first = hosts.order_by("name").values_list("name", "pk")[:MOST_HOSTS]
    named, count = [Link(name, reverse("host", args=[pk])) for name, pk in first], hosts.count()
    title = counted(count, f"{word} host")
    return (
        [Concern(f"hosts-{slugify(word)}", *style, title, detail, remedy, hosts=named, more=count - len(named))]
        if count
        else []
    )


def _in_the_agent(actor: Actor) -> Iterator[Concern]:
    discovered = visible_drift(actor).filter(kind=DriftKind.DISCOVERED, host__in=Host.objects.filter(RUNNING))
    by_ironic = discovered.values_list("ironic__name").annotate(Count("host", distinct=True), Min("since"))
    for name, count, since in by_ironic.order_by("ironic__name"):
        yield Concern(
            f"sighted-{name}",
            "bad",
            "viewfinder-circle",
            f"{name} has seen {counted(count, 'running host')} boot the agent",
            "Such a machine may not be running its own system.",
            Link("See which", reverse("ironic", args=[name]) + "#drift"),
            since,
            "first seen",
        )


def _drift(actor: Actor) -> Iterator[Concern]:
    # A lost database is one concern, not one more for its missing nodes.
    drift = visible_drift(actor).exclude(kind="missing", ironic__lost_database=True)
    drift = drift.exclude(kind="missing", ironic__empty_at_new_url=True)
    # A discovered node is harmless, or else a concern of its own.
    drift = drift.exclude(kind=DriftKind.DISCOVERED)
    for name, count, since in drift.values_list("ironic__name").annotate(Count("pk"), Min("since")).order_by("ironic"):
        yield Concern(
            f"drift-{name}",
            "warning",
            "arrows-right-left",
            f"Drift on {name}: {counted(count, 'node')}",
            "The Ironic and Ironyard's records differ. Ironyard does not fix this by itself.",
            Link("Compare", reverse("ironic", args=[name]) + "#drift"),
            since,
            "first seen",
        )
