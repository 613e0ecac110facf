"""Reads the firmware, BIOS settings and RAID of a few hosts that have no reading or an old one, with GETs alone."""

import logging

from inventory.models import Host, Ironic
from inventory.services.hosts.readings import Found, hosts_due, store_reading_if_unchanged
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import IronicError, Refused, ServerError
from workflows.ironic.readings import read_parts

logger = logging.getLogger(__name__)


def read_due_hosts(ironic: Ironic, limit: int) -> None:
    try:
        for host in hosts_due(ironic).defer("hardware")[:limit]:
            store_reading_if_unchanged(host, _read(IronicClient(ironic), host))
    except IronicError as error:
        logger.debug("Readings wait. %s", error)


def _read(client: IronicClient, host: Host) -> Found | None:
    """Return None if Ironic answers and cannot give this node, so that the host does not hold up the others."""
    try:
        node = client.find_node(str(host.node_uuid))
        return read_parts(client, node) if node else None
    except (Refused, ServerError) as error:
        if isinstance(error, Refused) and error.status == 401:
            raise
        logger.info("%s could not be read. %s", host, error)
        return None
