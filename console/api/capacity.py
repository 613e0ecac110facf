"""These views serve allocations and the fleet's capacity. Each docstring becomes a description in the schema."""

from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Acting, Editable, Removable
from console.api.listing import OnePage, hosts_to_count
from inventory.models import Allocation, Host
from inventory.serializers.allocations import AllocationSerializer, CapacitySerializer
from inventory.services.capacity import allocations
from inventory.services.capacity.usage import capacity_of


class Allocations(Editable, Removable):
    """An allocation reserves free hosts that match a selector for an owner. It gets all that it asks for, or none.

    No request here touches a machine. Deleting one releases its hosts as they are, and so does its expiry.
    """

    queryset = Allocation.objects.none()
    serializer_class = AllocationSerializer
    visible = allocations.visible_allocations
    find = allocations.get_allocation
    add = allocations.create_allocation
    edit = allocations.edit_allocation
    remove = allocations.delete_allocation


class FleetCapacity(Acting):
    """Count the free and used hosts, cores, memory and GPUs by site and model.

    It takes the filters of `hosts/`, and leaves out hosts that are retired or not managed.
    """

    queryset = Host.objects.none()
    serializer_class = CapacitySerializer
    filterset_class = filters.HostFilters
    pagination_class = OnePage

    def list(self, request: Request) -> Response:
        rows = capacity_of(hosts_to_count(self.actor, request))
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)
