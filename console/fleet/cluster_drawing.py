"""A cluster's machines by site and failure domain, and which of them a loss would take."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from console.fleet.cluster_nodes import NOT_READY, node_note
from console.fleet.clusters import Look, Outlook
from console.fleet.health import title_of, worst_of
from console.fleet.racks import naturally
from inventory import cluster_view
from inventory.models import Cluster, Host, HostState
from inventory.placement import Domain
from inventory.quorum import is_up
from inventory.resilience import Scenario

_KINDS = {"site": "Site", "failure_domain": "Domain", "ironic": "Ironic"}


@dataclass(frozen=True)
class Loss:
    scenario: Scenario
    outlook: Outlook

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
    def quorum(self) -> Look:
        spared = [host for host in self.outlook.unknown if not (self.stops_machines and self.takes(host))]
        return self.outlook.quorum_of(self.scenario.left, spared)

    @property
    def percent_left(self) -> int | None:
        """Of the workers that are up."""
        workers = self.outlook.now.workers
        return 100 * self.scenario.left.workers // workers if workers else None

    def takes(self, host: Host) -> bool:
        places = {"site": host.site, "failure_domain": cluster_view.domain_of(host), "ironic": host.ironic or ""}
        return str(places[self.scenario.kind]) == self.scenario.name


class Tile(NamedTuple):
    host: Host
    condition: Look
    # Whatever else is worth knowing of it, each on a line of its own.
    notes: list[Look]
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


def losses_of(outlook: Outlook) -> list[Loss]:
    scenarios = cluster_view.what_if(outlook.cluster, outlook.hosts)
    scenarios.sort(key=lambda each: (list(_KINDS).index(each.kind), naturally(each.name)))
    return [Loss(scenario, outlook) for scenario in scenarios]


def draw(outlook: Outlook, loss: Loss | None) -> list[SiteBox]:
    """A domain that the cluster could use and does not is drawn empty."""
    usable, barred = cluster_view.domains_of(outlook.cluster)
    tiles: dict[Domain, list[Tile]] = {domain: [] for domain in usable if domain.name}
    for host in sorted(outlook.hosts, key=lambda host: (host.role, naturally(host.name))):
        affected = bool(loss and loss.takes(host))
        tile = Tile(host, condition_of(host), _notes(outlook.cluster, host), affected)
        tiles.setdefault(cluster_view.domain_of(host), []).append(tile)
    sites = defaultdict(list)
    for domain in sorted(tiles, key=lambda each: (naturally(each.site), not each.name, naturally(each.name))):
        sites[domain.site].append(DomainBox(domain, tiles[domain], domain in barred))
    return [SiteBox(*each) for each in sites.items()]


def condition_of(host: Host) -> Look:
    if host.state == HostState.FAILED:
        look = Look("Failed", "bad", "x-circle")
    elif host.maintenance:
        look = Look("Maintenance", "warning", "wrench")
    elif not (host.running and host.machine.joined):
        look = Look("Reserved", "info", "bookmark")
    elif is_up(host):
        not_ready = host.cluster and host.cluster.is_known_not_ready(host)
        look = NOT_READY if not_ready else Look("Up", "good", "check-circle")
    else:
        look = (
            Look("Off", "warning", "bolt-slash") if host.power else Look("Unknown", "neutral", "question-mark-circle")
        )
    return look._replace(tone="neutral") if host.stale else look


def _notes(cluster: Cluster, host: Host) -> list[Look]:
    notes = []
    if host.stale:
        notes.append(Look("Last known", "warning", "clock"))
    if node := node_note(cluster, host):
        notes.append(node)
    if problems := host.health_problems:
        tone = "neutral" if host.stale else "bad" if worst_of(problems) == "critical" else "warning"
        notes.append(Look(", ".join(map(title_of, problems)), tone, "heart"))
    if operation := host.operation:
        notes.append(Look(f"{operation.kind.replace('_', ' ').capitalize()} {operation.state}", "info", "arrow-path"))
    if host.watched or host.marked_running:
        notes.append(Look("Not adopted yet", "neutral", "flag"))
    return notes
