"""These pages list the clusters, and show one."""

from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import QuerySet, prefetch_related_objects
from django.urls import reverse

from console.filters import ClusterFilters
from console.pages.common.base import Page
from console.pages.common.listing import ListPage, Menu
from console.pages.hosts.host_pages import HISTORY_LENGTH
from console.queries.cluster_drawing import draw, losses_of
from console.queries.cluster_nodes import node_problems
from console.queries.clusters import ClusterSummary, summaries_of
from inventory.models import Cluster, ClusterState, Role
from inventory.policy.access import Actor
from inventory.policy.actions import CLUSTER_ACTIONS, CLUSTER_VERBS
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import UpdateState
from inventory.policy.kinds import Action
from inventory.services.batches.batch_requests import visible_batches
from inventory.services.clusters import cluster_records
from inventory.services.clusters.cluster_requests import cluster_refusal
from inventory.services.operations.operation_requests import visible_operations
from inventory.services.rollouts.cluster_updates import cluster_obstacle
from inventory.services.sites import visible_sites

# The last part of each action's address.
SECRET_TITLES = {
    "control_plane_user_data": "Control-plane user data",
    "worker_user_data": "Worker user data",
    "control_plane_network_data": "Control-plane network data",
    "worker_network_data": "Worker network data",
    "domain_network_data": "Network data by domain",
    "variables": "Variables",
}
# With more, a worker in good order is drawn on one line.
MOST_DRAWN_IN_FULL = 36


class ClusterOffer(NamedTuple):
    action: Action
    address: str
    mark: str
    refusal: str | None


def why_not_create(actor: Actor) -> str | None:
    if any(actor.may(Role.OPERATOR, site.pk) for site in visible_sites(actor)):
        return None
    if actor.may(Role.OPERATOR):
        return "A cluster takes its hosts from sites, and there is none yet."
    return "This needs the operator role in each of the cluster's sites. Ask an administrator for it."


def why_not_edit(actor: Actor, cluster: Cluster) -> str | None:
    refused = actor.lacks_any(Role.OPERATOR, cluster.sites) or cluster_records.busy_refusal(cluster)
    return refused.detail if refused else None


def _why_no_update_is_due(summary: ClusterSummary) -> str:
    due = summary.updates[UpdateState.OUTDATED] or summary.updates[UpdateState.UNKNOWN]
    return "" if due else f"Every machine of {summary.cluster} runs its image and templates already."


class ClusterList(ListPage):
    template = "console/clusters/list.html"
    section = "clusters"
    filter_set = ClusterFilters
    order = ("name",)
    states = ClusterState.values
    grows_at_end = True

    def visible(self) -> QuerySet[Cluster]:
        return cluster_records.visible_clusters(self.actor)

    def menus(self) -> list[Menu]:
        return [self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True))]

    def content(self) -> dict[str, Any]:
        content = super().content()
        shown = [row.object for row in content["listing"].rows if row.object]
        geography, facts = topology.Geography(*shown), {}
        for each in summaries_of(shown):
            risks = topology.risks_of(each.cluster, each.standings, geography)
            facts[each.cluster.pk] = (each, len(risks), geography.sites_of(each.cluster))
        rows = [(row, *facts.get(row.id, (None, 0, []))) for row in content["listing"].rows]
        return content | {"rows": rows, "cannot_add": why_not_create(self.actor)}


class OfCluster(Page):
    section = "clusters"

    @cached_property
    def cluster(self) -> Cluster:
        return cluster_records.get_cluster(self.actor, self.kwargs["name"])


class ClusterDetail(OfCluster):
    template = "console/clusters/detail.html"

    def content(self) -> dict[str, Any]:
        cluster = self.cluster
        summary = ClusterSummary(cluster, topology.hosts_of(cluster))
        prefetch_related_objects(summary.hosts, "operation")
        losses = losses_of(summary)
        loss = next((each for each in losses if each.key == self.request.GET.get("lose")), None)
        history = list(visible_operations(self.actor).filter(cluster=cluster)[:HISTORY_LENGTH])
        current = next((each for each in history if each.pk == cluster.operation_id), None)
        batches = visible_batches(self.actor).filter(cluster_operation=current)
        secrets, update_obstacle = cluster.templates, cluster_obstacle(self.actor, cluster)
        return {
            "cluster": cluster,
            "summary": summary,
            "drawing": draw(summary, loss),
            "dense": len(summary.hosts) > MOST_DRAWN_IN_FULL,
            "node_problems": node_problems(summary),
            "losses": losses,
            "loss": loss,
            "risks": topology.risks_of(cluster, summary.standings),
            "offers": {CLUSTER_VERBS[kind]: self._offer(action, summary) for kind, action in CLUSTER_ACTIONS.items()},
            "cannot_edit": why_not_edit(self.actor, cluster),
            "cannot_update": update_obstacle.detail if update_obstacle else _why_no_update_is_due(summary),
            "rollout": cluster_records.open_update(cluster),
            "history": history,
            "current": current,
            "batch": batches.first() if current else None,
            "failure": history[0] if history and history[0].state == "failed" else None,
            "secrets": [(title, name in secrets) for name, title in SECRET_TITLES.items()],
        }

    def _offer(self, action: Action, summary: ClusterSummary) -> ClusterOffer:
        cluster, verb = summary.cluster, CLUSTER_VERBS[action.kind]
        refused = cluster_refusal(self.actor, action, cluster)
        why = refused.detail if refused else None
        if action.runs("enroll_machines") and all(host.running or host.watched for host in summary.hosts):
            why = why or f"Every machine of {cluster} is provisioned already."
        if action.adopts and not any(host.watched or host.marked_running for host in summary.hosts):
            why = why or f"Every running machine of {cluster} is managed already."
        return ClusterOffer(action, reverse(f"cluster-{verb}", args=[cluster.name]), action.icon, why)
