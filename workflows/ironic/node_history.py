"""Reads a node's history, in which Ironic records its errors and the steps that it ran."""

from uuid import UUID

from inventory.machine.log_entries import Entry, reported_entry
from workflows.ironic.client import IronicClient, Json

# Ironic prunes a node's history to 300 entries once a day, and a page has up to 1,000.
MAX_PAGES = 5


def read_node_history(client: IronicClient, node_uuid: UUID) -> list[Entry]:
    """Return the entries, newest first. Ironic lists the oldest first."""
    records: list[Json] = []
    # The SDK's listing would follow `next` links, which name the wrong host behind a proxy.
    for _ in range(MAX_PAGES):
        marker = {"marker": records[-1]["uuid"]} if records else {}
        page = client.get(f"/v1/nodes/{node_uuid}/history", detail="true", **marker)
        records += page.get("history") or []
        if not (page.get("next") and page.get("history")):
            break
    records.sort(key=lambda record: str(record.get("created_at")))
    return [
        reported_entry(record.get("created_at"), record.get("severity"), record.get("event"), client.ironic.name)
        for record in reversed(records)
    ]
