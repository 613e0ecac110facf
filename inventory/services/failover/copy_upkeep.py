"""Decides which copies a warm standby builds and drops next, and records how each build ends."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from inventory.base.row_locks import try_lock_host
from inventory.models import CopyState, Host, Ironic, Operation, OperationState, StandbyMode, Tombstone, WarmCopy
from inventory.nodes.node_fields import Node
from inventory.policy.actions import kinds_where
from inventory.policy.moves.copy_obstacles import copy_obstacles, copy_state
from inventory.policy.moves.warm_copies import WANTED, source_digest
from inventory.policy.restore_pause import uncompared_ironics
from inventory.services.hosts.ownership import next_epoch
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.hosts.warm_copies import create_tombstones, drop_copies, same_copy

FIRST_RETRY = timedelta(seconds=30)
LONGEST_RETRY = timedelta(hours=6)
# Looking for an obstacle again costs no call to an Ironic.
OBSTACLE_RETRY = timedelta(minutes=5)
DROPPED_AT_ONCE = 500


@dataclass(frozen=True)
class Build:
    """A copy whose row is committed, with the records that its digest covers."""

    copy: WarmCopy
    host: Host
    snapshot: dict[str, Any]


def standbys_to_keep() -> set[int]:
    """Return the Ironics that are warm standbys, or that still have copies."""
    warm = Ironic.objects.filter(standby=OuterRef("pk"), standby_mode=StandbyMode.WARM)
    copies = WarmCopy.objects.filter(ironic=OuterRef("pk"))
    return set(Ironic.objects.filter(Exists(warm) | Exists(copies)).values_list("pk", flat=True))


def running_evacuations() -> QuerySet[Operation]:
    """Return the failovers, recoveries and drains that are running."""
    kinds = kinds_where(lambda action: bool(action.host_kind))
    return Operation.objects.filter(kind__in=kinds, state=OperationState.RUNNING)


def must_give_way(standby: Ironic) -> bool:
    """Return whether hosts are being moved to or from the standby, or from an Ironic that it stands by for."""
    return running_evacuations().filter(Q(target=standby) | Q(ironic=standby) | Q(ironic__standby=standby)).exists()


def drop_unwanted(standby: Ironic) -> None:
    """Drop the copies of hosts that the Ironic is no longer the warm standby for."""
    unwanted = standby.warm_copies.exclude(pk__in=standby.warm_copies.filter(WANTED).values("pk"))
    while drop_copies(unwanted, limit=DROPPED_AT_ONCE) == DROPPED_AT_ONCE:
        pass


def drop_outdated(standby: Ironic, limit: int) -> int:
    """Drop so many of the copies that must be built anew, and return how many that were.

    The caller is the standby's only builder and is between builds, so a copy that is still `building` was cut short.
    """
    outdated = Q(state__in=(CopyState.BUILDING, CopyState.OUTDATED)) | ~Q(digest=source_digest("host__"))
    # An operation may leave its host as it found it.
    return drop_copies(standby.warm_copies.filter(outdated, host__operation=None), limit=limit)


def _due_hosts(standby: Ironic) -> QuerySet[Host]:
    sources = standby.standby_for.filter(standby_mode=StandbyMode.WARM).exclude(pk__in=uncompared_ironics())
    idle = Host.objects.filter(ironic__in=sources, managed=True, operation=None, generation=F("observed_generation"))
    retried = Q(warm_copy__state=CopyState.FAILED, warm_copy__ironic=standby, warm_copy__retry_at__lte=timezone.now())
    # An earlier node of the host still holds its UUID.
    in_the_way = Tombstone.objects.filter(ironic=standby, host_id=OuterRef("pk"), cleared_at=None, drill=None)
    return idle.filter(Q(warm_copy=None) | retried, ~Exists(in_the_way), node_uuid__isnull=False)


def hosts_due(standby: Ironic, limit: int) -> list[UUID]:
    """Return the hosts whose copies are to be built next. Those that failed before come last."""
    ordered = _due_hosts(standby).order_by(F("warm_copy__retry_at").asc(nulls_first=True))
    return list(ordered.values_list("pk", flat=True)[:limit])


@transaction.atomic
def begin_build(standby: Ironic, host_id: UUID) -> Build | None:
    """Commit the row of the host's copy. Return None if the host is no longer due, or something is in its way."""
    if not try_lock_host(host_id):
        return None
    due = _due_hosts(standby).select_related("site", "ironic__site", "ironic__standby__site").filter(pk=host_id)
    host = due.annotate(digest=source_digest(), failures=F("warm_copy__failures")).first()
    if host is None:
        return None
    assert host.ironic and host.ironic.standby and host.node_uuid
    # The standby is taken from the reading that gave the digest.
    copy = WarmCopy(host=host, ironic=host.ironic.standby, node_uuid=host.node_uuid, digest=host.digest)
    copy.failures, snapshot = host.failures or 0, snapshot_of(host)
    if problems := copy_obstacles(host, snapshot, copy.ironic):
        copy.state, copy.problem, copy.epoch = CopyState.FAILED, " ".join(problems), host.epoch
        copy.retry_at = timezone.now() + OBSTACLE_RETRY
        copy.save()
        return None
    copy.epoch, copy.provision_state = next_epoch(host), copy_state(host)
    Host.objects.filter(pk=host.pk).update(last_epoch=host.last_epoch)
    copy.save()
    return Build(copy, host, snapshot)


def still_building(copy: WarmCopy) -> QuerySet[WarmCopy]:
    return same_copy(copy).filter(state=CopyState.BUILDING)


def record_built(copy: WarmCopy, node: Node) -> None:
    conductor = node.get("conductor") or ""
    still_building(copy).update(state=CopyState.BUILT, conductor=conductor, built_at=timezone.now(), failures=0)


@transaction.atomic
def record_failure(copy: WarmCopy, problem: str) -> None:
    """Give whatever was created a tombstone, and put the next attempt off for twice as long as the last."""
    pause = min(FIRST_RETRY * 2 ** min(copy.failures, 20), LONGEST_RETRY)
    failed = {"state": CopyState.FAILED, "problem": problem, "failures": copy.failures + 1}
    if still_building(copy).update(**failed, retry_at=timezone.now() + pause):
        create_tombstones([copy])
