"""These views serve sites, Ironics, images and hosts. Each docstring becomes a description in the OpenAPI schema."""

from functools import cached_property, lru_cache
from typing import Any
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import converters, filters
from console.api.base import Collection, Editable, Removable
from console.api.listing import OnePage
from console.api.summaries import LookupSerializer, look_up, summaries, summary_rows
from inventory.models import Conductor, Drift, Host, Image, Ironic, Site
from inventory.policy.access import Actor
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.host_references import host_id_in_address
from inventory.policy.refusals import refusal
from inventory.serializers.base import ErrorSerializer
from inventory.serializers.board_swap import BoardSwapSerializer
from inventory.serializers.hosts import (
    CredentialsSerializer,
    HealthRecordSerializer,
    HostSerializer,
    HostsSerializer,
    HostSummarySerializer,
)
from inventory.serializers.images import ImageSerializer
from inventory.serializers.ironic_input import IronicInputSerializer
from inventory.serializers.ironics import (
    ConductorSerializer,
    DriftSerializer,
    IronicSerializer,
    ReadinessSerializer,
    RegroupSerializer,
)
from inventory.serializers.logs import HostLogsSerializer
from inventory.serializers.networks import AddressSerializer
from inventory.serializers.profiles import HostComplianceSerializer
from inventory.serializers.sites import SiteSerializer
from inventory.services import images, sites
from inventory.services.discovery import inbox
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts import board_swap, hardware, held_addresses, host_records, logs
from inventory.services.hosts.compliance import host_compliance
from inventory.services.ironics import ironic_records

_EDITED = inline_serializer("EditedHosts", {"hosts": serializers.ListField(child=serializers.UUIDField())})


class Sites(Editable, Removable):
    """A site is a data centre. It can be deleted once it has no host and no Ironic."""

    queryset = Site.objects.none()
    serializer_class = SiteSerializer
    visible = sites.visible_sites_with_domains
    find = sites.get_site
    add = sites.create_site
    edit = sites.edit_site
    remove = sites.delete_site


@extend_schema_view(
    create=extend_schema(request=IronicInputSerializer), partial_update=extend_schema(request=IronicInputSerializer)
)
class Ironics(Editable, Removable):
    """An Ironic is one Ironic API endpoint. Deleting it drops its watched hosts, and sends nothing to the endpoint."""

    queryset = Ironic.objects.none()
    serializer_class = IronicSerializer
    filterset_class = filters.IronicFilters
    visible = ironic_records.visible_ironics
    find = ironic_records.get_ironic
    add = ironic_records.create_ironic
    edit = ironic_records.edit_ironic
    remove = ironic_records.delete_ironic

    @extend_schema(
        responses=ReadinessSerializer, parameters=[OpenApiParameter("target", description="By default, its standby.")]
    )
    @action(detail=True)
    def readiness(self, request: Request, **_: Any) -> Response:
        """Show whether another Ironic could take this one's hosts today, and what blocks each host."""
        return Response(
            ReadinessSerializer(get_readiness(self.actor, self.key, request.query_params.get("target"))).data
        )

    @extend_schema(request=RegroupSerializer, responses=_EDITED)
    @action(["POST"], detail=True)
    def regroup(self, request: Request, **_: Any) -> Response:
        """Move the managed hosts of one conductor group to another that has a live conductor."""
        return Response({"hosts": [host.pk for host in ironic_records.regroup(self.actor, self.key, self.body)]})


class Conductors(Collection):
    """A conductor is a process of an Ironic. Each is shown as it was last observed."""

    queryset = Conductor.objects.none()
    serializer_class = ConductorSerializer
    filterset_class = filters.ConductorFilters
    order = ("ironic__name", "hostname")
    visible = ironic_records.visible_conductors


class Drifts(Collection):
    """Drift is a difference between an Ironic and Ironyard's records.

    Ironyard reports it, and never fixes it unasked.
    """

    queryset = Drift.objects.none()
    serializer_class = DriftSerializer
    filterset_class = filters.DriftFilters
    order = ("id",)
    visible = ironic_records.visible_drift


class Images(Editable, Removable):
    """An image is what a host can be provisioned with. Editing or deleting one redeploys nothing."""

    queryset = Image.objects.none()
    serializer_class = ImageSerializer
    visible = images.visible_images
    find = images.get_image
    add = images.create_image
    edit = images.edit_image
    remove = images.delete_image


class RefusalSerializer(ErrorSerializer):
    """This is the error that a request for the action would get now."""


class HostActionSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(list(HOST_ACTIONS))
    title = serializers.CharField()
    summary = serializers.CharField()
    erases_disks = serializers.BooleanField()
    changes_power = serializers.BooleanField()
    allowed = serializers.BooleanField()
    refusal = RefusalSerializer(allow_null=True)


_ACTION_LIST = inline_serializer(
    "HostActionList", {"next": serializers.URLField(allow_null=True), "results": HostActionSerializer(many=True)}
)


@lru_cache(maxsize=64)
def _host_schema(actor: Actor) -> HostSerializer:
    """Return a cached serializer, because building its fields takes as long as serializing twenty hosts."""
    return HostSerializer(context={"actor": actor})


