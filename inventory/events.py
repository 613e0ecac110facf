"""The event log: written with each change, numbered after commit, read from a cursor."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, Q, QuerySet

from inventory.base import context
from inventory.base.bulk_insert import copy_rows
from inventory.base.encryption import without_queries
from inventory.base.locks import Channel, Lock, hold_until_commit, notify, try_hold_until_commit
from inventory.base.query_plans import index_scans_only
from inventory.base.row_writes import insert_row
from inventory.base.sql import run_sql
from inventory.models import (
    Allocation,
    Batch,
    Cluster,
    Conductor,
    DiscoveryRule,
    Drift,
    Event,
    FormerHost,
    Host,
    Image,
    Ironic,
    ManagementCluster,
    NetBoxSource,
    NetBoxSync,
    Network,
    Operation,
    Profile,
    Resource,
    Restore,
    Role,
    Rollout,
    Site,
    Token,
    Webhook,
)
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.profile_choice import ProfileChoice
from inventory.serializers.accounts import TokenSerializer, UserSerializer
from inventory.serializers.allocations import AllocationSerializer
from inventory.serializers.batches import BatchSerializer
from inventory.serializers.clusters import ClusterSerializer
from inventory.serializers.discovery import DiscoveryRuleSerializer, IgnoredMachineSerializer
from inventory.serializers.hosts import HostSerializer
from inventory.serializers.images import ImageSerializer
from inventory.serializers.ironics import ConductorSerializer, DriftSerializer, IronicSerializer
from inventory.serializers.management import ManagementClusterSerializer, ResourceSerializer
from inventory.serializers.netbox import NetBoxSourceSerializer, NetBoxSyncSummarySerializer
from inventory.serializers.networks import NetworkSerializer
from inventory.serializers.operations import OperationSerializer
from inventory.serializers.profiles import ProfileSerializer
from inventory.serializers.restores import RestoreSerializer
from inventory.serializers.rollouts import RolloutSummarySerializer
from inventory.serializers.sites import SiteSerializer
from inventory.serializers.webhooks import WebhookSerializer

# For each kind of object: its serializer, and the field of that serializer that identifies it.
_SERIALIZERS: dict[type[Model], tuple[Any, str]] = {
    Site: (SiteSerializer, "name"),
    Ironic: (IronicSerializer, "name"),
    Conductor: (ConductorSerializer, "hostname"),
    Drift: (DriftSerializer, "node_uuid"),
    Image: (ImageSerializer, "name"),
    Profile: (ProfileSerializer, "name"),
    Network: (NetworkSerializer, "name"),
    Host: (HostSerializer, "id"),
    DiscoveryRule: (DiscoveryRuleSerializer, "name"),
    FormerHost: (IgnoredMachineSerializer, "id"),
    Operation: (OperationSerializer, "id"),
    Batch: (BatchSerializer, "id"),
    Rollout: (RolloutSummarySerializer, "id"),
    Cluster: (ClusterSerializer, "name"),
    Allocation: (AllocationSerializer, "name"),
    ManagementCluster: (ManagementClusterSerializer, "name"),
    Resource: (ResourceSerializer, "id"),
    NetBoxSource: (NetBoxSourceSerializer, "name"),
    NetBoxSync: (NetBoxSyncSummarySerializer, "id"),
    Restore: (RestoreSerializer, "id"),
    User: (UserSerializer, "username"),
    Token: (TokenSerializer, "id"),
    Webhook: (WebhookSerializer, "name"),
}
_NAMES: dict[type[Model], str] = {
    DiscoveryRule: "discovery_rule",
    FormerHost: "ignored_machine",
    ManagementCluster: "management_cluster",
    NetBoxSource: "netbox_source",
    NetBoxSync: "netbox_sync",
    Resource: "bare_metal_host",
}
ANONYMOUS = "(not signed in)"
_ADMINS_ONLY = ("user", "token", "webhook")
_FOR_ANY_ROLE = ("image", "profile")
# A busy `web` runs these twenty times a second, and the ORM takes longer to compile them than they take to run.
# Nulls sort last, so the first reads one end of an index, however many nulls the planner expects.
_LAST_NUMBER = "SELECT seq FROM inventory_event ORDER BY seq DESC LIMIT 1"
_UNNUMBERED = "SELECT id FROM inventory_event WHERE seq IS NULL LIMIT %s"
_RANGE = "SELECT min(seq), max(seq) FROM inventory_event"
# It has no join, so no estimate can make it quadratic. `width_bucket` is a binary search for an id's position.
_NUMBERING = """
    UPDATE inventory_event
    SET seq = (SELECT coalesce(max(seq), 0) FROM inventory_event) + %(gap)s + width_bucket(id, %(ids)s::bigint[])
    WHERE id = ANY(%(ids)s::bigint[])
