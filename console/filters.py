"""The API and the pages share these list filters, so one query string serves both."""

from collections.abc import Iterable
from datetime import UTC
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, Lower
from django.http import QueryDict
from django_filters.fields import IsoDateTimeField

from console.mistaken_filters import refuse_mistaken_filters
from inventory.base.errors import InvalidInput
from inventory.models import (
    ClusterRole,
    ClusterState,
    Compliance,
    DriftKind,
    ErasureState,
    Event,
    HostStage,
    HostState,
    IronicStatus,
    OperationState,
    RolloutHostState,
    Site,
)
from inventory.models.recoverability import LACKS_SECRET
from inventory.models.search import found_by, label_in
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.host_references import host_ids
from inventory.policy.profile_choice import with_compliance, with_conflict, with_profile
from inventory.policy.selectors import parse_selector
from inventory.serializers.host_references import HOW_TO_NAME_A_HOST

HOST_ORDER = ("name", "id")
ERASURE_ORDER = ("-started_at", "-id")
OPERATION_ORDER = ("-created_at", "-id")


def filtered(
    filter_set: type[filters.FilterSet], query: QueryDict, rows: QuerySet[Any], *, actor: Actor | None = None
) -> QuerySet[Any]:
    """Return the rows that match the query. With an actor, a filter that takes a host's id takes its name too."""
    if issubclass(filter_set, HostListFilters):
        refuse_mistaken_filters(query, filter_set.base_filters, HOST_FILTERS)
    given = QueryDict(mutable=True)
    for name, values in query.lists():
        # A form sends its empty fields too.
        if values := [value for value in values if value]:
            given.setlist(name, values)
    for name in _naming_a_host(filter_set, given):
        if actor and name in given:
            given[name] = str(host_ids(actor, [given.getlist(name)[-1].strip()], name)[0])
    chosen = filter_set(given, queryset=rows)
    if not chosen.is_valid():
        raise InvalidInput({name: list(messages) for name, messages in chosen.errors.items()})
    return chosen.qs


def _naming_a_host(filter_set: type[filters.FilterSet], query: QueryDict) -> list[str]:
    if issubclass(filter_set, EventFilters):
        return ["id"] if query.get("object") == "host" else []
    return [name for name, each in filter_set.base_filters.items() if isinstance(each, _HostFilter)]


def _any_of(words: Iterable[str], method: str | None = None) -> filters.Filter:
    words = list(words)
    return filters.MultipleChoiceFilter(
        choices=[(word, word) for word in words],
        distinct=False,
        method=method,
        error_messages={"invalid_choice": f"Use one of {', '.join(words)}."},
        help_text="Repeat it to match any of several.",
    )


class _TruthField(forms.Field):
    def to_python(self, value: Any) -> bool | None:
        truths = {"true": True, "1": True, "false": False, "0": False}
        if value and value.lower() not in truths:
            raise forms.ValidationError("Use true or false.")
        return truths[value.lower()] if value else None


class _TruthFilter(filters.BooleanFilter):
    """This filter refuses a misspelt boolean, which Django's own would treat as no filter at all."""

    field_class = _TruthField


class _LabelsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[dict[str, str]]:
        labels = [label_in(forms.CharField(required=False).clean(text)) for text in value or ()]
        if not all(labels):
            raise forms.ValidationError("Write a label as key=value, such as role=db.")
        return labels


class _LabelsFilter(filters.CharFilter):
    field_class = _LabelsField


class _FirmwareField(forms.CharField):
    def to_python(self, value: Any) -> Any:
        if not (text := forms.CharField(required=False).clean(value)):
            return None
        if not (version := label_in(text)):
            raise forms.ValidationError("Write it as component=version, such as bios=2.4.1.")
        return version


class _FirmwareFilter(filters.CharFilter):
    field_class = _FirmwareField


class _SelectorsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[Q]:
        try:
            return [parse_selector(",".join(value))] if value else []
        except InvalidInput as refusal:
            raise forms.ValidationError(refusal.errors["selector"]) from None


class _SelectorFilter(filters.CharFilter):
    field_class = _SelectorsField


class _WholeNumberFilter(filters.NumberFilter):
    field_class = forms.IntegerField


class _TimeField(IsoDateTimeField):
    def to_python(self, value: Any) -> Any:
        # PostgreSQL takes smaller offsets than Python does.
        try:
            return (time := super().to_python(value)) and time.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError("Give a time between the years 1 and 9999.") from None


class _TimeFilter(filters.IsoDateTimeFilter):
    field_class = _TimeField


class _HostFilter(filters.CharFilter):
    """This filter compares a host's id. `filtered` has put the id in the place of a name by then."""

    field_class = forms.UUIDField


class HostListFilters(filters.FilterSet):
    """A list of hosts derives its filters from this, so that a mistaken parameter is refused and not ignored."""


