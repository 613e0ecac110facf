"""A restored record follows its node to where that has gone since the backup. Nothing is written to an Ironic."""

from typing import Any

from django.db import transaction
from django.db.models import prefetch_related_objects

from inventory import events
from inventory.base.errors import Conflict
from inventory.base.locks import Channel, notify
from inventory.models import Host, HostState, Machine, Operation, Restore, Role
from inventory.nodes import node_states
from inventory.nodes.node_fields import Node, bmc_identity_of, maintenance_fields, observed_fields, stamp_of
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.drift import node_agrees
from inventory.policy.moves.moved_nodes import acceptance_refusal, newer_nodes, present_node
from inventory.serializers.base import validate
from inventory.serializers.restores import AcceptMovesSerializer
from inventory.services.backup.restores import RESTORED, get_restore
from inventory.services.clusters.membership import settle_machine
from inventory.services.hosts import ownership
from inventory.services.hosts.deployments import store_deployment, stored_deployment
from inventory.services.hosts.host_records import EDIT_REFUSED, find_hosts, lock_hosts, save_host
from inventory.services.hosts.snapshots import digest_of, snapshot_of
from inventory.services.observing.observations import Listing

MOVED = "moved"


def note_newer_nodes(listing: Listing) -> None:
    """Stores what a listing of whole nodes shows of each drifted node that is stamped for a later epoch."""
    for drift in listing.ironic.drift.select_related("host"):
        whole = listing.whole.get(str(drift.node_uuid))
        facts = _facts(whole.node) if whole and _is_newer(whole.node, drift.host) else {}
        if facts != drift.newer_node:
            with transaction.atomic():
                if listing.ironic.drift.filter(pk=drift.pk).update(newer_node=facts):
                    events.record(SYSTEM, "updated", drift)


def clear_replaced_tombstones(listing: Listing) -> None:
    """Clears the tombstone of a copy that a move back has replaced since the backup, as it would hide the new node."""
    tombstones = list(ownership.open_tombstones(listing.ironic))
    hosts = Host.objects.in_bulk([tombstone.host_id for tombstone in tombstones])
    for tombstone in tombstones:
        whole, host = listing.whole.get(str(tombstone.node_uuid)), hosts.get(tombstone.host_id)
        if whole and host and _is_newer(whole.node, host) and stamp_of(whole.node)["epoch"] > tombstone.epoch:
            ownership.clear_tombstone(tombstone)


def has_unreported_moves(listing: Listing) -> bool:
    """Says whether a node that has moved here lacks its drift, which is postponed while its host is locked."""
    unreported = listing.whole.keys() - {str(each.node_uuid) for each in listing.ironic.drift.all()}
    unreported -= {str(each.node_uuid) for each in ownership.open_tombstones(listing.ironic)}
    elsewhere = Host.objects.filter(node_uuid__in=unreported).exclude(ironic=listing.ironic)
    hosts = elsewhere.exclude(operation__target=listing.ironic)
    return any(_is_newer(listing.whole[str(host.node_uuid)].node, host) for host in hosts)


def _is_newer(node: Node, host: Host) -> bool:
    stamp = stamp_of(node)
    return stamp.get("host") == str(host.pk) and isinstance(stamp.get("epoch"), int) and stamp["epoch"] > host.epoch


def _facts(node: Node) -> dict[str, Any]:
    group = {"conductor_group": node.get("conductor_group") or ""}
    return {
        "epoch": stamp_of(node)["epoch"],
        "fields": observed_fields(node) | maintenance_fields(node) | group,
        "bmc": bmc_identity_of(node),
        "protected": node["protected"],
        "image": _image_digest(node),
        "root_device": node["instance_info"].get("root_device"),
    }


def _image_digest(node: Node) -> str:
    # The query of an image's URL may be a signature, so the URL itself is not stored.
    info = node.get("instance_info") or {}
    return digest_of({key: info.get(key) for key in ("image_source", "image_checksum", "image_os_hash_value")})