"""
_MOST_NUMBERED_BY_A_PAGE = 1000


@cache
def _serializer_for(model: type[Model]) -> Any:
    """Return a cached serializer for the model, since building its fields costs more than using them."""
    serializer = _SERIALIZERS[model][0]()
    serializer.fields  # noqa: B018
    return serializer


def serialize(subject: Model) -> dict[str, Any]:
    """Return the object as the API shows it, which holds no secret."""
    return dict(_serializer_for(type(subject)).to_representation(subject))


def serialize_all(subjects: Sequence[Model]) -> list[dict[str, Any]]:
    """Serialize objects of one kind. Hosts then cost no query each."""
    if subjects and isinstance(subjects[0], Host):
        return list(_serializer_for(Host).represent_all(subjects))
    return [serialize(subject) for subject in subjects]


def serialize_unsaved(subject: Model) -> dict[str, Any]:
    """Serialize an object in the midst of an edit. A host is given no profile, since that depends on its saved row."""
    if isinstance(subject, Host):
        return dict(_serializer_for(Host).represent(subject, ProfileChoice()))
    return serialize(subject)


def record(actor: Actor, verb: str, subject: Model, changes: dict[str, Any] | None = None) -> None:
    """Record an event. Call this after locking or writing the row, so that its events are in their true order."""
    insert_row(unsaved(actor, verb, subject, changes), then=f"NOTIFY {Channel.EVENTS}")


def record_many(actor: Actor, verb: str, subjects: Sequence[Model], changes: dict[str, Any] | None = None) -> None:
    if not subjects:
        return
    shown = zip(subjects, serialize_all(subjects), strict=True)
    copy_rows([unsaved(actor, verb, subject, changes, data) for subject, data in shown])
    notify(Channel.EVENTS)


def unsaved(
    actor: Actor, verb: str, subject: Model, changes: dict[str, Any] | None = None, data: dict[str, Any] | None = None
) -> Event:
    name, data = _NAMES.get(type(subject), type(subject).__name__.lower()), data or serialize(subject)
    if isinstance(subject, Image | Profile):
        # The log outlives the record, and a URL's query may be a signature.
        data, changes = without_queries(data), without_queries(changes)
    elif isinstance(subject, Operation | Batch | Rollout) and (firmware := data["params"].get("firmware")):
        data = data | {"params": data["params"] | {"firmware": without_queries(firmware)}}
    return Event(
        actor=actor.name,
        type=f"{name}.{verb}",
        object=name,
        object_id=str(data[_SERIALIZERS[type(subject)][1]])[:255],
        **_audience(subject),
        data=data,
        changes=changes or {},
        reason=_reason(actor, subject),
        request_id=context.request_id.get(),
        token_id=context.token.get()[0],
        token_name=context.token.get()[1],
    )


def _reason(actor: Actor, subject: Model) -> str:
    """Return the event's reason. Ironyard's own work has its operation's or batch's, and a person's has theirs."""
    carries_on = actor.name == SYSTEM.name and isinstance(subject, Operation | Batch | Rollout)
    return context.reason.get() or (getattr(subject, "reason", "") if carries_on else "")


