"""Tells the nodes that an Ironic made for unknown machines from those that people made."""

from typing import Any

from inventory.nodes.node_fields import Node, awaits_enrollment, was_auto_discovered
from inventory.services.observing.observations import Listing
from workflows.ironic.client import IronicClient


class DiscoveredNodes:
    """Finds the discovered nodes of one Ironic. Only a node's inventory shows that, and each is read once."""

    def __init__(self) -> None:
        # None for an inventory that is not of a discovery.
        self._reports: dict[str, dict[str, Any] | None] = {}
        self._seen: set[str] = set()

    def sort_out(self, client: IronicClient, listing: Listing) -> None:
        open_to_question = {
            uuid: whole.node
            for uuid, whole in listing.whole.items()
            if awaits_enrollment(whole.node)
            and listing.nodes.get(uuid, {}).get("provision_state") == "enroll"
            and _is_unclaimed(listing.known.get(uuid))
        }
        self._reports = {uuid: report for uuid, report in self._reports.items() if uuid in listing.nodes}
        for uuid, node in open_to_question.items():
            unread = listing.whole_is_fresh and uuid not in self._reports and _has_met_an_agent(node)
            if unread and (report := client.inventory(node)):
                self._reports[uuid] = report if was_auto_discovered(report) else None
            if report := self._reports.get(uuid):
                listing.discovered[uuid] = report
            elif uuid not in self._reports and uuid not in listing.known and self._may_be_under_way(node):
                listing.arriving.add(uuid)
        # A host's inventory is in the database, and need not be kept here too.
        self._reports = {
            uuid: report for uuid, report in self._reports.items() if report is None or uuid in listing.discovered
        }
        self._seen = set(listing.nodes)

    def _may_be_under_way(self, node: Node) -> bool:
        """Return whether a discovery may be in progress.

        Ironic creates the node a moment before it stores the inventory.
        """
        first_sight = node["uuid"] not in self._seen
        return bool(node.get("reservation") and _has_met_an_agent(node)) or (first_sight and not node.get("name"))


def _is_unclaimed(host: dict[str, Any] | None) -> bool:
    return host is None or (not host["managed"] and host["state"] == "new" and not host["generation"])


def _has_met_an_agent(node: Node) -> bool:
    signs = {"agent_last_heartbeat", "agent_secret_token"} & (node.get("driver_internal_info") or {}).keys()
    return bool(signs) or (not node.get("name") and "cpu_arch" in (node.get("properties") or {}))
