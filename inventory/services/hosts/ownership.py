"""Which Ironic owns a host. Each change raises the host's epoch and leaves a tombstone for the old node."""

import uuid

from django.db.models import F, QuerySet
from django.utils import timezone

from inventory.models import Host, HostState, Ironic, Tombstone, WarmCopy
from inventory.policy.access import Actor
from inventory.services.hosts.host_records import remove_hosts
from inventory.services.hosts.snapshots import drop_snapshot
from inventory.services.hosts.warm_copies import drop_copies
from inventory.services.networks.address_use import return_all


def next_epoch(host: Host) -> int:
    host.last_epoch = max(host.last_epoch, host.epoch) + 1
    return host.last_epoch


def assign(host: Host, ironic: Ironic, reason: str) -> None:
    """Give the host an Ironic and a node UUID.

    The UUID is committed before the node exists, so a retry finds the node and the observer knows it.
    """
    host.ironic, host.routing_reason, host.node_uuid, host.epoch = ironic, reason, uuid.uuid4(), next_epoch(host)
    if host.state == HostState.RETIRED:
        host.state = HostState.NEW


def record_observed_generation(host: Host) -> None:
    """Record that the host's node has the settings of this reading of the host."""
    sent = {"bmc_restored": False} if host.bmc_edited else {}
    Host.objects.filter(pk=host.pk, epoch=host.epoch).update(observed_generation=host.generation, **sent)


def record_ports_followed(host: Host) -> None:
    """Record that the node has followed this reading's board swap. A listing with the old ports is then discarded."""
    same = Host.objects.filter(pk=host.pk, epoch=host.epoch, replaced_macs=host.replaced_macs)
    same.update(replaced_macs={}, version=F("version") + 1)


def transfer(host: Host, ironic: Ironic, epoch: int, reason: str) -> None:
    if host.ironic and host.ironic != ironic:
        create_tombstone(host, host.ironic, host.epoch)
    # Its new node is `active`, whatever the machine runs.
    host.left_in_rescue = host.in_rescue
    host.ironic, host.epoch, host.routing_reason = ironic, epoch, reason or host.routing_reason
    host.conductor = host.previous_conductor = host.conductor_changed_at = None


def release(host: Host) -> None:
    """Give up the host's node, which is deleted when its Ironic answers."""
    if host.ironic and host.node_uuid:
        create_tombstone(host, host.ironic, host.epoch, abandoned=True)
        drop_copies(WarmCopy.objects.filter(host=host))
    host.ironic = host.node_uuid = host.node_state = host.power = host.health = host.fault = None
    host.conductor = host.previous_conductor = host.conductor_changed_at = None
    host.instance_uuid = host.taken_instance_uuid = None
    host.routing_reason = ""
    drop_snapshot(host)


def retire(host: Host) -> None:
    """Give up the node of a host that has been erased, and drop what was said of the machine while it served."""
    release(host)
    return_all(host)
    host.state, host.image_name, host.uncleaned, host.has_leftovers = HostState.RETIRED, None, False, False
    host.hardware_changes, host.split_brain_at, host.split_brain_with = [], None, ""


def create_tombstone(host: Host, ironic: Ironic, epoch: int, *, abandoned: bool = False) -> Tombstone:
    assert host.node_uuid
    facts = {"host_id": host.pk, "host_name": host.name, "abandoned": abandoned}
    return Tombstone.objects.get_or_create(ironic=ironic, node_uuid=host.node_uuid, epoch=epoch, defaults=facts)[0]


def forget(actor: Actor, host: Host, *, keep_node: bool = False) -> None:
    if host.managed and host.ironic and not keep_node:
        tombstone = Tombstone.objects.filter(pk=create_tombstone(host, host.ironic, host.epoch).pk)
        tombstone.update(machine_keys=host.machine_keys, was_unclaimed=not host.instance_uuid)
    # Its node stays, and would bring it back at the next listing.
    remove_hosts(actor, [host], ignored=host.state == HostState.DISCOVERED)


def open_tombstones(ironic: Ironic) -> QuerySet[Tombstone]:
    return Tombstone.objects.filter(ironic=ironic, cleared_at=None).order_by("pk")


def clear_tombstone(tombstone: Tombstone) -> None:
    Tombstone.objects.filter(pk=tombstone.pk).update(cleared_at=timezone.now())


def record_fenced(tombstone: Tombstone) -> None:
    Tombstone.objects.filter(pk=tombstone.pk, fenced_at=None).update(fenced_at=timezone.now())


def link_discovered_node(host: Host, ironic: Ironic, node_uuid: uuid.UUID) -> None:
    """Give a new host the node that an Ironic made on discovering its machine, in place of one of its own."""
    host.ironic, host.node_uuid, host.state = ironic, node_uuid, HostState.DISCOVERED
    host.routing_reason = f"{ironic} discovered the machine."
    host.agent_only, host.node_has_password = not (host.bmc_address and host.has_bmc_credentials), False
