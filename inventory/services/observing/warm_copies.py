"""Keeps a warm standby's copies out of its listing, and notices those that have changed or that no record names."""

from datetime import datetime
from uuid import UUID

from django.db import transaction

from inventory.base.row_locks import try_lock_hosts
from inventory.models import CopyState, Host, Ironic, Tombstone, WarmCopy
from inventory.nodes.node_fields import Node, is_stamped, stamp_of
from inventory.policy.moves.warm_copies import change_in, copies_with_nodes, is_marked_as_copy, is_node_of
from inventory.services.hosts.warm_copies import mark_outdated
from inventory.services.observing.observations import Listing

_MAX_EPOCH = 2**31 - 1


class CopyWatch:
    """Tracks the copies that one Ironic holds. Its observer keeps one from listing to listing."""

    def __init__(self) -> None:
        self._recorded: dict[str, WarmCopy] = {}
        self._nodes: dict[str, Node] = {}
        # Only whole records have the mark. By node: the epoch of the host that the records place here, if there is one.
        self._marked: dict[str, int | None] = {}

    def begin(self, listing: Listing) -> None:
        """Read the records before the Ironic, so that no copy is compared with a reading from before it was built."""
        self._recorded = {str(copy.node_uuid): copy for copy in copies_with_nodes().filter(ironic=listing.ironic)}

    def set_aside(self, listing: Listing, *, whole: bool) -> None:
        """Take the copies out of the nodes that have just been listed."""
        if whole:
            self._marked = {
                uuid: _epoch_here(listing, uuid)
                for uuid, node in listing.nodes.items()
                if is_marked_as_copy(node) and not _has_been_taken_over(listing, node)
            }
        copies = self._recorded.keys() - listing.known.keys()
        copies |= {uuid for uuid, epoch in self._marked.items() if epoch == _epoch_here(listing, uuid)}
        self._nodes = {uuid: listing.nodes.pop(uuid) for uuid in copies if uuid in listing.nodes}

    def record(self, listing: Listing) -> None:
        recorded, nodes, self._recorded, self._nodes = self._recorded, self._nodes, {}, {}
        for uuid, copy in recorded.items():
            if copy.state == CopyState.BUILT and (problem := change_in(copy, nodes.get(uuid))):
                mark_outdated(copy, problem)
        unknown = [
            node
            for uuid, node in nodes.items()
            if is_marked_as_copy(node) and not (uuid in recorded and is_node_of(recorded[uuid], node))
        ]
        if unknown:
            _give_up(listing.ironic, unknown, listing.began)


def _epoch_here(listing: Listing, uuid: str) -> int | None:
    return listing.known.get(uuid, {}).get("epoch")


def _has_been_taken_over(listing: Listing, node: Node) -> bool:
    """Return whether the copy is its host's node by the records. A move commits that before it removes the mark."""
    host = listing.known.get(node["uuid"])
    return host is not None and is_stamped(node, host["id"], host["epoch"])


def _stamp(node: Node) -> tuple[UUID, int] | None:
    stamp = stamp_of(node)
    if not isinstance(epoch := stamp.get("epoch"), int) or not 0 < epoch <= _MAX_EPOCH:
        return None
    try:
        return UUID(str(stamp.get("host"))), epoch
    except ValueError:
        return None


@transaction.atomic
def _give_up(ironic: Ironic, nodes: list[Node], began: datetime) -> None:
    """Give a tombstone to each copy of one of our hosts that no record names, as after a restore from a backup."""
    stamps = {(UUID(node["uuid"]), *stamp) for node in nodes if (stamp := _stamp(node))}
    tombstones = ironic.tombstones.filter(node_uuid__in=[uuid for uuid, _, _ in stamps])
    for uuid, host_id, epoch, cleared in tombstones.values_list("node_uuid", "host_id", "epoch", "cleared_at"):
        if cleared is None or cleared > began:
            stamps.discard((uuid, host_id, epoch))
    if not stamps:
        return
    # A copy is recorded, and is taken over, under its host's lock. A later listing comes back to a busy host.
    locked = try_lock_hosts([host_id for _, host_id, _ in stamps])
    idle = Host.objects.filter(pk__in=locked, operation=None)
    names = dict(idle.values_list("pk", "name"))
    in_use = {*idle.values_list("pk", "epoch"), *copies_with_nodes().filter(pk__in=locked).values_list("pk", "epoch")}
    due = [
        Tombstone(ironic=ironic, node_uuid=uuid, epoch=epoch, host_id=host_id, host_name=names[host_id], abandoned=True)
        for uuid, host_id, epoch in stamps
        if host_id in names and (host_id, epoch) not in in_use
    ]
    Tombstone.objects.bulk_create(
        due,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["ironic", "node_uuid", "epoch"],
        update_fields=["cleared_at", "fenced_at"],
    )
