"""Which Ironic owns a host. Each change raises the host's epoch and leaves a tombstone for the old node."""

import uuid

from django.db.models import QuerySet
from django.utils import timezone

from inventory import events
from inventory.access import Actor
from inventory.models import Host, Ironic, Tombstone


def assign(host: Host, ironic: Ironic, reason: str) -> None:
    """The node's UUID is committed before the node exists, so a retry finds it and the observer knows it."""
    host.ironic, host.routing_reason, host.node_uuid = ironic, reason, uuid.uuid4()
    host.epoch += 1


def release(host: Host) -> None:
    """Give up the host's node, which is deleted when its Ironic answers."""
    if host.ironic and host.node_uuid:
        bury(host, host.ironic, host.epoch)
    host.ironic = host.node_uuid = host.node_state = host.power = host.health = host.fault = None
    host.routing_reason = ""


def bury(host: Host, ironic: Ironic, epoch: int) -> None:
    assert host.node_uuid
    Tombstone.objects.update_or_create(
        ironic=ironic,
        node_uuid=host.node_uuid,
        epoch=epoch,
        defaults={"host_id": host.pk, "host_name": host.name, "cleared_at": None},
    )


def forget(actor: Actor, host: Host) -> None:
    if host.managed and host.ironic:
        bury(host, host.ironic, host.epoch)
    events.record(actor, "deleted", host)
    host.delete()


def open_tombstones(ironic: Ironic) -> QuerySet[Tombstone]:
    return Tombstone.objects.filter(ironic=ironic, cleared_at=None).order_by("pk")


def clear_tombstone(tombstone: Tombstone) -> None:
    Tombstone.objects.filter(pk=tombstone.pk).update(cleared_at=timezone.now())
