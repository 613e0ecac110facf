"""These views serve clusters, and dry runs of placing one."""

from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from console import filters
from console.api.base import IDEMPOTENCY_KEY, Acting, Editable, Removable
from inventory.models import Cluster
from inventory.policy.clusters import topology
from inventory.serializers.cluster_templates import TemplatesRequestSerializer, TemplatesSerializer
from inventory.serializers.cluster_updates import ClusterUpdateSerializer
from inventory.serializers.clusters import ClusterSerializer, PlanSerializer, ScaleSerializer, ScenarioSerializer
from inventory.serializers.rollouts import RolloutPlanSerializer, RolloutSerializer
from inventory.services.clusters import cluster_records
from inventory.services.clusters.template_versions import read_templates
from inventory.services.rollouts.cluster_updates import plan_update, request_update

_SCENARIOS = inline_serializer(
    "ScenarioList", {"next": serializers.URLField(allow_null=True), "results": ScenarioSerializer(many=True)}
)


class Clusters(Editable, Removable):
    """A cluster is a Kubernetes cluster of hosts.

    Creating one reserves its hosts; deleting one leaves them as they are.
    """

    queryset = Cluster.objects.none()
    serializer_class = ClusterSerializer
    filterset_class = filters.ClusterFilters
    visible = cluster_records.visible_clusters
    find = cluster_records.get_cluster
    edit = cluster_records.edit_cluster
    remove = cluster_records.delete_cluster

    @extend_schema(parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Reserve hosts for a new cluster. With `machines`, record a cluster that runs already."""
        return self.created(cluster_records.create_cluster(self.actor, self.body, key=self.idempotency_key))

    @extend_schema(request=ScaleSerializer, responses=PlanSerializer)
    @action(["POST"], detail=True)
    def plan(self, request: Request, **_: Any) -> Response:
        """Show which hosts the cluster would take and release to reach these counts. Nothing is changed."""
        return Response(PlanSerializer(cluster_records.plan_scaling(self.actor, self.key, self.body)).data)

    @extend_schema(responses=_SCENARIOS)
    @action(detail=True, url_path="what-if")
    def what_if(self, request: Request, **_: Any) -> Response:
        """Show what the cluster would have left after losing each site, failure domain and Ironic."""
        cluster = cluster_records.get_cluster(self.actor, self.key)
        scenarios = topology.what_if(cluster, topology.hosts_of(cluster))
        return Response({"next": None, "results": ScenarioSerializer(scenarios, many=True).data})

    @extend_schema(
        request=ClusterUpdateSerializer,
        responses={200: RolloutPlanSerializer, 202: RolloutSerializer},
        parameters=[IDEMPOTENCY_KEY],
    )
    @action(["POST"], detail=True, url_path="update", url_name="update")
    def start_update(self, request: Request, **_: Any) -> Response:
        """Start the rollout that rebuilds the outdated machines. With `dry_run`, show its waves and store nothing."""
        if self.dry_run:
            return Response(RolloutPlanSerializer(plan_update(self.actor, self.key, self.body)).data)
        rollout = request_update(self.actor, self.key, self.body, key=self.idempotency_key)
        address = reverse("api-rollouts-detail", [rollout.pk], request=request)
        return Response(RolloutSerializer(rollout).data, 202, headers={"Location": address})

    @extend_schema(request=TemplatesRequestSerializer, responses=TemplatesSerializer)
    @action(["POST"], detail=True)
    def templates(self, request: Request, **_: Any) -> Response:
        """Read the templates back, and compare two versions. It needs the right to edit them, and is audited."""
        read = read_templates(self.actor, cluster_records.get_cluster(self.actor, self.key), self.body)
        return Response(TemplatesSerializer(read).data, headers={"Cache-Control": "no-store"})


class Placements(Acting):
    """A placement is a dry run of creating a cluster."""

    serializer_class = PlanSerializer

    @extend_schema(request=ClusterSerializer, responses=PlanSerializer)
    def create(self, request: Request) -> Response:
        """Show which hosts the cluster would get and why, or why it would be refused. Nothing is reserved."""
        return Response(PlanSerializer(cluster_records.plan_cluster(self.actor, self.body)).data)
