"""Makes a restored database safe to run. The fleet has gone on without it, so nothing that it had planned stands."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, NotFound
from inventory.base.locks import Channel, notify
from inventory.models import (
    OPEN_STATES,
    Batch,
    DiscoveryRule,
    Host,
    Intake,
    Ironic,
    IronicStatus,
    ManagementCluster,
    ManagementStatus,
    NetBoxSync,
    Operation,
    OperationState,
    Resource,
    Restore,
    Role,
    WarmCopy,
)
from inventory.models.metal3 import HoldCause
from inventory.models.profiles import PARTS
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.restore_pause import PAUSED
from inventory.serializers.base import validate
from inventory.serializers.restores import AcceptRestoreSerializer, RestoreSerializer
from inventory.services.batches.batch_queries import count_items
from inventory.services.netbox.syncs import fail_open_syncs
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.rollouts.restored_rollouts import stop_restored_rollouts

RESTORED = "restored"
_CLOSED = "Ironyard was restored from a backup in which this was open. Check the machine before you ask again."
# Epochs that were handed out after the backup are not known, and none may be used twice.
_EPOCH_GAP = 1000
# Nor may an event's number. A client that holds a lost one then finds a gap, and starts afresh.
_MOST_EVENTS_A_SECOND = 1000
_SPARE_SECONDS = 3600


@transaction.atomic
def begin_restore(backup_taken_at: datetime) -> Restore:
    """Close all open work, and pause Ironyard. Call this in the transaction that loads the backup."""
    events.number_events()
    open_ids = list(Operation.objects.filter(state__in=OPEN_STATES).values_list("pk", flat=True))
    for operation_id in open_ids:
        operation, host = locked_operation(operation_id)
        # The node that it was building may be the host's only one by now, so it must get no tombstone.
        operation.new_epoch = None
        if host and not host.ironic_id:
            host.node_uuid = None
        close(SYSTEM, operation, host, OperationState.FAILED, RESTORED, _CLOSED)
    for batch in Batch.objects.filter(state__in=OPEN_STATES):
        batch.items.filter(state__in=OPEN_STATES).update(state="failed", error_code=RESTORED, error_detail=_CLOSED)
        batch.state, batch.note, batch.finished_at = OperationState.FAILED, _CLOSED, timezone.now()
        batch.counts = count_items(batch)
        batch.save()
        events.record(SYSTEM, "failed", batch)
    stop_restored_rollouts(RESTORED, _CLOSED)
    fail_open_syncs(NetBoxSync.objects.all(), RESTORED, _CLOSED)
    Intake.objects.all().delete()
    # A copy may have become its host's node, at the same epoch. The observer gives up those that are still copies.
    WarmCopy.objects.all().delete()
    DiscoveryRule.objects.exclude(armed_at=None).update(armed_at=timezone.now())
    for resource in Resource.objects.all():
        # It goes through its first sync again, and takes what runs there as its own.
        resource.seen = replace(
            resource.seen, first_sync_done=False, status_trusted=True, migrating_from=None, retry_pending=False
        )
        resource.deployed, resource.intents = None, {}
        # What was applied after the backup is in the resources' statuses alone, and what failed is nowhere.
        resource.seen = replace(resource.seen, applied_raid=None, flashed={}, servicing_error="")
        resource.holds, resource.unacknowledged = dict.fromkeys(PARTS, HoldCause.RESTORE.value) | resource.holds, {}
        resource.save()
    ManagementCluster.objects.update(status=ManagementStatus.UNKNOWN, status_detail=PAUSED)
    # A node or a Secret may hold the only copy of a BMC password that was rotated after the backup.
    Host.objects.update(last_epoch=F("last_epoch") + _EPOCH_GAP, bmc_restored=F("managed"), secret_outdated=False)
    Ironic.objects.update(status=IronicStatus.UNKNOWN, status_detail="", failing_since=None)

    # One that has left hosts uncompared is covered by this one, which must then reach back as far.
    owners = list(Ironic.objects.filter(hosts__managed=True).distinct().values_list("pk", flat=True))
    unfinished = Restore.objects.filter(Q(accepted_at=None) | Q(uncompared__overlap=owners))
    since = min([backup_taken_at, *unfinished.values_list("backup_taken_at", flat=True)])
    unfinished.delete()
    uncompared = list(Ironic.objects.values_list("pk", flat=True))
    restore = Restore.objects.create(backup_taken_at=since, closed_operations=len(open_ids), uncompared=uncompared)
    events.record(SYSTEM, "created", restore)
    seconds_lost = max(0, int((timezone.now() - backup_taken_at).total_seconds()))
    events.number_events(gap=(seconds_lost + _SPARE_SECONDS) * _MOST_EVENTS_A_SECOND)
    return restore


def visible_restores(actor: Actor) -> QuerySet[Restore]:
    """Return the restores to an actor who sees all sites, since a report covers every site."""
    return Restore.objects.order_by("-id") if actor.may(Role.VIEWER) else Restore.objects.none()


def get_restore(actor: Actor, restore_id: int | str) -> Restore:
    if restore := visible_restores(actor).filter(pk=restore_id).first():
        return restore
    raise NotFound(f"There is no restore with the id {restore_id}.")


@transaction.atomic
def accept_restore(actor: Actor, restore_id: int | str, data: Any) -> Restore:
    actor.require(Role.ADMIN)
    restore = Restore.objects.select_for_update().get(pk=get_restore(actor, restore_id).pk)
    despite_silence = validate(AcceptRestoreSerializer, data).get("despite_silence")
    if restore.accepted_at:
        return restore
    if (silent := RestoreSerializer().get_uncompared(restore)) and not despite_silence:
        raise Conflict(
            f"The report lacks {', '.join(silent)}, which did not answer yet. Wait, or accept it despite_silence.",
            code="report_incomplete",
        )
    restore.accepted_at, restore.accepted_by = timezone.now(), actor.name
    restore.save()
    events.record(actor, "accepted", restore)
    notify(Channel.OPERATIONS)
    return restore