@transaction.atomic
def accept_moves(actor: Actor, restore_id: int | str, data: Any) -> list[Host]:
    """Points each host's record at the node that runs its machine now. It changes all of them or none."""
    actor.require(Role.ADMIN)
    restore_id = get_restore(actor, restore_id).pk
    hosts = lock_hosts([host.pk for host in find_hosts(actor, validate(AcceptMovesSerializer, data)["hosts"])])
    prefetch_related_objects(hosts, "drift__ironic")
    for host in hosts:
        if refused := acceptance_refusal(host):
            raise Conflict(f"{refused.detail} Nothing was changed.", code=refused.code)
    restore = Restore.objects.select_for_update().get(pk=restore_id)
    accepted = {str(host.pk) for host in hosts}
    restore.findings = [each for each in restore.findings if each["host"] not in accepted]
    restore.findings += [_follow_node(actor, host) for host in hosts]
    restore.save()
    events.record(actor, "updated", restore)
    notify(Channel.OPERATIONS)
    return hosts


def _follow_node(actor: Actor, host: Host) -> dict[str, str]:
    """Changes the locked host, and returns its new finding."""
    present, before = present_node(host), host.ironic
    assert present
    facts, ironic = present.newer_node, present.ironic
    stale = [each for each in newer_nodes(host) if each != present and each.node_uuid == present.node_uuid]
    # These tombstones have the observer fence every other node of the host, once the pause is over.
    if before and host.node_uuid and (before, host.node_uuid) != (ironic, present.node_uuid):
        ownership.create_tombstone(host, before, host.epoch)
    host.ironic, host.node_uuid, host.epoch = ironic, present.node_uuid, facts["epoch"]
    for copy in stale:
        ownership.create_tombstone(host, copy.ironic, copy.newer_node["epoch"])
    host.last_epoch = max(host.last_epoch, host.epoch)
    host.routing_reason = f"{actor.name} accepted its node in {ironic} after a restore."
    remark = _follow_state(host, facts)
    if host.error_code in (RESTORED, EDIT_REFUSED):
        host.error_code = host.error_detail = ""
    host.generation += 1
    settle_machine(host, Operation(kind="adopt"), erased=False)

    settled = [each for each in host.drift.all() if each in (present, *stale) or each.ironic == before]
    events.record_many(actor, "ended", settled)
    host.drift.filter(pk__in=[each.pk for each in settled]).delete()
    moved = {"ironic": {"before": before and before.name, "after": ironic.name}} if before != ironic else {}
    save_host(actor, host, "owner_changed", moved)
    detail = f"{actor.name} accepted that it is in {ironic} now. {remark}".strip()
    return {"kind": MOVED, "ironic": ironic.name, "host": str(host.pk), "name": host.name, "detail": detail}


def _follow_state(host: Host, facts: dict[str, Any]) -> str:
    """Gives the host its node's state, and returns what an operator should know about its system."""
    was = host.state
    for field, value in facts["fields"].items():
        setattr(host, field, value)
    in_use = host.node_state in node_states.IN_USE
    if not node_agrees(was, host.node_state or "") or was not in (HostState.ENROLLED, HostState.AVAILABLE):
        host.state = node_states.watched_state(host.node_state or "")
    if in_use and host.state == HostState.AVAILABLE:
        host.state = HostState.FAILED
    host.marked_running = host.marked_running and host.state == HostState.NEW
    # The backup cannot know whether the disks were erased on the way.
    host.uncleaned = host.uncleaned or (host.state == HostState.AVAILABLE and was != host.state)
    if in_use or facts["protected"]:
        # A cluster lifts the protection that it takes for its own.
        Machine.objects.filter(host=host).update(protected_by_cluster=False)
        host.protected = True
    same_image = facts["image"] == _image_digest(snapshot_of(host).get("node", {}))
    if was == host.state == HostState.PROVISIONED and same_image:
        reused = bool(stored_deployment(host).get("config_drive"))
        return "A rebuild would reuse the user data in the backup." if reused else ""
    store_deployment(host, {"root_device": facts["root_device"]} if in_use and facts["root_device"] else {})
    host.image_name = None
    return "It runs a system that the backup does not know of." if in_use else ""
