"""The drawing shows a cluster's machines by site and failure domain, and which of them a loss would take."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from console.queries.cluster_nodes import NOT_READY, node_note
from console.queries.clusters import ClusterSummary, StatusStyle
from console.queries.health import title_of, worst_of
from console.queries.racks import naturally
from inventory.models import Host, HostState
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import Difference
from inventory.policy.clusters.placement import Domain
from inventory.policy.clusters.quorum import is_up
from inventory.policy.clusters.resilience import Scenario

_KINDS = {"site": "Site", "failure_domain": "Domain", "ironic": "Ironic"}


@dataclass(frozen=True)
class Loss:
    scenario: Scenario
    summary: ClusterSummary

    @property
    def key(self) -> str:
        return f"{self.scenario.kind}:{self.scenario.name}"

    @property
    def kind(self) -> str:
        return _KINDS[self.scenario.kind]

    @property
    def stops_machines(self) -> bool:
        return self.scenario.kind != "ironic"

    @property
    def quorum(self) -> StatusStyle:
        spared = [host for host in self.summary.unknown if not (self.stops_machines and self.takes(host))]
        return self.summary.quorum_of(self.scenario.left, spared)

    @property
    def percent_left(self) -> int | None:
        """Return the percentage of the workers now up that would be left, or None if none is up."""
        workers = self.summary.now.workers
        return 100 * self.scenario.left.workers // workers if workers else None

    def takes(self, host: Host) -> bool:
        places = {"site": host.site, "failure_domain": topology.domain_of(host), "ironic": host.ironic or ""}
        return str(places[self.scenario.kind]) == self.scenario.name


class Tile(NamedTuple):
    host: Host
    condition: StatusStyle
    # Whatever else is worth knowing of it, each on a line of its own.
    notes: list[StatusStyle]
    affected: bool


class DomainBox(NamedTuple):
    domain: Domain
    tiles: list[Tile]
    workers_only: bool

    @property
    def ironics(self) -> list[str]:
        return sorted({tile.host.ironic.name for tile in self.tiles if tile.host.ironic})


class SiteBox(NamedTuple):
    name: str
    domains: list[DomainBox]

    @property
    def machines(self) -> int:
        return sum(len(box.tiles) for box in self.domains)


def losses_of(summary: ClusterSummary) -> list[Loss]:
    scenarios = topology.what_if(summary.cluster, summary.hosts)
    scenarios.sort(key=lambda each: (list(_KINDS).index(each.kind), naturally(each.name)))
    return [Loss(scenario, summary) for scenario in scenarios]


def draw(summary: ClusterSummary, loss: Loss | None) -> list[SiteBox]:
    """Arrange the cluster's machines by site and failure domain. A domain that it could use but does not is empty."""
    usable, barred = topology.domains_of(summary.cluster)
    tiles: dict[Domain, list[Tile]] = {domain: [] for domain in usable if domain.name}
    for host in sorted(summary.hosts, key=lambda host: (host.role, naturally(host.name))):
        affected = bool(loss and loss.takes(host))
        tile = Tile(host, condition_of(host), _notes(summary, host), affected)
        tiles.setdefault(topology.domain_of(host), []).append(tile)
    sites = defaultdict(list)
    for domain in sorted(tiles, key=lambda each: (naturally(each.site), not each.name, naturally(each.name))):
        sites[domain.site].append(DomainBox(domain, tiles[domain], domain in barred))
    return [SiteBox(*each) for each in sites.items()]


def condition_of(host: Host) -> StatusStyle:
    if host.state == HostState.FAILED:
        style = StatusStyle("Failed", "bad", "x-circle")
    elif host.maintenance:
        style = StatusStyle("Maintenance", "warning", "wrench")
    elif not (host.running and host.machine.joined):
        style = StatusStyle("Reserved", "info", "bookmark")
    elif host.in_rescue or host.booted_once:
        style = StatusStyle("In rescue" if host.in_rescue else "One-time boot", "warning", "lifebuoy")
    elif is_up(host):
        not_ready = host.cluster and host.cluster.is_known_not_ready(host)
        style = NOT_READY if not_ready else StatusStyle("Up", "good", "check-circle")
    else:
        style = (
            StatusStyle("Off", "warning", "bolt-slash")
            if host.power
            else StatusStyle("Unknown", "neutral", "question-mark-circle")
        )
    return style._replace(tone="neutral") if host.stale else style


def _notes(summary: ClusterSummary, host: Host) -> list[StatusStyle]:
    notes = []
    if host.stale:
        notes.append(StatusStyle("Last known", "warning", "clock"))
    if node := node_note(summary.cluster, host):
        notes.append(node)
    if problems := host.health_problems:
        tone = "neutral" if host.stale else "bad" if worst_of(problems) == "critical" else "warning"
        notes.append(StatusStyle(", ".join(map(title_of, problems)), tone, "heart"))
    if operation := host.operation:
        notes.append(
            StatusStyle(f"{operation.kind.replace('_', ' ').capitalize()} {operation.state}", "info", "arrow-path")
        )
    if causes := [cause for cause in summary.compared[host].differences if cause != Difference.FAILED]:
        notes.append(StatusStyle(f"Outdated {' and '.join(causes)}", "info", "arrow-up-circle"))
    if host.watched or host.marked_running:
        notes.append(StatusStyle("Not adopted yet", "neutral", "flag"))
    return notes