class HostFilters(HostListFilters):
    q = filters.CharFilter(
        method="search",
        max_length=500,
        help_text="Part of a name, MAC, serial or BMC address; or a label as key=value.",
    )
    name = filters.CharFilter(help_text="The whole name.")
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("ironic__name")
    state = _any_of(HostState.values)
    failure_domain = filters.CharFilter("failure_domain__name")
    cluster = filters.CharFilter("cluster__name")
    management_cluster = filters.CharFilter("resource__management_cluster__name")
    allocation = filters.CharFilter("allocation__name")
    role = _any_of(ClusterRole.values)
    managed = _TruthFilter(help_text="False for the nodes that are only watched or discovered.")
    recoverable = _TruthFilter(method="can_recover", help_text="False for the managed hosts whose password we lack.")
    power = _any_of(["on", "off"])
    conductor = filters.CharFilter(help_text="The host name of the conductor that holds its node.")
    conductor_group = filters.CharFilter()
    health = _any_of(["ok", "warning", "critical", "unknown"], method="in_health")
    healthy = _TruthFilter(method="is_healthy", help_text="False for the hosts that have `health_problems`.")
    maintenance = _TruthFilter()
    protected = _TruthFilter()
    uncleaned = _TruthFilter(help_text="True for the hosts whose disks may hold an earlier system.")
    image = filters.CharFilter("image_name", help_text="The name of the image that it runs.")
    error = _TruthFilter(method="has_error", help_text="True for the hosts that have an `error`.")
    label = _LabelsFilter(method="has_labels", help_text="A label as key=value. Repeat it to match all of several.")
    profile = filters.CharFilter(method="has_profile", help_text="Its profile, whether named or matched.")
    compliance = _any_of(Compliance.values, method="in_compliance")
    profile_conflict = _TruthFilter(method="has_conflict", help_text="True for the hosts that several profiles match.")
    firmware = _FirmwareFilter(method="has_firmware", help_text="A component and its version, such as `bios=2.4.1`.")
    selector = _SelectorFilter(
        method="selected", help_text="Terms that must all hold, such as `site=ams,memory_gb>=256,labels.role!=db`."
    )

    def __init__(self, data: QueryDict, **options: Any) -> None:
        # Each is copied for each request, and there are many.
        every: dict[str, filters.Filter] = self.base_filters  # type: ignore[has-type]
        self.base_filters = {name: each for name, each in every.items() if name in data}
        super().__init__(data, **options)

    def search(self, hosts: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return found_by(hosts, text)

    def has_error(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return hosts.exclude(error_code="") if wanted else hosts.filter(error_code="")

    def has_labels(self, hosts: QuerySet[Any], name: str, labels: list[dict[str, str]]) -> QuerySet[Any]:
        return hosts.filter(*(Q(labels__contains=label) for label in labels))

    def has_profile(self, hosts: QuerySet[Any], name: str, profile: str) -> QuerySet[Any]:
        return with_profile(hosts, profile)

    def in_compliance(self, hosts: QuerySet[Any], name: str, verdicts: list[str]) -> QuerySet[Any]:
        return with_compliance(hosts, verdicts)

    def has_conflict(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return with_conflict(hosts, wanted)

    def has_firmware(self, hosts: QuerySet[Any], name: str, given: dict[str, str]) -> QuerySet[Any]:
        return hosts.filter(reading__firmware__contains={key: {"current_version": each} for key, each in given.items()})

    def selected(self, hosts: QuerySet[Any], name: str, conditions: list[Q]) -> QuerySet[Any]:
        return hosts.filter(*conditions)

    def can_recover(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return hosts.filter(~LACKS_SECRET if wanted else LACKS_SECRET, managed=True)

    def in_health(self, hosts: QuerySet[Any], name: str, words: list[str]) -> QuerySet[Any]:
        return hosts.alias(health_word=Lower(Coalesce("health", Value("unknown"), output_field=TextField()))).filter(
            health_word__in=words
        )

    def is_healthy(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return hosts.filter(health_problems=[]) if wanted else hosts.exclude(health_problems=[])


HOST_FILTERS = tuple(HostFilters.declared_filters)


class OperationFilters(filters.FilterSet):
    host = _HostFilter("subject_id", help_text=f"{HOW_TO_NAME_A_HOST} A forgotten host's operations are found by id.")
    kind = _any_of(ACTIONS)
    state = _any_of(OperationState.values)
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("ironic__name")
    cluster = filters.CharFilter(method="of_cluster", help_text="The cluster's own, and not its hosts'.")
    batch = filters.UUIDFilter("item__batch", help_text="The id of the batch that asked for it.")

    def of_cluster(self, operations: QuerySet[Any], name: str, cluster: str) -> QuerySet[Any]:
        return operations.filter(subject_type="cluster", subject_id=cluster)


class ErasureFilters(filters.FilterSet):
    q = filters.CharFilter(
        method="search", max_length=500, help_text="Part of a host's name, or a machine's or a disk's whole serial."
    )
    host = _HostFilter("host_id", help_text=f"{HOW_TO_NAME_A_HOST} A forgotten host's erasures are found by id.")
    site = filters.CharFilter("site_name", help_text="The name that the site had then.")
    state = _any_of(ErasureState.values)
    after = _TimeFilter("started_at", "gte", help_text="Those that began from this time on. With no zone, it is UTC.")
    before = _TimeFilter("started_at", "lt", help_text="Those that began before this time.")

    def search(self, erasures: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return erasures.filter(
            Q(host_name__icontains=text) | Q(serial__iexact=text) | Q(disks__contains=[{"serial": text}])
        )


class ClusterFilters(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", max_length=500)
    site = filters.CharFilter(method="in_site")
    state = _any_of(ClusterState.values)

    def in_site(self, clusters: QuerySet[Any], name: str, site: str) -> QuerySet[Any]:
        return clusters.filter(site_ids__overlap=list(Site.objects.filter(name=site).values_list("pk", flat=True)))


class BatchFilters(filters.FilterSet):
    kind = _any_of(ACTIONS)
    state = _any_of(OperationState.values)


class BatchItemFilters(HostListFilters):
    state = _any_of(OperationState.values)


class RolloutFilters(filters.FilterSet):
    kind = _any_of(ACTIONS)
    state = _any_of(OperationState.values)
    cluster = filters.CharFilter("cluster__name")


class RolloutHostFilters(HostListFilters):
    state = _any_of(RolloutHostState.values)
    stage = _any_of(HostStage.values)
    wave = filters.NumberFilter("wave__number", min_value=1, decimal_places=0)


class IronicFilters(filters.FilterSet):
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("name", help_text="The Ironic's name.")
    status = _any_of(IronicStatus.values)


class ConductorFilters(filters.FilterSet):
    site = filters.CharFilter("ironic__site__name")
    ironic = filters.CharFilter("ironic__name")


class DriftFilters(ConductorFilters):
    host = _HostFilter("host_id", help_text=HOW_TO_NAME_A_HOST)
    kind = _any_of(DriftKind.values)


class EventFilters(filters.FilterSet):
    since = _WholeNumberFilter("seq", "gt", min_value=0, help_text="Only events with a higher seq.")
    object = filters.CharFilter(help_text="Such as host or operation.")
    id = filters.CharFilter("object_id", help_text="The object's id or name.")
    type = filters.CharFilter(help_text="Such as host.edited.")
    actor = filters.CharFilter()
    after = _TimeFilter("time", "gte", help_text="From this time on. With no zone, it is UTC.")
    before = _TimeFilter("time", "lt", help_text="Only events before this time.")
    site = filters.CharFilter(method="in_site", help_text="A site's name, even of one that was deleted.")
    reason = filters.CharFilter(lookup_expr="icontains", help_text="Part of the reason.")
    request_id = filters.CharFilter()
    token = filters.CharFilter(method="by_token", help_text="The name or id of the request's API token.")
    routine = _TruthFilter(method="with_routine", help_text="False to leave out the system's own `*.updated` events.")

    def in_site(self, events: QuerySet[Any], name: str, site: str) -> QuerySet[Any]:
        former = Event.objects.filter(object="site", object_id=site).values_list("site_id", flat=True)
        ids = list({*former, *Site.objects.filter(name=site).values_list("pk", flat=True)})
        return events.filter(Q(site_id__in=ids) | Q(site_id=None, site_ids__overlap=ids))

    def by_token(self, events: QuerySet[Any], name: str, token: str) -> QuerySet[Any]:
        return events.filter(Q(token_name=token) | Q(token_id__iexact=token))

    def with_routine(self, events: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return events if wanted else events.exclude(actor=SYSTEM.name, type__endswith=".updated")


class AuditFilters(EventFilters):
    """The audit page's filters leave out routine updates, unless the query asks for them or for a type."""

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        asked = self.form.cleaned_data
        asked["routine"] = bool(asked["routine"] or asked["type"])
        return super().filter_queryset(queryset)


class ImageFilters(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", max_length=500)


class ResourceFilters(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", max_length=500)
    management_cluster = filters.CharFilter("management_cluster__name")
    namespace = filters.CharFilter()
    state = filters.CharFilter()
    failing = _TruthFilter(method="has_problem", help_text="True for those that report an error.")

    def has_problem(self, resources: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return resources.exclude(problem="") if wanted else resources.filter(problem="")


class SiteFilters(filters.FilterSet):
    site = filters.CharFilter("site__name")


class NetworkFilters(SiteFilters):
    q = filters.CharFilter("name", "icontains", max_length=500)


class NetBoxSyncFilters(filters.FilterSet):
    source = filters.CharFilter("source__name")


class TokenFilters(filters.FilterSet):
    user = filters.CharFilter("user__username")
