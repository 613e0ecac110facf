"""How clusters stand: their machines and quorum, in as few queries for many as for one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from inventory import cluster_view, resilience
from inventory.models import Cluster, ClusterState, Host
from inventory.placement import CONTROL_PLANE, WORKER
from inventory.resilience import Remainder, Standing


class Look(NamedTuple):
    words: str
    tone: str
    icon: str


KEPT = Look("Kept", "good", "check-circle")
NO_SPARE = Look("Kept, none to spare", "warning", "exclamation-triangle")
LOST = Look("Lost", "bad", "x-circle")
NOT_KNOWN = Look("Not known", "neutral", "question-mark-circle")
NOT_RUNNING = Look("Not running", "neutral", "minus-circle")
NO_CONTROL_PLANE = Look("No control plane", "neutral", "minus-circle")


def _quorum_look(left: Remainder, unknown: int) -> Look:
    """`unknown` more control-plane machines may be up."""
    if left.keeps_quorum is None:
        return NO_CONTROL_PLANE
    if left.control_plane > left.quorum:
        return KEPT
    if unknown and left.control_plane + unknown >= left.quorum:
        return NOT_KNOWN
    return NO_SPARE if left.keeps_quorum else LOST


@dataclass
class Outlook:
    cluster: Cluster
    hosts: list[Host]

    @cached_property
    def standings(self) -> list[Standing]:
        return cluster_view.standings_now(self.cluster, self.hosts)

    @cached_property
    def now(self) -> Remainder:
        """For a cluster that does not run, what it would have."""
        return resilience.remainder(self.standings)

    @property
    def runs(self) -> bool:
        return self.cluster.state == ClusterState.RUNNING

    @cached_property
    def control_plane(self) -> list[Host]:
        """Those that count towards the size of the quorum."""
        return [h for h in self.hosts if h.role == CONTROL_PLANE and (h.machine.joined or not self.runs)]

    @cached_property
    def workers(self) -> list[Host]:
        return [host for host in self.hosts if host.role == WORKER]

    @cached_property
    def up(self) -> list[Host]:
        return [host for host in self.hosts if cluster_view.serves(self.cluster, host)]

    @property
    def control_plane_up(self) -> int:
        return sum(host.role == CONTROL_PLANE for host in self.up)

    @property
    def workers_up(self) -> int:
        return len(self.up) - self.control_plane_up

    @cached_property
    def unknown(self) -> list[Host]:
        """They run a system, and no Ironic has told of their power: an adopted cluster's, at first."""
        return [host for host in self.hosts if self.runs and host.running and not (host.power or host.maintenance)]

    @property
    def stale(self) -> int:
        return sum(host.stale for host in self.hosts)

    @property
    def quorum_is_stale(self) -> bool:
        return self.runs and any(host.stale for host in self.control_plane)

    @property
    def quorum(self) -> Look:
        return self.quorum_of(self.now, self.unknown) if self.runs else NOT_RUNNING

    def quorum_of(self, left: Remainder, unknown: list[Host]) -> Look:
        look = _quorum_look(left, sum(host.role == CONTROL_PLANE for host in unknown))
        # An API server that has stopped answering must not make the quorum look better than before.
        doubtful = self.quorum_is_stale or (self.cluster.kubernetes and self.cluster.kubernetes.stale)
        return look._replace(tone="neutral") if look == KEPT and doubtful else look


def outlooks(clusters: Sequence[Cluster], **only: str) -> list[Outlook]:
    """They leave out capacity, for which every host's hardware would have to be read."""
    hosts = Host.objects.filter(cluster__in=clusters, **only).defer("hardware").order_by("role", "machine__number")
    by_cluster = defaultdict(list)
    for host in hosts.select_related("site", "ironic", "failure_domain", "machine"):
        host.hardware = None
        by_cluster[host.cluster_id].append(host)
    return [Outlook(cluster, by_cluster[cluster.pk]) for cluster in clusters]
