"""The event log: written with each change, numbered after commit, read from a cursor."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import Max, Min, Model, Q, QuerySet

from inventory.access import Actor
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import (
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
    Operation,
    Resource,
    Restore,
    Role,
    Site,
    Token,
)
from inventory.schemas.accounts import TokenSchema, UserSchema
from inventory.schemas.batches import BatchSchema
from inventory.schemas.clusters import ClusterSchema
from inventory.schemas.discovery import DiscoveryRuleSchema, IgnoredMachineSchema
from inventory.schemas.hosts import HostSchema
from inventory.schemas.images import ImageSchema
from inventory.schemas.ironics import ConductorSchema, DriftSchema, IronicSchema
from inventory.schemas.management import ManagementClusterSchema, ResourceSchema
from inventory.schemas.operations import OperationSchema
from inventory.schemas.restores import RestoreSchema
from inventory.schemas.sites import SiteSchema

# For each kind of object: its public form, and the field of that form that identifies it.
_FORMS: dict[type[Model], tuple[Any, str]] = {
    Site: (SiteSchema, "name"),
    Ironic: (IronicSchema, "name"),
    Conductor: (ConductorSchema, "hostname"),
    Drift: (DriftSchema, "node_uuid"),
    Image: (ImageSchema, "name"),
    Host: (HostSchema, "id"),
    DiscoveryRule: (DiscoveryRuleSchema, "name"),
    FormerHost: (IgnoredMachineSchema, "id"),
    Operation: (OperationSchema, "id"),
    Batch: (BatchSchema, "id"),
    Cluster: (ClusterSchema, "name"),
    ManagementCluster: (ManagementClusterSchema, "name"),
    Resource: (ResourceSchema, "id"),
    Restore: (RestoreSchema, "id"),
    User: (UserSchema, "username"),
    Token: (TokenSchema, "id"),
}
_NAMES: dict[type[Model], str] = {
    DiscoveryRule: "discovery_rule",
    FormerHost: "ignored_machine",
    ManagementCluster: "management_cluster",
    Resource: "bare_metal_host",
}
_ADMINS_ONLY = ("user", "token")


@cache
def _form_of(model: type[Model]) -> Any:
    """Building a schema's fields costs more than using them."""
    form = _FORMS[model][0]()
    form.fields  # noqa: B018
    return form


def public_form(subject: Model) -> dict[str, Any]:
    """The object as the API shows it, which holds no secret."""
    return dict(_form_of(type(subject)).to_representation(subject))


def record(actor: Actor, verb: str, subject: Model, changes: dict[str, Any] | None = None) -> None:
    """Call this after locking or writing the row, so that its events are in their true order."""
    record_many(actor, verb, [subject], changes)


def record_many(actor: Actor, verb: str, subjects: Sequence[Model], changes: dict[str, Any] | None = None) -> None:
    if not subjects:
        return
    key = _FORMS[type(subjects[0])][1]
    name = _NAMES.get(type(subjects[0]), type(subjects[0]).__name__.lower())
    events = [
        Event(
            actor=actor.name,
            type=f"{name}.{verb}",
            object=name,
            object_id=str(data[key])[:255],
            site_id=_site_of(subject),
            data=data,
            changes=changes or {},
        )
        for subject, data in zip(subjects, map(public_form, subjects), strict=True)
    ]
    Event.objects.bulk_create(events, batch_size=500)
    notify(Channel.EVENTS)


def _site_of(subject: Model) -> int | None:
    if isinstance(subject, Site):
        return subject.pk
    if isinstance(subject, Conductor | Drift):
        return subject.ironic.site_id
    if isinstance(subject, Batch | Cluster):
        # One that spans sites is announced only to those who see all sites.
        return subject.site_ids[0] if len(subject.site_ids) == 1 else None
    return getattr(subject, "site_id", None)


def number_events() -> None:
    """Number the committed events that have no number. Readers call this; writers never wait for it."""
    if not Event.objects.filter(seq=None).exists():
        return
    with transaction.atomic(), connection.cursor() as cursor:
        hold_until_commit(Lock.EVENT_NUMBERS)
        cursor.execute(
            """
            UPDATE inventory_event AS event
            SET seq = (SELECT coalesce(max(seq), 0) FROM inventory_event) + fresh.place
            FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM inventory_event WHERE seq IS NULL) AS fresh
            WHERE event.id = fresh.id
            """
        )


def kept_range() -> tuple[int, int]:
    """The first and last number that the log holds; (1, 0) when it is empty."""
    number_events()
    kept = Event.objects.aggregate(first=Min("seq"), last=Max("seq"))
    return kept["first"] or 1, kept["last"] or 0


def may_see(actor: Actor, event: Event) -> bool:
    """`visible_events` for one event that is already loaded."""
    if event.object in _ADMINS_ONLY:
        return actor.may(Role.ADMIN)
    if event.object == "image":
        return bool(actor.grants)
    return actor.may(Role.VIEWER, event.site_id)


def visible_events(actor: Actor) -> QuerySet[Event]:
    events = Event.objects.exclude(seq=None).order_by("seq")
    if not actor.grants:
        return events.none()
    if not actor.may(Role.ADMIN):
        events = events.exclude(object__in=_ADMINS_ONLY)
    if not actor.may(Role.VIEWER):
        events = events.filter(Q(site_id__in=actor.site_ids) | Q(object="image"))
    return events
