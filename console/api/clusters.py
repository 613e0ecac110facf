"""Clusters, and dry runs of placing one."""

from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Acting, Editable, Removable
from inventory import cluster_view
from inventory.models import Cluster
from inventory.schemas.clusters import ClusterSchema, PlanSchema, ScaleSchema, ScenarioSchema
from inventory.services import clusters

_SCENARIOS = inline_serializer(
    "ScenarioList", {"next": serializers.URLField(allow_null=True), "results": ScenarioSchema(many=True)}
)


class Clusters(Editable, Removable):
    """Kubernetes clusters. Creating one reserves its hosts; deleting one leaves them as they are."""

    queryset = Cluster.objects.none()
    serializer_class = ClusterSchema
    filterset_class = filters.ClusterFilters
    visible = clusters.visible_clusters
    find = clusters.get_cluster
    edit = clusters.edit_cluster
    remove = clusters.delete_cluster

    @extend_schema(parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Reserve hosts for a new cluster; or, with `machines`, record one that runs already."""
        return self.created(clusters.create_cluster(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(request=ScaleSchema, responses=PlanSchema)
    @action(["POST"], detail=True)
    def plan(self, request: Request, **_: Any) -> Response:
        """Which hosts it would take and release to have these counts. Nothing is changed."""
        return Response(PlanSchema(clusters.plan_scaling(self.actor, self.key, self.body)).data)

    @extend_schema(responses=_SCENARIOS)
    @action(detail=True, url_path="what-if")
    def what_if(self, request: Request, **_: Any) -> Response:
        """What it would be left with on losing each site, failure domain and Ironic."""
        cluster = clusters.get_cluster(self.actor, self.key)
        scenarios = cluster_view.what_if(cluster, cluster_view.hosts_of(cluster))
        return Response({"next": None, "results": ScenarioSchema(scenarios, many=True).data})


class Placements(Acting):
    """Dry runs of creating a cluster."""

    serializer_class = PlanSchema

    @extend_schema(request=ClusterSchema, responses=PlanSchema)
    def create(self, request: Request) -> Response:
        """Which hosts the cluster would get and why, or why it would be refused. Nothing is reserved."""
        return Response(PlanSchema(clusters.plan_cluster(self.actor, self.body)).data)
