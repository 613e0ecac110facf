"""Management clusters, and their BareMetalHosts."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Collection, Editable, Removable
from inventory.metal3.domains import domain_report
from inventory.models import ManagementCluster, Resource
from inventory.schemas.management import DomainReportSchema, ManagementClusterSchema, ResourceSchema
from inventory.services import management


class ManagementClusters(Editable, Removable):
    """Kubernetes clusters whose BareMetalHosts Ironyard reconciles. Deleting one leaves its hosts as they are."""

    queryset = ManagementCluster.objects.none()
    serializer_class = ManagementClusterSchema
    visible = management.visible_management_clusters
    find = management.get_management_cluster
    add = management.create_management_cluster
    edit = management.edit_management_cluster
    remove = management.delete_management_cluster

    @extend_schema(responses=DomainReportSchema)
    @action(detail=True, url_path="failure-domains")
    def failure_domains(self, request: Request, **_: Any) -> Response:
        """What to list in a Metal3Cluster's `spec.failureDomains`, and where each control plane has been put."""
        return Response(DomainReportSchema(domain_report(management.get_management_cluster(self.actor, self.key))).data)


class BareMetalHosts(Collection):
    """The resources of every management cluster, as last reconciled."""

    queryset = Resource.objects.none()
    serializer_class = ResourceSchema
    filterset_class = filters.ResourceFilters
    order = ("namespace", "name", "id")
    visible = management.visible_resources
