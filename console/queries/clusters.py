"""This module summarizes clusters' machines and quorum, in as few queries for many clusters as for one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from inventory.models import Cluster, ClusterState, Host, Operation
from inventory.policy.actions import kinds_where
from inventory.policy.clusters import outdated, resilience, topology
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER
from inventory.policy.clusters.quorum import control_plane_size
from inventory.policy.clusters.resilience import Remainder, Standing


class StatusStyle(NamedTuple):
    words: str
    tone: str
    icon: str


KEPT = StatusStyle("Kept", "good", "check-circle")
NO_SPARE = StatusStyle("Kept, none to spare", "warning", "exclamation-triangle")
LOST = StatusStyle("Lost", "bad", "x-circle")
NOT_KNOWN = StatusStyle("Not known", "neutral", "question-mark-circle")
NOT_RUNNING = StatusStyle("Not running", "neutral", "minus-circle")
NO_CONTROL_PLANE = StatusStyle("No control plane", "neutral", "minus-circle")


def _quorum_style(left: Remainder, unknown: int) -> StatusStyle:
    """Return how to show the quorum, given that `unknown` more control-plane machines may be up."""
    if left.keeps_quorum is None:
        return NO_CONTROL_PLANE
    if left.control_plane > left.quorum:
        return KEPT
    if unknown and left.control_plane + unknown >= left.quorum:
        return NOT_KNOWN
    return NO_SPARE if left.keeps_quorum else LOST


@dataclass
class ClusterSummary:
    cluster: Cluster
    hosts: list[Host]

    @cached_property
    def standings(self) -> list[Standing]:
        return topology.standings_now(self.cluster, self.hosts)

    @cached_property
    def now(self) -> Remainder:
        """Return what the cluster has up now or, if it does not run, what it would have."""
        return resilience.remainder(self.standings, self.control_plane_size)

    @cached_property
    def control_plane_size(self) -> int:
        return control_plane_size(self.cluster, self.hosts)

    @property
    def lacks_members(self) -> bool:
        """Return whether a member was erased or forgotten. Machines that a scale has yet to add do not count."""
        if len(self.control_plane) >= self.control_plane_size:
            return False
        kinds = kinds_where(lambda action: action.resizes)
        scales = Operation.objects.filter(cluster=self.cluster, kind__in=kinds).exclude(state="cancelled")
        return scales.order_by("-created_at").values_list("state", flat=True).first() in (None, "succeeded")

    @property
    def runs(self) -> bool:
        return self.cluster.state == ClusterState.RUNNING

    @cached_property
    def control_plane(self) -> list[Host]:
        """Return the control-plane hosts. In a cluster that runs, only those that have joined it count."""
        return [h for h in self.hosts if h.role == CONTROL_PLANE and (h.machine.joined or not self.runs)]

    @cached_property
    def workers(self) -> list[Host]:
        return [host for host in self.hosts if host.role == WORKER]

    @cached_property
    def up(self) -> list[Host]:
        return [host for host in self.hosts if topology.serves(self.cluster, host)]

    @property
    def control_plane_up(self) -> int:
        return sum(host.role == CONTROL_PLANE for host in self.up)

    @property
    def workers_up(self) -> int:
        return len(self.up) - self.control_plane_up

    @cached_property
    def unknown(self) -> list[Host]:
        """Return the running hosts whose power no Ironic has reported yet, as just after a cluster is adopted."""
        return [host for host in self.hosts if self.runs and host.running and not (host.power or host.maintenance)]

    @cached_property
    def compared(self) -> dict[Host, outdated.Comparison]:
        return outdated.compare_all(self.cluster, self.hosts)

    @cached_property
    def updates(self) -> dict[str, int]:
        return outdated.count_states(self.compared)

    @cached_property
    def differences(self) -> dict[str, int]:
        """Return how many machines are outdated for each cause."""
        return dict(Counter(cause.value for each in self.compared.values() for cause in each.differences))

    @cached_property
    def images(self) -> list[tuple[str | None, int]]:
        return Counter(host.image_name for host in self.hosts if host.machine.joined).most_common()

    @property
    def stale(self) -> int:
        return sum(host.stale for host in self.hosts)

    @property
    def quorum_is_stale(self) -> bool:
        return self.runs and any(host.stale for host in self.control_plane)

    @property
    def quorum(self) -> StatusStyle:
        return self.quorum_of(self.now, self.unknown) if self.runs else NOT_RUNNING

    def quorum_of(self, left: Remainder, unknown: list[Host]) -> StatusStyle:
        style = _quorum_style(left, sum(host.role == CONTROL_PLANE for host in unknown))
        # An API server that has stopped answering must not make the quorum look better than before.
        doubtful = self.quorum_is_stale or (self.cluster.kubernetes and self.cluster.kubernetes.stale)
        return style._replace(tone="neutral") if style == KEPT and doubtful else style


def summaries_of(clusters: Sequence[Cluster], **only: str) -> list[ClusterSummary]:
    """Return a summary of each cluster without its capacity, for which every host's hardware would have to be read."""
    hosts = Host.objects.filter(cluster__in=clusters, **only).defer("hardware").order_by("role", "machine__number")
    by_cluster = defaultdict(list)
    for host in hosts.select_related("site", "ironic", "failure_domain", "machine"):
        host.hardware = None
        by_cluster[host.cluster_id].append(host)
    return [ClusterSummary(cluster, by_cluster[cluster.pk]) for cluster in clusters]
