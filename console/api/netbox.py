from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Accepting, Editable, Removable
from inventory.models import NetBoxSource, NetBoxSync
from inventory.serializers.netbox import (
    NetBoxSourceSerializer,
    NetBoxSyncSerializer,
    NetBoxSyncSummarySerializer,
    SyncRequestSerializer,
)
from inventory.services.netbox import sources, syncs


class NetBoxSources(Editable, Removable):
    """A NetBox source is a filter of NetBox's devices, which a site follows. Deleting one leaves its hosts."""

    queryset = NetBoxSource.objects.none()
    serializer_class = NetBoxSourceSerializer
    filterset_class = filters.SiteFilters
    visible = sources.visible_sources
    find = sources.get_source
    add = sources.create_source
    edit = sources.edit_source
    remove = sources.delete_source


class NetBoxSyncs(Accepting):
    """A sync reads a source's devices and imports them. The list shows the newest first, without their reports."""

    queryset = NetBoxSync.objects.none()
    filterset_class = filters.NetBoxSyncFilters
    order = ("-created_at", "-id")
    visible = syncs.visible_syncs
    find = syncs.get_sync

    def get_serializer_class(self) -> Any:
        return NetBoxSyncSummarySerializer if self.action == "list" else NetBoxSyncSerializer

    @extend_schema(request=SyncRequestSerializer, responses={202: NetBoxSyncSerializer})
    def create(self, request: Request) -> Response:
        """Request a sync. A worker reads NetBox, for a dry run too, so read the sync until it has ended."""
        return self.accepted(syncs.request_sync(self.actor, self.body))
