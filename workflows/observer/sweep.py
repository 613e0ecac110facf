"""One reading of one Ironic, with GETs alone."""

from inventory.errors import IronyardError
from inventory.models import Ironic
from inventory.services import ironic_status
from inventory.services.observations import Listing, begin_listing, record_listing
from inventory.services.watching import WholeNode
from workflows.ironic.client import HEALTH_API, IronicClient
from workflows.ironic.errors import IronicError

LISTED_FIELDS = ("uuid", "provision_state", "power_state", "maintenance", "maintenance_reason", "fault")
# Whole records cost Ironic far more than a listing, so they are read when strangers appear, and this seldom otherwise.
POLLS_PER_WHOLE_READING = 12


class Sweeper:
    def __init__(self) -> None:
        self._strangers: dict[str, WholeNode] = {}
        self._polls_until_whole = 0

    def sweep(self, ironic: Ironic) -> None:
        listing = begin_listing(ironic)
        try:
            client = IronicClient(ironic, timeout=min(30, max(3, ironic.down_after_seconds)))
            version = client.negotiate()
            listing.nodes = client.nodes((*LISTED_FIELDS, *(["health"] if client.version >= HEALTH_API else [])))
            self._read_whole_nodes(client, listing)
            drivers, conductors = client.drivers(), client.conductors()
        except (IronicError, IronyardError) as error:
            self._polls_until_whole = 0
            ironic_status.record_failure(ironic, str(error))
            return
        if ironic_status.record_answer(ironic, version, drivers, conductors):
            record_listing(listing)

    def _read_whole_nodes(self, client: IronicClient, listing: Listing) -> None:
        unknown = listing.nodes.keys() - listing.known.keys()
        newcomers = unknown - self._strangers.keys()
        self._polls_until_whole -= 1
        if not newcomers and self._polls_until_whole > 0:
            listing.whole = self._strangers
            return
        whole = {uuid: WholeNode(node) for uuid, node in client.nodes().items()}
        for port in client.list_all("ports", "uuid", "node_uuid", detail="true"):
            if port["node_uuid"] in whole:
                whole[port["node_uuid"]].ports.append(port)
        listing.whole, listing.whole_is_fresh = whole, True
        self._strangers = {uuid: whole[uuid] for uuid in unknown & whole.keys()}
        # A node that has just been created gets its ports a moment later.
        self._polls_until_whole = 1 if newcomers else POLLS_PER_WHOLE_READING
