"""Bringing our records in line with one complete listing of an Ironic. Only what changed is written."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import transaction

from inventory import events, node_states
from inventory.access import SYSTEM
from inventory.models import Drift, DriftKind, Host, Ironic
from inventory.nodes import Node, maintenance_fields, observed_fields
from inventory.services.hosts import lock_hosts
from inventory.services.watching import Finding, WholeNode, refresh_watched, watch_new_nodes

_COMPARED = ("state", "node_state", "power", "health", "fault", "maintenance", "maintenance_reason")


@dataclass
class Listing:
    """`known` is read before the Ironic is asked. An observation of a host that has changed since is dropped."""

    ironic: Ironic
    known: dict[str, dict[str, Any]]
    nodes: dict[str, Node] = field(default_factory=dict)
    # Whole records with their ports, from this listing or a recent one.
    whole: dict[str, WholeNode] = field(default_factory=dict)
    whole_is_fresh: bool = False


def begin_listing(ironic: Ironic) -> Listing:
    rows = Host.objects.filter(ironic=ironic).values("id", "node_uuid", "version", "managed", "operation", *_COMPARED)
    return Listing(ironic, {str(row["node_uuid"]): dict(row) for row in rows})


def record_listing(listing: Listing) -> None:
    news: dict[UUID, dict[str, Any]] = {}
    gone: list[UUID] = []
    findings: dict[str, Finding] = {}
    for uuid, host in listing.known.items():
        node = listing.nodes.get(uuid)
        if node and (changed := _news(host, node)):
            news[host["id"]] = changed
        if not host["managed"] and not node:
            gone.append(host["id"])
        if host["managed"] and not host["operation"] and (finding := _difference(listing.ironic, host, node)):
            findings[uuid] = finding

    _write_hosts(listing, news, gone)
    if listing.whole_is_fresh:
        refresh_watched(listing.ironic, listing.whole)
    strangers = [listing.whole[uuid] for uuid in listing.nodes if uuid not in listing.known and uuid in listing.whole]
    findings |= watch_new_nodes(listing.ironic, strangers, listing.nodes)
    _write_drift(listing, findings)


def _news(host: dict[str, Any], node: Node) -> dict[str, Any]:
    values = observed_fields(node)
    if not host["operation"]:
        values |= maintenance_fields(node)
    if not host["managed"]:
        values["state"] = node_states.watched_state(node["provision_state"], host["state"])
    return {name: value for name, value in values.items() if host[name] != value}


def _difference(ironic: Ironic, host: dict[str, Any], node: Node | None) -> Finding | None:
    if node is None:
        return Finding(DriftKind.MISSING, host["id"], f"The node is gone from {ironic}. Ironyard did not delete it.")
    if not node_states.agrees(host["state"], node["provision_state"]):
        detail = f"The host is {host['state']}, but its node in {ironic} is {node['provision_state']}."
        return Finding(DriftKind.CHANGED, host["id"], f"{detail} Someone changed it outside Ironyard.")
    return None


def _unchanged_since(listing: Listing, host: Host) -> bool:
    return listing.known.get(str(host.node_uuid), {}).get("version") == host.version and host.ironic == listing.ironic


def _write_hosts(listing: Listing, news: dict[UUID, dict[str, Any]], gone: list[UUID]) -> None:
    if not news and not gone:
        return
    with transaction.atomic():
        current = [host for host in lock_hosts([*news, *gone]) if _unchanged_since(listing, host)]
        updated = [host for host in current if host.pk in news]
        for host in updated:
            for name, value in news[host.pk].items():
                setattr(host, name, value)
            host.version += 1
            host.save(update_fields=[*news[host.pk], "version"])
        events.record_many(SYSTEM, "updated", updated)
        deleted = [host for host in current if host.pk not in news]
        events.record_many(SYSTEM, "deleted", deleted)
        Host.objects.filter(pk__in=[host.pk for host in deleted]).delete()


def _write_drift(listing: Listing, findings: dict[str, Finding]) -> None:
    recorded = {str(drift.node_uuid): drift for drift in listing.ironic.drift.all()}
    same = {
        uuid
        for uuid, drift in recorded.items()
        if findings.get(uuid) == Finding(drift.kind, drift.host_id, drift.detail)
    }
    # While an operation is open, nothing was compared, so the old finding stands.
    ended = [
        drift
        for uuid, drift in recorded.items()
        if uuid not in same and not listing.known.get(uuid, {}).get("operation")
    ]
    fresh = {uuid: finding for uuid, finding in findings.items() if uuid not in same}
    if not ended and not fresh:
        return
    with transaction.atomic():
        hosts = {host.pk: host for host in lock_hosts([finding.host_id for finding in fresh.values()])}
        events.record_many(SYSTEM, "ended", ended)
        Drift.objects.filter(pk__in=[drift.pk for drift in ended]).delete()
        found = [
            Drift(
                ironic=listing.ironic, node_uuid=uuid, kind=finding.kind, host_id=finding.host_id, detail=finding.detail
            )
            for uuid, finding in fresh.items()
            if finding.host_id in hosts
            and (uuid not in listing.known or _unchanged_since(listing, hosts[finding.host_id]))
        ]
        events.record_many(SYSTEM, "found", Drift.objects.bulk_create(found))
