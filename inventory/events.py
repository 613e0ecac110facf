"""The event log: written with each change, numbered after commit, read from a cursor."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, Q, QuerySet

from inventory import context, prepared
from inventory.access import SYSTEM, Actor
from inventory.encryption import without_queries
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
    Webhook,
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
from inventory.schemas.webhooks import WebhookSchema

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
    Webhook: (WebhookSchema, "name"),
}
_NAMES: dict[type[Model], str] = {
    DiscoveryRule: "discovery_rule",
    FormerHost: "ignored_machine",
    ManagementCluster: "management_cluster",
    Resource: "bare_metal_host",
}
STRANGER = "(not signed in)"
_ADMINS_ONLY = ("user", "token", "webhook")
_NUMBERING = """
    UPDATE inventory_event AS event
    SET seq = (SELECT coalesce(max(seq), 0) FROM inventory_event) + $1::bigint + fresh.place
    FROM (SELECT id, row_number() OVER (ORDER BY id) AS place FROM inventory_event WHERE seq IS NULL) AS fresh
    WHERE event.id = fresh.id AND event.seq IS NULL
"""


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
    prepared.insert(unsaved(actor, verb, subject, changes))
    notify(Channel.EVENTS)


def record_many(actor: Actor, verb: str, subjects: Sequence[Model], changes: dict[str, Any] | None = None) -> None:
    if not subjects:
        return
    Event.objects.bulk_create([unsaved(actor, verb, subject, changes) for subject in subjects], batch_size=500)
    notify(Channel.EVENTS)


def unsaved(actor: Actor, verb: str, subject: Model, changes: dict[str, Any] | None = None) -> Event:
    name, data = _NAMES.get(type(subject), type(subject).__name__.lower()), public_form(subject)
    if isinstance(subject, Image):
        # The log outlives the image, and a URL's query may be a signature.
        data, changes = without_queries(data), without_queries(changes)
    return Event(
        actor=actor.name,
        type=f"{name}.{verb}",
        object=name,
        object_id=str(data[_FORMS[type(subject)][1]])[:255],
        **_audience(subject),
        data=data,
        changes=changes or {},
        reason=_reason(actor, subject),
        request_id=context.request_id.get(),
    )


def _reason(actor: Actor, subject: Model) -> str:
    """What Ironyard does for an operation or a batch has that one's reason. A person who steers it has their own."""
    carries_on = actor.name == SYSTEM.name and isinstance(subject, Operation | Batch)
    return context.reason.get() or (getattr(subject, "reason", "") if carries_on else "")


def record_sign_in(verb: str, user: User | None, facts: dict[str, str]) -> None:
    """A failure has no author, and with no user it names nobody: what was typed as a name may be a password."""
    name = user.username if user else ""
    actor = STRANGER if verb == "sign_in_failed" else name
    data = {"username": name or None, **facts}
    Event.objects.create(
        actor=actor, type=f"user.{verb}", object="user", object_id=name, data=data, request_id=context.request_id.get()
    )
    notify(Channel.EVENTS)


def _audience(subject: Model) -> dict[str, Any]:
    """Whoever may see the object may see its event. With no site, that is whoever sees all sites."""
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
    if isinstance(subject, Batch | Cluster):
        return subject.site_ids
    if isinstance(subject, Operation) and not subject.site_id and subject.cluster:
        return subject.cluster.site_ids
    if isinstance(subject, Resource):
        return list(Host.objects.filter(resource=subject).values_list("site", flat=True))
    return [getattr(subject, "site_id", None)]


def number_events(gap: int = 0) -> None:
    """Number the committed events that have no number. Readers call this; writers never wait for it."""
    if not prepared.run("SELECT 1 FROM inventory_event WHERE seq IS NULL ORDER BY id LIMIT 1"):
        return
    with transaction.atomic():
        hold_until_commit(Lock.EVENT_NUMBERS)
        prepared.run(_NUMBERING, [gap])


def kept_range() -> tuple[int, int]:
    """The first and last number that the log holds; (1, 0) when it is empty."""
    number_events()
    ((first, last),) = prepared.run("SELECT min(seq), max(seq) FROM inventory_event")
    return first or 1, last or 0


def may_see(actor: Actor, event: Event) -> bool:
    """`visible_events` for one event that is already loaded."""
    if event.object in _ADMINS_ONLY:
        return actor.may(Role.ADMIN)
    if event.object == "image":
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
        events = events.filter(Q(site_id__in=actor.site_ids) | spanning | Q(object="image"))
    return events
