"""Sites, Ironics, images and hosts. Each docstring describes its collection in the OpenAPI schema."""

from functools import lru_cache
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Collection, Editable, Removable
from console.api.listing import OnePage
from console.api.summaries import LookupSchema, look_up, summaries, summary_rows
from inventory.access import Actor
from inventory.actions import HOST_ACTIONS, refusal
from inventory.models import Conductor, Drift, Host, Image, Ironic, Site
from inventory.schemas.base import ErrorSchema, checked
from inventory.schemas.hosts import CredentialsSchema, HealthRecordSchema, HostSchema, HostsSchema, HostSummarySchema
from inventory.schemas.images import ImageSchema
from inventory.schemas.ironics import ConductorSchema, DriftSchema, IronicSchema, ReadinessSchema, RegroupSchema
from inventory.schemas.params import NoParams
from inventory.schemas.sites import SiteSchema
from inventory.services import hardware, hosts, images, inbox, ironics, sites
from inventory.services.readiness import get_readiness

_EDITED = inline_serializer("EditedHosts", {"hosts": serializers.ListField(child=serializers.UUIDField())})


class Sites(Editable, Removable):
    """Data centres. A site can be deleted once it has no host and no Ironic."""

    queryset = Site.objects.none()
    serializer_class = SiteSchema
    visible = sites.visible_sites
    find = sites.get_site
    add = sites.create_site
    edit = sites.edit_site
    remove = sites.delete_site


class Ironics(Editable, Removable):
    """Ironic API endpoints. Deleting one drops its watched hosts, and sends it nothing."""

    queryset = Ironic.objects.none()
    serializer_class = IronicSchema
    filterset_class = filters.IronicFilters
    visible = ironics.visible_ironics
    find = ironics.get_ironic
    add = ironics.create_ironic
    edit = ironics.edit_ironic
    remove = ironics.delete_ironic

    @extend_schema(
        responses=ReadinessSchema, parameters=[OpenApiParameter("target", description="By default, its standby.")]
    )
    @action(detail=True)
    def readiness(self, request: Request, **_: Any) -> Response:
        """Whether another Ironic could take this one's hosts today, and what stands in the way of each."""
        return Response(ReadinessSchema(get_readiness(self.actor, self.key, request.query_params.get("target"))).data)

    @extend_schema(request=RegroupSchema, responses=_EDITED)
    @action(["POST"], detail=True)
    def regroup(self, request: Request, **_: Any) -> Response:
        """Move the managed hosts of one conductor group to another that has a live conductor."""
        return Response({"hosts": [host.pk for host in ironics.regroup(self.actor, self.key, self.body)]})


class Conductors(Collection):
    """Each Ironic's conductors, as last observed."""

    queryset = Conductor.objects.none()
    serializer_class = ConductorSchema
    filterset_class = filters.ConductorFilters
    order = ("ironic__name", "hostname")
    visible = ironics.visible_conductors


class Drifts(Collection):
    """Differences between an Ironic and Ironyard's records. They are reported, never mended unasked."""

    queryset = Drift.objects.none()
    serializer_class = DriftSchema
    filterset_class = filters.DriftFilters
    order = ("id",)
    visible = ironics.visible_drift


class Images(Editable, Removable):
    """What hosts can be provisioned with. Editing or deleting an image redeploys nothing."""

    queryset = Image.objects.none()
    serializer_class = ImageSchema
    visible = images.visible_images
    find = images.get_image
    add = images.create_image
    edit = images.edit_image
    remove = images.delete_image


class RefusalSchema(ErrorSchema):
    """What asking for the action now would be refused with."""


class HostActionSchema(serializers.Serializer):
    kind = serializers.ChoiceField(list(HOST_ACTIONS))
    title = serializers.CharField()
    summary = serializers.CharField()
    erases_disks = serializers.BooleanField()
    changes_power = serializers.BooleanField()
    allowed = serializers.BooleanField()
    refusal = RefusalSchema(allow_null=True)


