"""Which Ironic owns a host. Each change raises the host's epoch and leaves a tombstone for the old node."""

import uuid

from django.db.models import QuerySet
from django.utils import timezone

from inventory import prepared
from inventory.access import Actor
from inventory.models import Host, HostState, Ironic, Tombstone
from inventory.services.hosts import remove_hosts
from inventory.services.snapshots import drop_snapshot


def next_epoch(host: Host) -> int:
    host.last_epoch = max(host.last_epoch, host.epoch) + 1
    return host.last_epoch


def assign(host: Host, ironic: Ironic, reason: str) -> None:
    """The node's UUID is committed before the node exists, so a retry finds it and the observer knows it."""
    host.ironic, host.routing_reason, host.node_uuid, host.epoch = ironic, reason, uuid.uuid4(), next_epoch(host)


def note_node_edition(host: Host) -> None:
    """Its node has the settings that this reading of the host has."""
    noting = "UPDATE inventory_host SET node_edition = $1 WHERE id = $2 AND epoch = $3"
    prepared.run(noting, [host.settings_edition, host.pk, host.epoch])


def transfer(host: Host, ironic: Ironic, epoch: int, reason: str) -> None:
    if host.ironic and host.ironic != ironic:
        bury(host, host.ironic, host.epoch)
    host.ironic, host.epoch, host.routing_reason = ironic, epoch, reason or host.routing_reason


def release(host: Host) -> None:
    """Give up the host's node, which is deleted when its Ironic answers."""
    if host.ironic and host.node_uuid:
        bury(host, host.ironic, host.epoch, abandoned=True)
    host.ironic = host.node_uuid = host.node_state = host.power = host.health = host.fault = None
    host.routing_reason = ""
    drop_snapshot(host)


def bury(host: Host, ironic: Ironic, epoch: int, *, abandoned: bool = False) -> Tombstone:
    assert host.node_uuid
    facts = {"host_id": host.pk, "host_name": host.name, "abandoned": abandoned}
    return Tombstone.objects.get_or_create(ironic=ironic, node_uuid=host.node_uuid, epoch=epoch, defaults=facts)[0]


def forget(actor: Actor, host: Host, *, keep_node: bool = False) -> None:
    if host.managed and host.ironic and not keep_node:
        Tombstone.objects.filter(pk=bury(host, host.ironic, host.epoch).pk).update(machine_keys=host.machine_keys)
    # Its node stays, and would bring it back at the next listing.
    remove_hosts(actor, [host], ignored=host.state == HostState.DISCOVERED)


def open_tombstones(ironic: Ironic) -> QuerySet[Tombstone]:
    return Tombstone.objects.filter(ironic=ironic, cleared_at=None).order_by("pk")


def clear_tombstone(tombstone: Tombstone) -> None:
    prepared.run("UPDATE inventory_tombstone SET cleared_at = $1 WHERE id = $2", [timezone.now(), tombstone.pk])


def record_fenced(tombstone: Tombstone) -> None:
    fencing = "UPDATE inventory_tombstone SET fenced_at = $1 WHERE id = $2 AND fenced_at IS NULL"
    prepared.run(fencing, [timezone.now(), tombstone.pk])


def link_discovered_node(host: Host, ironic: Ironic, node_uuid: uuid.UUID) -> None:
    """A new host takes the node that an Ironic made on discovering its machine, in place of one of its own."""
    host.ironic, host.node_uuid, host.state = ironic, node_uuid, HostState.DISCOVERED
    host.routing_reason = f"{ironic} discovered the machine."
    host.agent_only, host.node_has_password = not (host.bmc_address and host.has_bmc_credentials), False
