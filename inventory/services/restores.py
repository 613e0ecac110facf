"""Making a restored database safe to run: the fleet has gone on without it, so nothing that it had planned stands."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from inventory import events
from inventory.access import SYSTEM, Actor
from inventory.errors import Conflict, NotFound
from inventory.locks import Channel, notify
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
    Operation,
    OperationState,
    Resource,
    Restore,
    Role,
)
from inventory.nodes import Node, stamp_of
from inventory.pause import PAUSED
from inventory.schemas.base import checked
from inventory.schemas.restores import AcceptRestoreSchema, RestoreSchema
from inventory.services.batches import count_items
from inventory.services.closing import close, locked_operation
from inventory.services.deployments import store_deployment
from inventory.services.hosts import lock_hosts, save_host
from inventory.services.observations import Listing

RESTORED = "restored"
_CLOSED = "Ironyard was restored from a backup in which this was open. Look at the machine before you ask again."
# Epochs that were handed out after the backup are not known, and none may be used twice.
_EPOCH_GAP = 1000


@transaction.atomic
def begin_restore(backup_taken_at: datetime) -> Restore:
    """Call it in the transaction that loads the backup."""
    open_ids = list(Operation.objects.filter(state__in=OPEN_STATES).values_list("pk", flat=True))
    for operation_id in open_ids:
        operation, host = locked_operation(operation_id)
        # The node that it was building may be the host's only one by now, so it must not be buried.
        operation.new_epoch = None
        if host and not host.ironic_id:
            host.node_uuid = None
        close(SYSTEM, operation, host, OperationState.FAILED, RESTORED, _CLOSED)
    for batch in Batch.objects.filter(state__in=OPEN_STATES):
        batch.items.filter(state__in=OPEN_STATES).update(state="failed", error_code=RESTORED, error_detail=_CLOSED)
        batch.state, batch.note, batch.finished_at = OperationState.FAILED, _CLOSED, timezone.now()
        batch.counts = count_items(batch)
        batch.save()
    Intake.objects.all().delete()
    DiscoveryRule.objects.exclude(armed_at=None).update(armed_at=timezone.now())
    for resource in Resource.objects.all():
        # It meets its host anew, and takes what runs there as its own.
        resource.seen = {key: value for key, value in resource.seen.items() if key not in ("met", "leaving", "retry")}
        resource.seen["vouched"], resource.deployed, resource.intents = True, None, {}
        resource.save()
    ManagementCluster.objects.update(status=ManagementStatus.UNKNOWN, status_detail=PAUSED)
    Host.objects.update(last_epoch=F("last_epoch") + _EPOCH_GAP)
    Ironic.objects.update(status=IronicStatus.UNKNOWN, status_detail="", failing_since=None)

    # One that was never accepted is covered by this one, which must then look back as far.
    unfinished = Restore.objects.exclude(accepted_at__isnull=False, uncompared=[])
    since = min([backup_taken_at, *unfinished.values_list("backup_taken_at", flat=True)])
    unfinished.delete()
    uncompared = list(Ironic.objects.values_list("pk", flat=True))
    restore = Restore.objects.create(backup_taken_at=since, closed_operations=len(open_ids), uncompared=uncompared)
    events.record(SYSTEM, "created", restore)
    return restore


def compare_after_restore(listing: Listing) -> None:
    """With a listing of whole nodes. Drift shows the nodes that are gone or in another state; this finds the rest."""
    due = Restore.objects.filter(uncompared__contains=[listing.ironic.pk])
    if not due.exists():
        return
    with transaction.atomic():
        hosts = lock_hosts(list(listing.ironic.hosts.values_list("pk", flat=True)))
        for restore in due.select_for_update():
            restore.findings += [
                {"kind": kind, "ironic": listing.ironic.name, "host": str(host.pk), "name": host.name, "detail": detail}
                for host in sorted(hosts, key=lambda host: host.name)
                if (whole := listing.whole.get(str(host.node_uuid)))
                for kind, detail in _catch_up(host, whole.node, restore.backup_taken_at)
            ]
            restore.uncompared.remove(listing.ironic.pk)
            restore.save()
            events.record(SYSTEM, "updated", restore)
            notify(Channel.OPERATIONS)


def _catch_up(host: Host, node: Node, since: datetime) -> Iterator[tuple[str, str]]:
    if not host.managed:
        if stamp_of(node) and host.created_at > since:
            yield "unknown", "It became a host after the backup, and is only watched now. Adopt it, taking it."
        return
    changed = parse_datetime(node.get("provision_updated_at") or "")
    redeployed = node["provision_state"] == "active" and changed is not None and changed > since
    if redeployed:
        root_device = node["instance_info"].get("root_device")
        store_deployment(host, {"root_device": root_device} if root_device else {})
        host.image_name = None
        yield (
            "redeployed",
            "It was deployed after the backup, with an image that is not known. It is protected now.",
        )
    elif node["protected"] and not host.protected:
        yield "protected", "It was protected after the backup, and is so again."
    else:
        return
    host.protected, before = True, host.protected
    save_host(SYSTEM, host, "edited", {} if before else {"protected": {"before": False, "after": True}})


def visible_restores(actor: Actor) -> QuerySet[Restore]:
    """The report covers every site."""
    return Restore.objects.order_by("-id") if actor.may(Role.VIEWER) else Restore.objects.none()


def get_restore(actor: Actor, restore_id: int | str) -> Restore:
    if restore := visible_restores(actor).filter(pk=restore_id).first():
        return restore
    raise NotFound(f"There is no restore with the id {restore_id}.")


@transaction.atomic
def accept_restore(actor: Actor, restore_id: int | str, data: Any) -> Restore:
    actor.require(Role.ADMIN)
    restore = Restore.objects.select_for_update().get(pk=get_restore(actor, restore_id).pk)
    despite_silence = checked(AcceptRestoreSchema, data).get("despite_silence")
    if restore.accepted_at:
        return restore
    if (silent := RestoreSchema().get_uncompared(restore)) and not despite_silence:
        raise Conflict(
            f"The report lacks {', '.join(silent)}, which did not answer yet. Wait, or accept it despite_silence.",
            code="report_incomplete",
        )
    restore.accepted_at, restore.accepted_by = timezone.now(), actor.name
    restore.save()
    events.record(actor, "accepted", restore)
    notify(Channel.OPERATIONS)
    return restore
