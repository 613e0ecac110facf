"""One sweep: a poll of one Ironic, which sends only GETs."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from inventory.base.connections import release_connection
from inventory.base.errors import IronyardError
from inventory.models import Ironic
from inventory.models.ironics import AccessProblem, LinkProblem
from inventory.services.backup.restore_comparison import compare_after_restore
from inventory.services.discovery.watched_hosts import DriftFinding, WholeNode, nodes_of_our_own
from inventory.services.failover.auto_failover import consider_failover, withdraw_failover
from inventory.services.failover.standby_readiness import refresh_assessment
from inventory.services.ironics import ironic_status
from inventory.services.observing.observations import Listing, begin_listing, record_listing
from inventory.services.observing.split_brain import POWER_CHANGE_FIELD, PowerWatch
from inventory.services.observing.warm_copies import CopyWatch
from workflows.ironic.client import HEALTH_API, IronicClient
from workflows.ironic.errors import IronicError, KeystoneUnavailable, NoLink, Refused, Unavailable
from workflows.ironic.transport import transport_for
from workflows.observer.discovered_nodes import DiscoveredNodes
from workflows.observer.switched_nodes import newly_synced, schedule_repairs

LISTED_FIELDS = (
    "uuid",
    "provision_state",
    "power_state",
    "maintenance",
    "maintenance_reason",
    "fault",
    "instance_uuid",
)
LINK_FIELDS = ("links", "ports", "portgroups", "states", "volume")
# Whole records cost Ironic far more than a listing. They are read when unknown nodes appear, and otherwise every few
# polls: the more nodes, the less often.
NODES_PER_SKIPPED_POLL = 50
MOST_POLLS_PER_WHOLE_READING = 12
ALIVE_TIMEOUT = 10
# Ironic lists a node's conductor only in its whole record, and answers `fields=conductor` with HTTP 500. So each sweep
# reads whole records for this long after a conductor came or went. The hash ring follows within 15 s by default.
TAKEOVER_SECONDS = 60


def polls_per_whole_reading(nodes: int) -> int:
    return min(3 + nodes // NODES_PER_SKIPPED_POLL, MOST_POLLS_PER_WHOLE_READING)


class Sweeper:
    def __init__(self, phase: float = 0, lease: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        """`phase`, from 0 to 1, staggers the readings of whole records, and a sweep that reads them holds `lease`."""
        self._phase, self._lease = phase, lease
        self._polls = 0
        self._unlisted_nodes: dict[str, WholeNode] = {}
        self._tampered: dict[str, tuple[tuple[int, int], DriftFinding]] = {}
        self._in_order: set[int] = set()
        self._polls_until_whole = 0
        self._discovered = DiscoveredNodes()
        self._power = PowerWatch()
        self._copies = CopyWatch()
        self._live_conductors: set[tuple[str, str]] | None = None
        self._takeover_ends = float("-inf")

    def sweep(self, ironic: Ironic) -> None:
        with ExitStack() as until_recorded:
            self._sweep(ironic, until_recorded)
        self._polls += 1

    def read_whole_records_next(self) -> None:
        """Make the next sweep read whole records, and count the polls between such sweeps from there."""
        self._polls = self._polls_until_whole = 0

    def _sweep(self, ironic: Ironic, until_recorded: ExitStack) -> None:
        listing = begin_listing(ironic)
        listing.tampered, listing.in_order = self._tampered, self._in_order
        self._power.begin(listing)
        self._copies.begin(listing)
        try:
            client = IronicClient(ironic, timeout=min(30, max(3, ironic.down_after_seconds)))
            version = client.negotiate()
            if not self._read_listed_fields(client, listing):
                release_connection()
                until_recorded.enter_context(self._lease())
                self._read_whole_records(client, listing)
            self._discovered.sort_out(client, listing)
            if listing.arriving:
                self.read_whole_records_next()
            drivers, conductors = client.drivers(), client.conductors()
        except (IronicError, IronyardError) as error:
            self.read_whole_records_next()
            problem = _access_problem(ironic, error)
            ironic_status.record_failure(ironic, str(error), problem, _link_problem(error))
            if problem:
                withdraw_failover(ironic)
            # An Ironic that refuses us is alive, and so is one whose password we cannot open.
            holding_back = consider_failover(ironic) if isinstance(error, Unavailable) and not problem else ""
            refresh_assessment(ironic, auto_failover=holding_back)
            return
        self._note_conductors(conductors)
        if ironic_status.record_answer(ironic, version, drivers, conductors):
            withdraw_failover(ironic)
            self._power.record(listing)
            self._copies.record(listing)
            if listing.whole_is_fresh:
                schedule_repairs(listing)
            record_listing(listing)
            if listing.whole_is_fresh:
                compare_after_restore(listing)
                refresh_assessment(ironic)

    def _note_conductors(self, conductors: list[dict[str, Any]]) -> None:
        live = {(each["hostname"], each.get("conductor_group") or "") for each in conductors if each.get("alive")}
        if self._live_conductors not in (None, live):
            self._takeover_ends = time.monotonic() + TAKEOVER_SECONDS
        self._live_conductors = live

    def _read_listed_fields(self, client: IronicClient, listing: Listing) -> bool:
        """List the nodes, unless whole records are due, and return whether that is enough for this sweep."""
        self._polls_until_whole -= 1
        if self._polls_until_whole > 0 and time.monotonic() >= self._takeover_ends:
            fields = [*LISTED_FIELDS, *(["health"] if client.version >= HEALTH_API else [])]
            listing.nodes = client.nodes((*fields, *([POWER_CHANGE_FIELD] if self._power.old_owners else [])))
            self._copies.set_aside(listing, whole=False)
            if not self._new_nodes_in(listing) and not newly_synced(listing):
                listing.whole = self._unlisted_nodes
                return True
        return False

    def _read_whole_records(self, client: IronicClient, listing: Listing) -> None:
        listing.nodes = {uuid: _without_links(node) for uuid, node in client.nodes().items()}
        listed = len(listing.nodes)
        self._copies.set_aside(listing, whole=True)
        new_nodes, whole = self._new_nodes_in(listing), {uuid: WholeNode(node) for uuid, node in listing.nodes.items()}
        for collection, query in _related_collections(whole):
            for record in client.list_all(collection, "uuid", "node_uuid", **query):
                if record["node_uuid"] in whole:
                    getattr(whole[record["node_uuid"]], collection).append(_without_links(record))
        for node in listing.nodes.values():
            if node.get("parent_node") in whole:
                whole[node["parent_node"]].children.append(node)
        listing.whole, listing.whole_is_fresh = whole, True
        self._unlisted_nodes = {uuid: whole[uuid] for uuid in whole.keys() - listing.known.keys()}
        polls = polls_per_whole_reading(listed)
        # A node that has just been created gets its ports a moment later.
        self._polls_until_whole = 1 if new_nodes else polls - (self._polls + int(self._phase * polls)) % polls

    def _new_nodes_in(self, listing: Listing) -> set[str]:
        unknown = listing.nodes.keys() - listing.known.keys() - self._unlisted_nodes.keys()
        return unknown - nodes_of_our_own(listing.ironic, unknown)


def _access_problem(ironic: Ironic, error: Exception) -> str:
    """Say why an Ironic that is alive cannot be used. A site that has lost both Keystone and Ironic has an outage."""
    refused = isinstance(error, Refused) and error.status in (401, 403)
    if (refused or isinstance(error, KeystoneUnavailable)) and transport_for(ironic).is_alive(ALIVE_TIMEOUT):
        return AccessProblem.CREDENTIALS if refused else AccessProblem.KEYSTONE
    return ""


def _link_problem(error: Exception) -> str:
    if not isinstance(error, NoLink):
        return ""
    return LinkProblem.FORBIDDEN if error.is_forbidden else LinkProblem.DOWN


def _without_links(record: dict[str, Any]) -> dict[str, Any]:
    """Remove the record's links, which nothing follows and which take about half of its memory."""
    for field in LINK_FIELDS:
        record.pop(field, None)
    return record


def _related_collections(whole: dict[str, WholeNode]) -> list[tuple[str, dict[str, str]]]:
    collections = [("ports", {"detail": "true"}), ("portgroups", {"detail": "true"})] if whole else []
    return collections + (
        [("allocations", {})] if any(each.node.get("allocation_uuid") for each in whole.values()) else []
    )
