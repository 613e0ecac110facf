"""Other people's nodes, listed as watched hosts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from inventory import events, node_states
from inventory.access import SYSTEM
from inventory.locks import Lock, hold_until_commit
from inventory.models import DriftKind, Host, Ironic, Tombstone
from inventory.nodes import Node, bmc_identity_of, is_stamped, macs_of, maintenance_fields, observed_fields, settings_of
from inventory.portability import password_key
from inventory.services.health import note_health
from inventory.services.hosts import holder_of_mac, lock_host, save_host


@dataclass
class WholeNode:
    node: Node
    ports: list[dict[str, Any]] = field(default_factory=list)
    portgroups: list[dict[str, Any]] = field(default_factory=list)
    allocations: list[dict[str, Any]] = field(default_factory=list)


class Finding(NamedTuple):
    kind: str
    host_id: UUID
    detail: str


def _name_of(node: Node) -> str:
    return (node.get("name") or node["uuid"])[:255]


class _Taken:
    """The node UUIDs, MACs, names and BMCs that hosts hold, among those that some new nodes want."""

    def __init__(self, ironic: Ironic, strangers: list[WholeNode]) -> None:
        self.site_id = ironic.site_id
        self.holders: dict[tuple[str, str | None], Host] = {}
        macs = [mac for whole in strangers for mac in macs_of(whole.ports)]
        rivals = Q(node_uuid__in=[whole.node["uuid"] for whole in strangers]) | Q(boot_mac__in=macs)
        rivals |= Q(macs__overlap=macs) | Q(site=ironic.site_id, name__in=[_name_of(whole.node) for whole in strangers])
        rivals |= Q(site=ironic.site_id, bmc_identity__in=[bmc_identity_of(whole.node) or "" for whole in strangers])
        for host in Host.objects.filter(rivals).select_related("site", "operation"):
            self.add(host)

    def add(self, host: Host) -> None:
        keys = [("node", str(host.node_uuid)), *(("mac", mac) for mac in (host.boot_mac, *host.macs))]
        if host.site_id == self.site_id:
            keys += [("name", host.name), ("bmc", host.bmc_identity)]
        self.holders |= {key: host for key in keys if key[1]}

    def clash(self, ironic: Ironic, whole: WholeNode) -> Finding | None:
        name = _name_of(whole.node)
        if holder := self.holders.get(("node", whole.node["uuid"])):
            return Finding(DriftKind.DUPLICATE, holder.pk, f"{ironic} has a second copy of the node of {holder}.")
        for mac in macs_of(whole.ports):
            if holder := self.holders.get(("mac", mac)):
                detail = f"Node {name} in {ironic} has the MAC {mac}, as {holder} has. They may be one machine."
                return Finding(DriftKind.DUPLICATE, holder.pk, detail)
        if (holder := self.holders.get(("bmc", bmc_identity_of(whole.node)))) and holder.managed:
            return Finding(DriftKind.DUPLICATE, holder.pk, f"Node {name} in {ironic} has the same BMC as {holder}.")
        if holder := self.holders.get(("name", name)):
            detail = f"Node {whole.node['uuid']} in {ironic} is not listed, because a host in its site is named {name}."
            return Finding(DriftKind.NAME_CLASH, holder.pk, detail)
        return None


def watch_new_nodes(
    ironic: Ironic, strangers: list[WholeNode], latest: dict[str, Node], began: datetime
) -> dict[str, Finding]:
    """List each as a host, unless it is ours. Returns, by node, the clashes that keep others from being listed."""
    if not strangers:
        return {}
    findings, created = {}, []
    with transaction.atomic():
        hold_until_commit(Lock.NAMES)
        if not Ironic.objects.filter(pk=ironic.pk, url=ironic.url, site=ironic.site_id).exists():
            return {}
        # Hosts first: a host that is forgotten between the two reads has left its tombstone.
        taken = _Taken(ironic, strangers)
        buried = _buried(ironic, strangers, began)
        for whole in strangers:
            uuid = whole.node["uuid"]
            holder = taken.holders.get(("node", uuid))
            if uuid in buried or (holder and ironic.pk in (holder.ironic_id, _moving_to(holder))):
                continue
            if finding := taken.clash(ironic, whole):
                findings[uuid] = finding
                continue
            host = _watched_host(ironic, whole, latest[uuid])
            if ("bmc", host.bmc_identity) in taken.holders:
                host.bmc_identity = None
            note_health(host)
            taken.add(host)
            created.append(host)
        events.record_many(SYSTEM, "created", Host.objects.bulk_create(created, batch_size=500))
    return findings


def nodes_of_our_own(ironic: Ironic, uuids: set[str]) -> set[str]:
    """Those that an operation has just built there, and stale copies. Neither is ever listed as a watched host."""
    if not uuids:
        return set()
    arrived = Q(ironic=ironic) | Q(operation__target=ironic, operation__new_epoch__isnull=False)
    built = Host.objects.filter(arrived, node_uuid__in=uuids).values_list("node_uuid")
    buried = ironic.tombstones.filter(cleared_at=None, node_uuid__in=uuids).values_list("node_uuid")
    return {str(uuid) for (uuid,) in built.union(buried)}


def _moving_to(host: Host) -> int | None:
    return host.operation.target_id if host.operation and host.operation.new_epoch else None


def _buried(ironic: Ironic, strangers: list[WholeNode], began: datetime) -> set[str]:
    """Our stale copies. One that is back after it was cleared is due for deletion again."""
    nodes = {whole.node["uuid"]: whole.node for whole in strangers}
    buried = set()
    for tombstone in Tombstone.objects.filter(ironic=ironic, node_uuid__in=nodes):
        uuid = str(tombstone.node_uuid)
        if tombstone.cleared_at is None or tombstone.cleared_at > began:
            buried.add(uuid)
        elif is_stamped(nodes[uuid], tombstone.host_id, tombstone.epoch):
            Tombstone.objects.filter(pk=tombstone.pk).update(cleared_at=None, fenced_at=None)
            buried.add(uuid)
    return buried


def _watched_host(ironic: Ironic, whole: WholeNode, latest: Node) -> Host:
    macs = macs_of(whole.ports)
    return Host(
        name=_name_of(whole.node),
        site=ironic.site,
        ironic=ironic,
        node_uuid=UUID(latest["uuid"]),
        managed=False,
        routing_reason=f"The node was found in {ironic}.",
        state=node_states.watched_state(latest["provision_state"]),
        bmc_identity=bmc_identity_of(whole.node),
        node_has_password=password_key(whole.node) is not None,
        boot_mac=macs[0] if macs else None,
        macs=macs,
        **settings_of(whole.node),
        **observed_fields(latest),
        **maintenance_fields(latest),
    )


def refresh_watched(ironic: Ironic, whole: dict[str, WholeNode]) -> None:
    """A node gets its ports after it is created, so we may have listed it without them."""
    watched = ironic.hosts.filter(managed=False, hardware__isnull=True)
    for host_id, uuid, known in watched.values_list("pk", "node_uuid", "macs"):
        if str(uuid) in whole and set(macs := macs_of(whole[str(uuid)].ports)) - set(known):
            _add_macs(host_id, macs)


@transaction.atomic
def _add_macs(host_id: UUID, macs: list[str]) -> None:
    hold_until_commit(Lock.NAMES)
    if not (host := lock_host(host_id)) or host.managed:
        return
    if any(holder_of_mac(mac, besides=host) for mac in macs if mac not in host.macs):
        # It is another host's machine after all. The next listing reports the clash.
        events.record(SYSTEM, "deleted", host)
        host.delete()
        return
    host.macs, host.boot_mac = macs, host.boot_mac or macs[0]
    save_host(SYSTEM, host)
