"""These views serve profiles and the fleet's compliance. Each docstring becomes a description in the OpenAPI schema."""

from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Acting, Editable, Removable
from console.api.listing import OnePage, hosts_to_count
from inventory.models import Host, Profile
from inventory.serializers.profiles import ModelComplianceSerializer, ProfileSerializer
from inventory.services import profiles
from inventory.services.hosts.compliance import fleet_compliance


class Profiles(Editable, Removable):
    """A profile states the RAID, BIOS settings, firmware and burn-in that hosts should have.

    Editing one touches no machine. In an edit, each part that is given replaces the old one.
    """

    queryset = Profile.objects.none()
    serializer_class = ProfileSerializer
    visible = profiles.visible_profiles
    find = profiles.get_profile
    add = profiles.create_profile
    edit = profiles.edit_profile
    remove = profiles.delete_profile


class FleetCompliance(Acting):
    """Count the hosts by model and profile, with their firmware versions and what differs.

    It takes the filters of `hosts/`, and leaves out retired hosts.
    """

    queryset = Host.objects.none()
    serializer_class = ModelComplianceSerializer
    filterset_class = filters.HostFilters
    pagination_class = OnePage

    def list(self, request: Request) -> Response:
        rows = fleet_compliance(hosts_to_count(self.actor, request))
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)