_ACTION_LIST = inline_serializer(
    "HostActionList", {"next": serializers.URLField(allow_null=True), "results": HostActionSchema(many=True)}
)


@lru_cache(maxsize=64)
def _host_schema(actor: Actor) -> HostSchema:
    """Building its fields takes as long as showing twenty hosts."""
    return HostSchema(context={"actor": actor})


class Hosts(Editable):
    """Machines. Creating or editing a host never touches it; the `forget` operation removes one."""

    queryset = Host.objects.none()
    serializer_class = HostSchema
    filterset_class = filters.HostFilters
    order = filters.HOST_ORDER
    instead = {"DELETE": 'To remove a host, POST {"kind": "forget", "host": ID} to /api/v1/operations/.'}
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = hosts.visible_hosts
    find = hosts.get_host
    add = hosts.create_host
    edit = hosts.edit_host

    def list(self, request: Request) -> Response:
        # Without the joins, Django and PostgreSQL take a fraction of the time to work out the filters.
        matching = self.filter_queryset(hosts.visible_hosts(self.actor)).values_list(*self.order, named=True)
        page = hosts.hosts_to_show(self.actor, [row.id for row in self.paginate_queryset(matching) or []])
        return self.get_paginated_response([_host_schema(self.actor).to_representation(host) for host in page])

    @extend_schema(parameters=[LookupSchema], responses=HostSummarySchema(many=True), filters=False)
    @action(detail=False, pagination_class=OnePage)
    def lookup(self, request: Request) -> Response:
        """The hosts with exactly this MAC, or this serial number: the quickest way to find one."""
        return self.get_paginated_response(look_up(self.actor, request.query_params))

    @extend_schema(responses=HostSummarySchema(many=True), filters=True)
    @action(detail=False)
    def summaries(self, request: Request) -> Response:
        """The same list with a few fields of each host, for programs that read thousands."""
        rows = self.paginate_queryset(summary_rows(self.filter_queryset(hosts.visible_hosts(self.actor))))
        return self.get_paginated_response(summaries(rows or []))

    @extend_schema(responses=_ACTION_LIST)
    @action(detail=True, url_path="actions", url_name="actions")
    def possible_actions(self, request: Request, **_: Any) -> Response:
        """Each kind of operation, and whether you may ask it of this host now."""
        host = hosts.get_host(self.actor, self.key)
        verdicts = [(each, refusal(self.actor, each, host)) for each in HOST_ACTIONS.values()]
        rows = [vars(each) | {"allowed": not refused, "refusal": refused} for each, refused in verdicts]
        return Response({"next": None, "results": HostActionSchema(rows, many=True).data})

    @extend_schema(responses=HealthRecordSchema(many=True), filters=False)
    @action(detail=True, order=("-id",))
    def health(self, request: Request, **_: Any) -> Response:
        """Each change in the host's health, newest first."""
        records = self.paginate_queryset(hardware.health_history(self.actor, self.key))
        return self.get_paginated_response(HealthRecordSchema(records, many=True).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="accept-hardware")
    def accept_hardware(self, request: Request, **_: Any) -> Response:
        """Accept the `hardware_changes`, so that a part that was taken out on purpose no longer counts as lost."""
        checked(NoParams, self.body)
        return self.shown(hardware.accept_hardware(self.actor, self.key))

    @extend_schema(request=HostsSchema, responses=_EDITED)
    @action(["POST"], detail=False)
    def ignore(self, request: Request) -> Response:
        """Remove discovered hosts, and keep their machines out of the inbox. Their nodes are left alone."""
        return Response({"hosts": inbox.ignore_hosts(self.actor, self.body)})

    @extend_schema(request=CredentialsSchema, responses=_EDITED)
    @action(["POST"], detail=False)
    def credentials(self, request: Request) -> Response:
        """Set one BMC credential on many hosts, or on none. It does not change the accounts on the BMCs."""
        return Response({"hosts": [host.pk for host in hosts.set_credentials(self.actor, self.body)]})
