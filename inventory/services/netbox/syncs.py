"""The queue of syncs: people and the schedule add to it, and workers take from it."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, Forbidden, NotFound, OperationOver, shortened
from inventory.base.locks import Lock, hold_until_commit, try_hold_until_commit
from inventory.models import OPEN_SYNC_STATES, NetBoxSource, NetBoxSync, Role, SyncState
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.restore_pause import PAUSED, is_paused
from inventory.serializers.base import validate
from inventory.serializers.netbox import SyncRequestSerializer

KEPT_SYNCS = 20
MAX_OPEN_SYNCS = 5
DEADLINE = timedelta(minutes=60)
# After this long with no sign of its worker, another takes the sync.
LEASE = timedelta(minutes=1)


def visible_syncs(actor: Actor) -> QuerySet[NetBoxSync]:
    syncs = NetBoxSync.objects.select_related("source__site").defer("report").order_by("-created_at")
    return actor.visible(syncs, "source__site")


def get_sync(actor: Actor, sync_id: UUID | str) -> NetBoxSync:
    if sync := visible_syncs(actor).defer(None).filter(pk=sync_id).first():
        return sync
    raise NotFound(f"There is no NetBox sync {sync_id}. Each source keeps its latest {KEPT_SYNCS}.")


@transaction.atomic
def request_sync(actor: Actor, data: Any) -> NetBoxSync:
    actor.require_anywhere(Role.OPERATOR)
    asked = validate(SyncRequestSerializer, data)
    source = asked.pop("source")
    if not actor.may(Role.VIEWER, source.site_id):
        raise Forbidden("This needs the operator role for the source's site. Ask an administrator for it.")
    actor.require(Role.OPERATOR, source.site)
    hold_until_commit(Lock.NETBOX)
    if not NetBoxSource.objects.filter(pk=source.pk).exists():
        raise NotFound(f"{source} has just been deleted.")
    if is_paused():
        raise Conflict(PAUSED, code="paused")
    if source.syncs.filter(state__in=OPEN_SYNC_STATES).count() >= MAX_OPEN_SYNCS:
        raise Conflict(f"{source} has {MAX_OPEN_SYNCS} syncs waiting. Check that a worker is running.", code="busy")
    return _queue(actor, source, asked)


def _queue(actor: Actor, source: NetBoxSource, options: dict[str, Any]) -> NetBoxSync:
    sync = source.syncs.create(actor=actor.name, user_id=actor.user_id, **options)
    events.record(actor, "requested", sync)
    old = source.syncs.order_by("-created_at").values("pk")[KEPT_SYNCS:]
    source.syncs.filter(pk__in=old).exclude(state__in=OPEN_SYNC_STATES).defer("report").delete()
    return sync


def actor_of(sync: NetBoxSync) -> Actor:
    """Return who the sync acts as, with the roles that they have now."""
    return Actor.for_user(sync.user) if sync.user else Actor(sync.actor, frozenset({(Role.OPERATOR, sync.site_id)}))


def keep_alive(sync_ids: Iterable[UUID]) -> None:
    with transaction.atomic():
        # A locked one is being written by its worker, which is sign enough.
        free = NetBoxSync.objects.filter(pk__in=sync_ids).select_for_update(skip_locked=True)
        NetBoxSync.objects.filter(pk__in=list(free.values_list("pk", flat=True))).update(alive_at=timezone.now())


def claim_syncs() -> list[NetBoxSync]:
    """Queue the scheduled syncs that are due, and take each source's oldest open one unless a worker has it."""
    open_syncs = NetBoxSync.objects.filter(state__in=OPEN_SYNC_STATES)
    if not NetBoxSource.objects.filter(Q(sync_minutes__isnull=False) | Q(syncs__state__in=OPEN_SYNC_STATES)).exists():
        return []
    with transaction.atomic():
        if not try_hold_until_commit(Lock.NETBOX) or is_paused():
            return []
        now = timezone.now()
        late = f"The sync did not end within {DEADLINE.seconds // 60} minutes. Check NetBox and the workers."
        fail_open_syncs(open_syncs.filter(created_at__lt=now - DEADLINE), "timeout", late)
        _queue_scheduled()
        oldest = open_syncs.select_related("source__site", "user").order_by("source", "created_at").distinct("source")
        claimed = [sync for sync in oldest.defer("report") if not sync.alive_at or sync.alive_at < now - LEASE]
        for sync in claimed:
            sync.state, sync.attempt, sync.alive_at = SyncState.RUNNING, sync.attempt + 1, now
            sync.save(update_fields=["state", "attempt", "alive_at"])
        return claimed


def _queue_scheduled() -> None:
    scheduled = NetBoxSource.objects.filter(sync_minutes__isnull=False, synced_at__isnull=False)
    idle = scheduled.exclude(syncs__state__in=OPEN_SYNC_STATES)
    for source in idle.annotate(tried_at=Max("syncs__finished_at", filter=Q(syncs__dry_run=False))):
        if not source.tried_at or timezone.now() - source.tried_at >= timedelta(minutes=source.sync_minutes or 0):
            _queue(Actor(f"(NetBox source {source})", frozenset()), source, {"skip_errors": True})


def hold(sync: NetBoxSync) -> None:
    """Keep the sync this worker's until the commit, or raise `OperationOver` if it has ended or is another's."""
    hold_until_commit(Lock.NETBOX)
    require_held(sync)


def require_held(sync: NetBoxSync) -> None:
    if not NetBoxSync.objects.filter(pk=sync.pk, state=SyncState.RUNNING, attempt=sync.attempt).exists():
        raise OperationOver(f"The {sync} has ended, or another worker has it.")


@transaction.atomic
def finish_sync(sync: NetBoxSync, code: str = "", detail: str = "") -> None:
    """Save the sync's report, and end it: as failed if there is a code."""
    hold(sync)
    sync.save(update_fields=["report"])
    _end(sync, code, detail)


def fail_open_syncs(syncs: QuerySet[NetBoxSync], code: str, detail: str) -> None:
    for sync in syncs.filter(state__in=OPEN_SYNC_STATES).defer("report"):
        _end(sync, code, detail)


def _end(sync: NetBoxSync, code: str, detail: str) -> None:
    sync.state, sync.finished_at = SyncState.FAILED if code else SyncState.SUCCEEDED, timezone.now()
    sync.error_code, sync.error_detail = code, shortened(detail)
    sync.save(update_fields=["state", "finished_at", "error_code", "error_detail"])
    events.record(SYSTEM, sync.state.value, sync)
