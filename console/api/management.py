"""These views serve management clusters and their BareMetalHosts."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Collection, Editable, Removable
from inventory.metal3 import holds, management_clusters
from inventory.metal3.domains import domain_report
from inventory.models import ManagementCluster, Resource
from inventory.serializers.management import (
    AcknowledgedSerializer,
    DomainReportSerializer,
    ManagementClusterSerializer,
    ResourceSerializer,
)


class ManagementClusters(Editable, Removable):
    """A management cluster is a Kubernetes cluster whose BareMetalHosts Ironyard reconciles.

    Deleting one leaves its hosts as they are.
    """

    queryset = ManagementCluster.objects.none()
    serializer_class = ManagementClusterSerializer
    visible = management_clusters.visible_management_clusters
    find = management_clusters.get_management_cluster
    add = management_clusters.create_management_cluster
    edit = management_clusters.edit_management_cluster
    remove = management_clusters.delete_management_cluster

    @extend_schema(responses=DomainReportSerializer)
    @action(detail=True, url_path="failure-domains")
    def failure_domains(self, request: Request, **_: Any) -> Response:
        """Show what to list in a Metal3Cluster's `spec.failureDomains`, and where each control plane is placed."""
        return Response(
            DomainReportSerializer(domain_report(management_clusters.get_management_cluster(self.actor, self.key))).data
        )

    @extend_schema(request=None, responses=AcknowledgedSerializer)
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Request, **_: Any) -> Response:
        """Acknowledge each BareMetalHost that shows something as `unacknowledged`. That may erase free hosts."""
        self.refuse_any_fields()
        return Response({"acknowledged": holds.acknowledge_management_cluster(self.actor, self.key)})


class BareMetalHosts(Collection):
    """A BareMetalHost is a resource in a management cluster. Each is shown as it was last reconciled."""

    queryset = Resource.objects.none()
    serializer_class = ResourceSerializer
    filterset_class = filters.ResourceFilters
    order = ("namespace", "name", "id")
    visible = management_clusters.visible_resources
    lookup_field = "id"
    lookup_value_converter = "int"

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Request, **_: Any) -> Response:
        """Have Ironyard act on what the resource shows as `unacknowledged`. That may erase a free host."""
        self.refuse_any_fields()
        return self.shown(holds.acknowledge_resource(self.actor, self.key))
