"""Notices a fence that does not hold: the power of a moved host changes unasked while its old node may still act.

An Ironic that forces power states puts a machine back at once, and goes on reporting the state that it wants. Only the
time of its last power change then shows that something else had switched the machine.
"""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, OuterRef, Q, Subquery
from django.utils import timezone

from inventory.base.row_locks import try_lock_hosts
from inventory.models import Host, Operation, Tombstone
from inventory.nodes.node_fields import Node, observed_fields
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import lock_hosts, save_host
from inventory.services.observing.observations import Listing

# A guest that shuts itself down looks the same, so the suspicion must end by itself.
QUIET_PERIOD = timedelta(hours=1)
POWER_CHANGE_FIELD = "driver_internal_info"


def _unfenced(ironic_id: int) -> list[tuple[UUID, str, datetime | None]]:
    """List the Ironic's hosts that have an unfenced node elsewhere: host, old owner, and its last operation's end."""
    operations = Operation.objects.filter(host=OuterRef("host_id")).order_by(F("finished_at").desc(nulls_last=True))
    tombstones = Tombstone.objects.filter(
        ~Q(ironic=ironic_id),
        cleared_at=None,
        fenced_at=None,
        abandoned=False,
        host_id__in=Host.objects.filter(ironic=ironic_id).values("pk"),
    )
    return list(tombstones.values_list("host_id", "ironic__name", Subquery(operations.values("finished_at")[:1])))


class PowerWatch:
    """Tracks the power changes of moved hosts. An Ironic's observer keeps one from listing to listing."""

    def __init__(self) -> None:
        # By host: the other Ironic that has an unfenced node for it.
        self.old_owners: dict[UUID, str] = {}
        self._operations_ended: dict[UUID, datetime | None] = {}
        # By host: when its last operation ended, and its node's last power change as read since then.
        self._last_changes: dict[UUID, tuple[datetime | None, Any]] = {}

    def begin(self, listing: Listing) -> None:
        rows = _unfenced(listing.ironic.pk)
        self.old_owners = {host: name for host, name, _ in rows}
        self._operations_ended = {host: ended for host, _, ended in rows}

    def record(self, listing: Listing) -> None:
        """Flag hosts whose power changed unasked.

        Call this before the listing is recorded, which overwrites their power.
        """
        now, earlier, self._last_changes = timezone.now(), self._last_changes, {}
        news: dict[UUID, dict[str, Any]] = {}
        for uuid, host in listing.known.items():
            old_owner, node = self.old_owners.get(host["id"]), listing.nodes.get(uuid)
            if old_owner and node and not host["operation"]:
                self._last_changes[host["id"]] = latest = (self._operations_ended[host["id"]], _last_power_change(node))
                before = earlier.get(host["id"], latest)
                if _power_differs(host, node) or (before[0] == latest[0] and before[1] != latest[1]):
                    news[host["id"]] = host | {"split_brain_with": old_owner, "split_brain_at": now}
                    continue
            if host["split_brain_at"] and (not old_owner or now - host["split_brain_at"] > QUIET_PERIOD):
                news[host["id"]] = host | {"split_brain_with": "", "split_brain_at": None}
        if news:
            _write(listing, news)


def _last_power_change(node: Node) -> Any:
    # An Ironic's policy can put a notice in place of the whole field.
    info = node.get(POWER_CHANGE_FIELD)
    return info.get("last_power_state_change") if isinstance(info, dict) else None


def _power_differs(host: dict[str, Any], node: Node) -> bool:
    return {host["power"], observed_fields(node)["power"]} == {"on", "off"}


@transaction.atomic
def _write(listing: Listing, news: dict[UUID, dict[str, Any]]) -> None:
    for host in lock_hosts(try_lock_hosts(list(news))):
        seen = news[host.pk]
        if host.version == seen["version"]:
            host.split_brain_with, host.split_brain_at = seen["split_brain_with"], seen["split_brain_at"]
            save_host(SYSTEM, host)
            # The rest of the listing still holds for it.
            listing.known[str(host.node_uuid)]["version"] = host.version