class Hosts(Editable):
    """A host is Ironyard's record of one machine.

    Creating or editing a host never touches the machine. The `forget` operation removes a host. In a path, `id` may
    also be `SITE/NAME`, or a name that only one host has.
    """

    queryset = Host.objects.none()
    serializer_class = HostSerializer
    filterset_class = filters.HostFilters
    order = filters.HOST_ORDER
    instead = {"DELETE": 'To remove a host, POST {"kind": "forget", "host": ID} to /api/v1/operations/.'}
    lookup_field = "id"
    lookup_value_converter = converters.HOST
    visible = host_records.visible_hosts
    find = host_records.get_host
    add = host_records.create_host
    edit = host_records.edit_host

    @cached_property
    def key(self) -> UUID:
        return host_id_in_address(self.actor, self.kwargs["id"])

    def list(self, request: Request) -> Response:
        # Without the joins, Django and PostgreSQL take a fraction of the time to work out the filters.
        matching = self.filter_queryset(host_records.visible_hosts(self.actor)).values_list(*self.order, named=True)
        page = host_records.hosts_to_show(self.actor, [row.id for row in self.paginate_queryset(matching) or []])
        return self.get_paginated_response(_host_schema(self.actor).represent_all(page))

    @extend_schema(parameters=[LookupSerializer], responses=HostSummarySerializer(many=True), filters=False)
    @action(detail=False, pagination_class=OnePage)
    def lookup(self, request: Request) -> Response:
        """Find the hosts with exactly this MAC or this serial number. This is the quickest way to find a host."""
        return self.get_paginated_response(look_up(self.actor, request.query_params))

    @extend_schema(responses=HostSummarySerializer(many=True), filters=True)
    @action(detail=False)
    def summaries(self, request: Request) -> Response:
        """List the hosts with only a few fields each, for programs that read thousands."""
        rows = self.paginate_queryset(summary_rows(self.filter_queryset(host_records.visible_hosts(self.actor))))
        return self.get_paginated_response(summaries(rows or []))

    @extend_schema(responses=_ACTION_LIST)
    @action(detail=True, url_path="actions", url_name="actions")
    def possible_actions(self, request: Request, **_: Any) -> Response:
        """List each kind of operation, and whether you may request it for this host now."""
        host = host_records.get_host(self.actor, self.key)
        verdicts = [(each, refusal(self.actor, each, host)) for each in HOST_ACTIONS.values()]
        rows = [vars(each) | {"allowed": not refused, "refusal": refused} for each, refused in verdicts]
        return Response({"next": None, "results": HostActionSerializer(rows, many=True).data})

    @extend_schema(responses=HealthRecordSerializer(many=True), filters=False)
    @action(detail=True, order=("-id",))
    def health(self, request: Request, **_: Any) -> Response:
        """List the changes in the host's health, newest first."""
        records = self.paginate_queryset(hardware.health_history(self.actor, self.key))
        return self.get_paginated_response(HealthRecordSerializer(records, many=True).data)

    @extend_schema(responses=HostComplianceSerializer)
    @action(detail=True)
    def compliance(self, request: Request, **_: Any) -> Response:
        """Show the host's firmware, BIOS settings and RAID as last read, and how they differ from its profile."""
        return Response(HostComplianceSerializer(host_compliance(host_records.get_host(self.actor, self.key))).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="accept-hardware")
    def accept_hardware(self, request: Request, **_: Any) -> Response:
        """Accept the `hardware_changes`, so that a part that was taken out on purpose no longer counts as lost."""
        self.refuse_any_fields()
        return self.shown(hardware.accept_hardware(self.actor, self.key))

    @extend_schema(responses=AddressSerializer(many=True), filters=False)
    @action(detail=True, order=("ip",))
    def addresses(self, request: Request, **_: Any) -> Response:
        """List the host's addresses, with those that are held because its system may still be using them."""
        rows = self.paginate_queryset(host_records.get_host(self.actor, self.key).addresses.all())
        return self.get_paginated_response(AddressSerializer(rows, many=True).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="release-addresses")
    def release_addresses(self, request: Request, **_: Any) -> Response:
        """Free the held addresses. Make sure first that the host's system no longer uses them."""
        self.refuse_any_fields()
        return self.shown(held_addresses.release_held_addresses(self.actor, self.key))

    @extend_schema(responses=HostLogsSerializer)
    @action(detail=True)
    def logs(self, request: Request, **_: Any) -> Response:
        """Show the node's history and the BMC's event log as they were last read, and the BMC's own console."""
        return Response(HostLogsSerializer(logs.logs_of(host_records.get_host(self.actor, self.key))).data)

    @extend_schema(request=None, responses={202: HostLogsSerializer})
    @action(["POST"], detail=True, url_path="read-logs")
    def read_logs(self, request: Request, **_: Any) -> Response:
        """Ask a worker to read the logs. Each has a `requested_at` until it has been read, or the reading failed."""
        self.refuse_any_fields()
        return Response(HostLogsSerializer(logs.logs_of(logs.request_logs(self.actor, self.key))).data, 202)

    @extend_schema(request=BoardSwapSerializer)
    @action(["POST"], detail=True, url_path="swap-board")
    def swap_board(self, request: Request, **_: Any) -> Response:
        """Record a new board's BMC and MACs. The host keeps its identity and node, and the machine is not touched."""
        return self.shown(board_swap.swap_board(self.actor, self.key, self.body))

    @extend_schema(request=HostsSerializer, responses=_EDITED)
    @action(["POST"], detail=False)
    def ignore(self, request: Request) -> Response:
        """Remove discovered hosts, and keep their machines out of the inbox. Their nodes are left alone."""
        return Response({"hosts": inbox.ignore_hosts(self.actor, self.body)})

    @extend_schema(request=CredentialsSerializer, responses=_EDITED)
    @action(["POST"], detail=False)
    def credentials(self, request: Request) -> Response:
        """Set one BMC credential on many hosts, or on none. It does not change the accounts on the BMCs."""
        return Response({"hosts": [host.pk for host in host_records.set_credentials(self.actor, self.body)]})
