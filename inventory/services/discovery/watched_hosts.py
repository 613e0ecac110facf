"""Lists nodes that someone else created as watched hosts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from inventory import events
from inventory.base.locks import Lock, hold_until_commit, try_hold_until_commit
from inventory.base.query_plans import analyze_after_writing
from inventory.base.row_locks import try_lock_host
from inventory.models import DriftKind, Host, Ironic, Tombstone
from inventory.nodes import node_states
from inventory.nodes.boot_modes import boot_settings_of
from inventory.nodes.node_fields import (
    Node,
    bmc_identity_of,
    is_stamped,
    macs_of,
    maintenance_fields,
    observed_fields,
    settings_of,
)
from inventory.nodes.node_secrets import has_password
from inventory.policy.access import SYSTEM
from inventory.policy.moves.warm_copies import copies_with_nodes
from inventory.policy.restore_pause import uncompared_ironics
from inventory.services.failover.drills import record_unknown_copies
from inventory.services.hosts.health import note_health
from inventory.services.hosts.host_records import holder_of_mac, lock_host, save_host
from inventory.services.ironics.url_changes import still_there


@dataclass
class WholeNode:
    node: Node
    ports: list[dict[str, Any]] = field(default_factory=list)
    portgroups: list[dict[str, Any]] = field(default_factory=list)
    allocations: list[dict[str, Any]] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)


class DriftFinding(NamedTuple):
    kind: str
    host_id: UUID
    detail: str


def _name_of(node: Node) -> str:
    return (node.get("name") or node["uuid"])[:255]


class _Taken:
    """The node UUIDs, MACs, names and BMCs that hosts hold, among those that some new nodes want."""

    def __init__(self, ironic: Ironic, new_nodes: list[WholeNode]) -> None:
        self.site_id = ironic.site_id
        self.holders: dict[tuple[str, str | None], Host] = {}
        macs = [mac for whole in new_nodes for mac in macs_of(whole.ports)]
        rivals = Q(node_uuid__in=[whole.node["uuid"] for whole in new_nodes]) | Q(boot_mac__in=macs)
        rivals |= Q(macs__overlap=macs) | Q(site=ironic.site_id, name__in=[_name_of(whole.node) for whole in new_nodes])
        rivals |= Q(site=ironic.site_id, bmc_identity__in=[bmc_identity_of(whole.node) or "" for whole in new_nodes])
        for host in Host.objects.filter(rivals).select_related("site", "operation"):
            self.add(host)

    def add(self, host: Host) -> None:
        keys = [("node", str(host.node_uuid)), *(("mac", mac) for mac in (host.boot_mac, *host.macs))]
        if host.site_id == self.site_id:
            keys += [("name", host.name), ("bmc", host.bmc_identity)]
        self.holders |= {key: host for key in keys if key[1]}

    def is_of_parent(self, finding: DriftFinding, whole: WholeNode) -> bool:
        """Return whether the clash is with the node's parent. A child, such as a DPU, may share its BMC or a MAC."""
        parent = self.holders.get(("node", whole.node.get("parent_node")))
        return finding.kind == DriftKind.DUPLICATE and parent is not None and parent.pk == finding.host_id

    def clash(self, ironic: Ironic, whole: WholeNode) -> DriftFinding | None:
        name = _name_of(whole.node)
        if holder := self.holders.get(("node", whole.node["uuid"])):
            return DriftFinding(DriftKind.DUPLICATE, holder.pk, f"{ironic} has a second copy of the node of {holder}.")
        for mac in macs_of(whole.ports):
            if holder := self.holders.get(("mac", mac)):
                detail = f"Node {name} in {ironic} has the MAC {mac}, as {holder} has. They may be one machine."
                return DriftFinding(DriftKind.DUPLICATE, holder.pk, detail)
        if (holder := self.holders.get(("bmc", bmc_identity_of(whole.node)))) and holder.managed:
            return DriftFinding(
                DriftKind.DUPLICATE, holder.pk, f"Node {name} in {ironic} has the same BMC as {holder}."
            )
        if holder := self.holders.get(("name", name)):
            detail = f"Node {whole.node['uuid']} in {ironic} is not listed, because a host in its site is named {name}."
            return DriftFinding(DriftKind.NAME_CLASH, holder.pk, detail)
        return None


