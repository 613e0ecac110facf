"""One reading of one Ironic, with GETs alone."""

from inventory.errors import IronyardError
from inventory.models import Ironic
from inventory.services import ironic_status
from inventory.services.auto_failover import consider_failover, withdraw_failover
from inventory.services.observations import Listing, begin_listing, record_listing
from inventory.services.readiness import refresh_outlook
from inventory.services.restore_findings import compare_after_restore
from inventory.services.watching import Finding, WholeNode, nodes_of_our_own
from workflows.ironic.client import HEALTH_API, IronicClient
from workflows.ironic.errors import IronicError, Unavailable
from workflows.observer.newcomers import Newcomers

LISTED_FIELDS = ("uuid", "provision_state", "power_state", "maintenance", "maintenance_reason", "fault")
# Whole records cost Ironic far more than a listing. They are read when strangers appear, and otherwise every few
# polls: the more nodes, the less often.
NODES_PER_SKIPPED_POLL = 50
MOST_POLLS_PER_WHOLE_READING = 12


def polls_per_whole_reading(nodes: int) -> int:
    return min(3 + nodes // NODES_PER_SKIPPED_POLL, MOST_POLLS_PER_WHOLE_READING)


class Sweeper:
    def __init__(self) -> None:
        self._strangers: dict[str, WholeNode] = {}
        self._tampered: dict[str, tuple[tuple[int, int], Finding]] = {}
        self._polls_until_whole = 0
        self._newcomers = Newcomers()

    def sweep(self, ironic: Ironic) -> None:
        listing = begin_listing(ironic)
        listing.tampered = self._tampered
        try:
            client = IronicClient(ironic, timeout=min(30, max(3, ironic.down_after_seconds)))
            version = client.negotiate()
            self._read_nodes(client, listing)
            self._newcomers.sort_out(client, listing)
            if listing.arriving:
                self._polls_until_whole = 1
            drivers, conductors = client.drivers(), client.conductors()
        except (IronicError, IronyardError) as error:
            self._polls_until_whole = 0
            ironic_status.record_failure(ironic, str(error))
            # An Ironic that refuses us is alive, and so is one whose password we cannot open.
            holding_back = consider_failover(ironic) if isinstance(error, Unavailable) else ""
            refresh_outlook(ironic, auto_failover=holding_back)
            return
        if ironic_status.record_answer(ironic, version, drivers, conductors):
            withdraw_failover(ironic)
            record_listing(listing)
            if listing.whole_is_fresh:
                compare_after_restore(listing)
                refresh_outlook(ironic)

    def _read_nodes(self, client: IronicClient, listing: Listing) -> None:
        self._polls_until_whole -= 1
        if self._polls_until_whole > 0:
            listing.nodes = client.nodes((*LISTED_FIELDS, *(["health"] if client.version >= HEALTH_API else [])))
            if not self._newcomers_in(listing):
                listing.whole = self._strangers
                return
        listing.nodes = client.nodes()
        newcomers, whole = self._newcomers_in(listing), {uuid: WholeNode(node) for uuid, node in listing.nodes.items()}
        for collection, query in _hanging_on(whole):
            for record in client.list_all(collection, "uuid", "node_uuid", **query):
                if record["node_uuid"] in whole:
                    getattr(whole[record["node_uuid"]], collection).append(record)
        listing.whole, listing.whole_is_fresh = whole, True
        self._strangers = {uuid: whole[uuid] for uuid in whole.keys() - listing.known.keys()}
        # A node that has just been created gets its ports a moment later.
        self._polls_until_whole = 1 if newcomers else polls_per_whole_reading(len(whole))

    def _newcomers_in(self, listing: Listing) -> set[str]:
        unknown = listing.nodes.keys() - listing.known.keys() - self._strangers.keys()
        return unknown - nodes_of_our_own(listing.ironic, unknown)


def _hanging_on(whole: dict[str, WholeNode]) -> list[tuple[str, dict[str, str]]]:
    collections = [("ports", {"detail": "true"}), ("portgroups", {"detail": "true"})] if whole else []
    return collections + (
        [("allocations", {})] if any(each.node.get("allocation_uuid") for each in whole.values()) else []
    )