def record_sign_in(verb: str, user: User | None, facts: dict[str, str]) -> None:
    """Record a sign-in event. A failure has no actor, and omits an unknown name, which may be a mistyped password."""
    name = user.username if user else ""
    actor = ANONYMOUS if verb == "sign_in_failed" else name
    data = {"username": name or None, **facts}
    Event.objects.create(
        actor=actor, type=f"user.{verb}", object="user", object_id=name, data=data, request_id=context.request_id.get()
    )
    notify(Channel.EVENTS)


def _audience(subject: Model) -> dict[str, Any]:
    """Return the sites whose viewers may see the event, as for its object. With none, only viewers of all sites may."""
    if isinstance(subject, Host):
        spanned = subject.cluster.site_ids if subject.cluster else []
        return {"site_id": subject.site_id, "site_ids": spanned if len(spanned) > 1 else []}
    sites = sorted({site_id for site_id in _sites_of(subject) if site_id})
    return {"site_id": sites[0]} if len(sites) == 1 else {"site_ids": sites}


def _sites_of(subject: Model) -> Sequence[int | None]:
    if isinstance(subject, Site):
        return [subject.pk]
    if isinstance(subject, Conductor):
        return [subject.ironic.site_id]
    if isinstance(subject, Drift):
        return [subject.ironic.site_id, *Host.objects.filter(pk=subject.host_id).values_list("site", flat=True)]
    if isinstance(subject, Allocation | Batch | Cluster | Rollout):
        return subject.site_ids
    if isinstance(subject, Operation) and not subject.site_id and subject.cluster:
        return subject.cluster.site_ids
    if isinstance(subject, Resource):
        return list(Host.objects.filter(resource=subject).values_list("site", flat=True))
    return [getattr(subject, "site_id", None)]


def number_events(gap: int = 0) -> None:
    """Number the committed events that have no number. Readers call this; writers never wait for it."""
    if _any_unnumbered():
        with transaction.atomic():
            hold_until_commit(Lock.EVENT_NUMBERS)
            _number(gap)


def cursor_without_waiting() -> int:
    """Return a number up to which all events are committed.

    It does not wait for another process, and leaves a large backlog to the worker and the websocket.
    """
    if _any_unnumbered():
        with transaction.atomic():
            if try_hold_until_commit(Lock.EVENT_NUMBERS):
                _number(fewer_than=_MOST_NUMBERED_BY_A_PAGE)
    return run_sql(_RANGE)[0][1] or 0


def _any_unnumbered() -> bool:
    return run_sql(_LAST_NUMBER) == [(None,)]


def _number(gap: int = 0, fewer_than: int | None = None) -> None:
    with index_scans_only():
        found = sorted(pk for (pk,) in run_sql(_UNNUMBERED, [fewer_than]))
        if found and len(found) != fewer_than:
            run_sql(_NUMBERING, {"gap": gap, "ids": found})


def kept_range() -> tuple[int, int]:
    """Return the first and last number that the log holds, or (1, 0) when it is empty."""
    number_events()
    ((first, last),) = run_sql(_RANGE)
    return first or 1, last or 0


def may_see(actor: Actor, event: Event) -> bool:
    """Return whether the actor may see an event that is already loaded, by the rules of `visible_events`."""
    if event.object in _ADMINS_ONLY:
        return actor.may(Role.ADMIN)
    if event.object in _FOR_ANY_ROLE:
        return bool(actor.grants)
    if event.site_id is None and event.site_ids:
        return actor.sees_all(event.site_ids)
    return actor.may(Role.VIEWER, event.site_id)


def visible_events(actor: Actor) -> QuerySet[Event]:
    events = Event.objects.exclude(seq=None).order_by("seq")
    if not actor.grants:
        return events.none()
    if not actor.may(Role.ADMIN):
        events = events.exclude(object__in=_ADMINS_ONLY)
    if not actor.may(Role.VIEWER):
        spanning = Q(site_id=None, site_ids__contained_by=actor.site_ids) & ~Q(site_ids=[])
        events = events.filter(Q(site_id__in=actor.site_ids) | spanning | Q(object__in=_FOR_ANY_ROLE))
    return events