def watch_new_nodes(
    ironic: Ironic, new_nodes: list[WholeNode], latest: dict[str, Node], began: datetime
) -> dict[str, DriftFinding]:
    """List each node as a host, unless it is ours. Return, by node, the clashes that keep others from being listed."""
    if not new_nodes:
        return {}
    findings, created = {}, []
    with transaction.atomic():
        may_list = lock_for_new_hosts(ironic)
        if not still_there(ironic).filter(site=ironic.site_id).exists():
            return {}
        # Hosts first: a host that is forgotten between the two reads has left its tombstone.
        taken = _Taken(ironic, new_nodes)
        tombstoned = _tombstoned(ironic, new_nodes, began)
        for whole in new_nodes:
            uuid = whole.node["uuid"]
            holder = taken.holders.get(("node", uuid))
            if uuid in tombstoned or (holder and ironic.pk in (holder.ironic_id, _moving_to(holder))):
                continue
            if finding := taken.clash(ironic, whole):
                if not taken.is_of_parent(finding, whole):
                    findings[uuid] = finding
                continue
            host = _watched_host(ironic, whole, latest[uuid])
            if ("bmc", host.bmc_identity) in taken.holders:
                host.bmc_identity = None
            note_health(host)
            taken.add(host)
            created.append(host)
        if may_list:
            events.record_many(SYSTEM, "created", Host.objects.bulk_create(created, batch_size=500))
            analyze_after_writing(len(created), Host)
    return findings


def lock_for_new_hosts(ironic: Ironic) -> bool:
    """Return False while an import or an edit has the locks. Clashes are still reported, and a later poll lists."""
    locks = (Lock.HOSTS, Lock.IRONICS, Lock.DISCOVERY_RULES)
    if ironic.pk not in uncompared_ironics():
        return try_hold_until_commit(*locks)
    # The comparison with restored records is made once, so it needs every node listed.
    for lock in locks:
        hold_until_commit(lock)
    return True


def nodes_of_our_own(ironic: Ironic, uuids: set[str]) -> set[str]:
    """Return the UUIDs of nodes that an operation has just built, of warm copies and of stale copies.

    None becomes a watched host.
    """
    if not uuids:
        return set()
    arrived = Q(ironic=ironic) | Q(operation__target=ironic, operation__new_epoch__isnull=False)
    built = Host.objects.filter(arrived, node_uuid__in=uuids).values_list("node_uuid")
    tombstoned = ironic.tombstones.filter(cleared_at=None, node_uuid__in=uuids).values_list("node_uuid")
    warm = copies_with_nodes().filter(ironic=ironic, node_uuid__in=uuids).values_list("node_uuid")
    return {str(uuid) for (uuid,) in built.union(tombstoned, warm)}


def _moving_to(host: Host) -> int | None:
    return host.operation.target_id if host.operation and host.operation.new_epoch else None


def _tombstoned(ironic: Ironic, new_nodes: list[WholeNode], began: datetime) -> set[str]:
    """Return the UUIDs of our stale copies.

    One that is back after its tombstone was cleared is due for deletion again.
    """
    nodes = {whole.node["uuid"]: whole.node for whole in new_nodes}
    tombstoned = set()
    record_unknown_copies(ironic, nodes.values())
    for tombstone in Tombstone.objects.filter(ironic=ironic, node_uuid__in=nodes):
        uuid = str(tombstone.node_uuid)
        if tombstone.cleared_at is None or tombstone.cleared_at > began:
            tombstoned.add(uuid)
        elif is_stamped(nodes[uuid], tombstone.host_id, tombstone.epoch):
            Tombstone.objects.filter(pk=tombstone.pk).update(cleared_at=None, fenced_at=None)
            tombstoned.add(uuid)
    return tombstoned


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
        node_has_password=has_password(whole.node),
        boot_mac=macs[0] if macs else None,
        macs=macs,
        **settings_of(whole.node),
        **boot_settings_of(whole.node),
        **observed_fields(latest),
        **maintenance_fields(latest),
    )


def refresh_watched(ironic: Ironic, whole: dict[str, WholeNode]) -> None:
    """Give watched hosts the MACs of new ports.

    A node gets its ports after it is created, and maybe after we list it.
    """
    watched = ironic.hosts.filter(managed=False, hardware__isnull=True)
    for host_id, uuid, known in watched.values_list("pk", "node_uuid", "macs"):
        if str(uuid) in whole and set(macs := macs_of(whole[str(uuid)].ports)) - set(known):
            _add_macs(host_id, macs)


@transaction.atomic
def _add_macs(host_id: UUID, macs: list[str]) -> None:
    if not (try_hold_until_commit(Lock.HOSTS) and try_lock_host(host_id)):
        return
    if not (host := lock_host(host_id)) or host.managed:
        return
    if any(holder_of_mac(mac, besides=host) for mac in macs if mac not in host.macs):
        # It is another host's machine after all. The next listing reports the clash.
        events.record(SYSTEM, "deleted", host)
        host.delete()
        return
    host.macs, host.boot_mac = macs, host.boot_mac or macs[0]
    save_host(SYSTEM, host)
