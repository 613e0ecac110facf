"""The filters of each list. The API and the pages share them, so one query string serves both."""

from collections.abc import Iterable
from datetime import UTC
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, Lower
from django.http import QueryDict
from django_filters.fields import IsoDateTimeField

from inventory.access import SYSTEM
from inventory.actions import ACTIONS
from inventory.errors import InvalidInput
from inventory.models import ClusterRole, ClusterState, DriftKind, Event, HostState, IronicStatus, OperationState, Site
from inventory.recoverability import LACKS_PASSWORD
from inventory.search import found_by

HOST_ORDER = ("name", "id")
OPERATION_ORDER = ("-created_at", "-id")


def filtered(filter_set: type[filters.FilterSet], query: QueryDict, rows: QuerySet[Any]) -> QuerySet[Any]:
    given = QueryDict(mutable=True)
    for name, values in query.lists():
        # A form sends its empty fields too.
        if values := [value for value in values if value]:
            given.setlist(name, values)
    chosen = filter_set(given, queryset=rows)
    if not chosen.is_valid():
        raise InvalidInput({name: list(messages) for name, messages in chosen.errors.items()})
    return chosen.qs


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
    """Django's own takes a misspelt word for no filter at all."""

    field_class = _TruthField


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


class HostFilters(filters.FilterSet):
    q = filters.CharFilter(method="search", max_length=500, help_text="Part of a name, MAC, serial or BMC address.")
    name = filters.CharFilter(help_text="The whole name.")
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("ironic__name")
    state = _any_of(HostState.values)
    failure_domain = filters.CharFilter("failure_domain__name")
    cluster = filters.CharFilter("cluster__name")
    management_cluster = filters.CharFilter("resource__management_cluster__name")
    role = _any_of(ClusterRole.values)
    managed = _TruthFilter(help_text="False for the nodes that are only watched or discovered.")
    recoverable = _TruthFilter(method="can_recover", help_text="False for the managed hosts whose password we lack.")
    power = _any_of(["on", "off"])
    conductor_group = filters.CharFilter()
    health = _any_of(["ok", "warning", "critical", "unknown"], method="in_health")
    healthy = _TruthFilter(method="is_healthy", help_text="False for the hosts that have `health_problems`.")
    maintenance = _TruthFilter()
    protected = _TruthFilter()
    uncleaned = _TruthFilter(help_text="True for the hosts whose disks may hold an earlier system.")
    image = filters.CharFilter("image_name", help_text="The name of the image that it runs.")

    def __init__(self, data: QueryDict, **options: Any) -> None:
        # Each is copied for each request, and there are many.
        every: dict[str, filters.Filter] = self.base_filters  # type: ignore[has-type]
        self.base_filters = {name: each for name, each in every.items() if name in data}
        super().__init__(data, **options)

    def search(self, hosts: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return found_by(hosts, text)

    def can_recover(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return hosts.filter(~LACKS_PASSWORD if wanted else LACKS_PASSWORD, managed=True)

    def in_health(self, hosts: QuerySet[Any], name: str, words: list[str]) -> QuerySet[Any]:
        return hosts.alias(health_word=Lower(Coalesce("health", Value("unknown"), output_field=TextField()))).filter(
            health_word__in=words
        )

    def is_healthy(self, hosts: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return hosts.filter(health_problems=[]) if wanted else hosts.exclude(health_problems=[])


class OperationFilters(filters.FilterSet):
    host = filters.UUIDFilter("subject_id", help_text="The host's id. A forgotten host's operations are kept.")
    kind = _any_of(ACTIONS)
    state = _any_of(OperationState.values)
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("ironic__name")
    cluster = filters.CharFilter(method="of_cluster", help_text="The cluster's own, and not its hosts'.")
    batch = filters.UUIDFilter("item__batch", help_text="The id of the batch that asked for it.")

    def of_cluster(self, operations: QuerySet[Any], name: str, cluster: str) -> QuerySet[Any]:
        return operations.filter(subject_type="cluster", subject_id=cluster)


class ClusterFilters(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", max_length=500)
    site = filters.CharFilter(method="in_site")
    state = _any_of(ClusterState.values)

    def in_site(self, clusters: QuerySet[Any], name: str, site: str) -> QuerySet[Any]:
        return clusters.filter(site_ids__overlap=list(Site.objects.filter(name=site).values_list("pk", flat=True)))


class BatchFilters(filters.FilterSet):
    kind = _any_of(ACTIONS)
    state = _any_of(OperationState.values)


class BatchItemFilters(filters.FilterSet):
    state = _any_of(OperationState.values)


class IronicFilters(filters.FilterSet):
    site = filters.CharFilter("site__name")
    ironic = filters.CharFilter("name", help_text="The Ironic's name.")
    status = _any_of(IronicStatus.values)


class ConductorFilters(filters.FilterSet):
    site = filters.CharFilter("ironic__site__name")
    ironic = filters.CharFilter("ironic__name")


class DriftFilters(ConductorFilters):
    host = filters.UUIDFilter("host_id")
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
    routine = _TruthFilter(method="with_routine", help_text="False to leave out the system's own `*.updated` events.")

    def in_site(self, events: QuerySet[Any], name: str, site: str) -> QuerySet[Any]:
        former = Event.objects.filter(object="site", object_id=site).values_list("site_id", flat=True)
        ids = list({*former, *Site.objects.filter(name=site).values_list("pk", flat=True)})
        return events.filter(Q(site_id__in=ids) | Q(site_id=None, site_ids__overlap=ids))

    def with_routine(self, events: QuerySet[Any], name: str, wanted: bool) -> QuerySet[Any]:
        return events if wanted else events.exclude(actor=SYSTEM.name, type__endswith=".updated")


class AuditFilters(EventFilters):
    """The page leaves routine updates out, unless they or a type are asked for."""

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


class TokenFilters(filters.FilterSet):
    user = filters.CharFilter("user__username")
