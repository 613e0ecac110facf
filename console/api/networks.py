"""These views serve networks. Each docstring becomes a description in the OpenAPI schema."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Editable, Removable
from inventory.models import Network
from inventory.serializers.networks import AddressSerializer, NetworkSerializer
from inventory.services.networks import network_records


class Networks(Editable, Removable):
    """A network is a subnet of a site, from which hosts' interfaces take addresses. Editing one touches no machine."""

    queryset = Network.objects.none()
    serializer_class = NetworkSerializer
    filterset_class = filters.NetworkFilters
    visible = network_records.visible_networks
    find = network_records.get_network
    add = network_records.create_network
    edit = network_records.edit_network
    remove = network_records.delete_network

    @extend_schema(responses=AddressSerializer(many=True), filters=False)
    @action(detail=True, order=("ip",))
    def addresses(self, request: Request, **_: Any) -> Response:
        """List the addresses in the subnet that are in use, static ones too, and who has each."""
        rows = self.paginate_queryset(network_records.addresses_in(network_records.get_network(self.actor, self.key)))
        return self.get_paginated_response(AddressSerializer(rows, many=True).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="release-addresses")
    def release_addresses(self, request: Request, **_: Any) -> Response:
        """Free the addresses of hosts that were forgotten while they ran. Make sure that those machines are off."""
        self.refuse_any_fields()
        return self.shown(network_records.release_forgotten(self.actor, self.key))
