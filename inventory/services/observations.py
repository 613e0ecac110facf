"""Bringing our records in line with one complete listing of an Ironic. Only what changed is written."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from inventory import events, node_states
from inventory.access import SYSTEM
from inventory.models import Drift, DriftKind, Host, HostArchive, HostState, Ironic
from inventory.nodes import Node, maintenance_fields, observed_fields, tampering
from inventory.prepared import Prepared
from inventory.services.discovery import take_in
from inventory.services.health import note_health
from inventory.services.hosts import lock_host, lock_hosts, remove_hosts
from inventory.services.snapshots import digest_of, store_snapshot, trimmed
from inventory.services.watching import Finding, WholeNode, refresh_watched, watch_new_nodes

_COMPARED = ("state", "node_state", "power", "health", "fault", "fault_detail", "maintenance", "maintenance_reason")
_KNOWN = ("node_uuid", "id", "version", "managed", "operation", "epoch", "settings_edition", *_COMPARED)
_STUDIED = (
    "node_uuid",
    "version",
    "ironic",
    "state",
    "epoch",
    "bmc_address",
    "agent_only",
    "settings_edition",
    "node_edition",
)

_known_hosts = Prepared(lambda ironic: Host.objects.filter(ironic=ironic).values_list(*_KNOWN))
_idle_hosts = Prepared(lambda ironic: Host.objects.filter(ironic=ironic, managed=True, operation=None).only(*_STUDIED))
_digests = Prepared(
    lambda ironic: HostArchive.objects.filter(host__ironic=ironic).values_list("host", "snapshot_digest")
)


@dataclass
class Listing:
    """`known` is read before the Ironic is asked. An observation of a host that has changed since is dropped."""

    ironic: Ironic
    known: dict[str, dict[str, Any]]
    nodes: dict[str, Node] = field(default_factory=dict)
    # Whole records with their ports, from this listing or a recent one.
    whole: dict[str, WholeNode] = field(default_factory=dict)
    whole_is_fresh: bool = False
    # What only whole records show, by node, and the host's epoch and edition for which it holds. It outlives a listing.
    tampered: dict[str, tuple[tuple[int, int], Finding]] = field(default_factory=dict)
    # Nodes under a host's UUID that a recovery is still building, or has given up. They say nothing of the host.
    unfinished: set[str] = field(default_factory=set)
    # The inventories of nodes that the Ironic made for unknown machines; and nodes that may turn out to be such.
    discovered: dict[str, dict[str, Any]] = field(default_factory=dict)
    arriving: set[str] = field(default_factory=set)
    began: datetime = field(default_factory=timezone.now)


def begin_listing(ironic: Ironic) -> Listing:
    listing = Listing(ironic, {str(row[0]): dict(zip(_KNOWN, row, strict=True)) for row in _known_hosts(ironic.pk)})
    building = ironic.hosts.filter(operation__target=ironic, operation__committed=False).values_list(
        "node_uuid", flat=True
    )
    given_up = ironic.tombstones.filter(abandoned=True, cleared_at=None).values_list("node_uuid", flat=True)
    listing.unfinished = {str(uuid) for uuid in (*building, *given_up)}
    return listing


def record_listing(listing: Listing) -> None:
    if listing.whole_is_fresh:
        _study_whole_nodes(listing)
    news: dict[UUID, dict[str, Any]] = {}
    gone: list[UUID] = []
    findings: dict[str, Finding] = {}
    for uuid, host in listing.known.items():
        node = None if uuid in listing.unfinished else listing.nodes.get(uuid)
        if node and (changed := _news(host, node)):
            news[host["id"]] = changed
        if not host["managed"] and not node and not (host["operation"] and host["state"] == HostState.DISCOVERED):
            gone.append(host["id"])
        if host["managed"] and not host["operation"] and (finding := _difference(listing, host, node)):
            findings[uuid] = finding

    _write_hosts(listing, news, gone)
    if listing.whole_is_fresh:
        refresh_watched(listing.ironic, listing.whole)
    accounted_for = {*listing.known, *listing.discovered, *listing.arriving}
    strangers = [listing.whole[uuid] for uuid in listing.nodes if uuid not in accounted_for and uuid in listing.whole]
    findings |= watch_new_nodes(listing.ironic, strangers, listing.nodes, listing.began)
    findings |= take_in(listing.ironic, [(listing.whole[uuid], report) for uuid, report in listing.discovered.items()])
    _write_drift(listing, findings)
    _note_lost_database(listing)


def _news(host: dict[str, Any], node: Node) -> dict[str, Any]:
    values = observed_fields(node)
    if not host["operation"]:
        values |= maintenance_fields(node)
    if not host["managed"]:
        values["state"] = node_states.watched_state(node["provision_state"], host["state"])
    if values.items() <= host.items():
        return {}
    return {name: value for name, value in values.items() if host[name] != value}


def _difference(listing: Listing, host: dict[str, Any], node: Node | None) -> Finding | None:
    ironic = listing.ironic
    if node is None:
        return Finding(DriftKind.MISSING, host["id"], f"The node is gone from {ironic}. Ironyard did not delete it.")
    if not node_states.agrees(host["state"], node["provision_state"]):
        detail = f"The host is {host['state']}, but its node in {ironic} is {node['provision_state']}."
        return Finding(DriftKind.CHANGED, host["id"], f"{detail} Someone changed it outside Ironyard.")
    holds_for, finding = listing.tampered.get(str(host["node_uuid"]), (None, None))
    return finding if holds_for == (host["epoch"], host["settings_edition"]) else None


def _study_whole_nodes(listing: Listing) -> None:
    """Keep a snapshot of each idle managed node, unless it has been tampered with."""
    listing.tampered.clear()
    digests = dict(_digests(listing.ironic.pk))
    for host in _idle_hosts(listing.ironic.pk):
        whole = listing.whole.get(uuid := str(host.node_uuid))
        if whole is None or uuid in listing.unfinished or not _unchanged_since(listing, host):
            continue
        if sign := tampering(whole.node, host):
            finding = Finding(DriftKind.CHANGED, host.pk, f"Its node in {listing.ironic} {sign}.")
            listing.tampered[uuid] = ((host.epoch, host.settings_edition), finding)
        elif node_states.agrees(host.state, whole.node["provision_state"]) and digest_of(
            trimmed(vars(whole))
        ) != digests.get(host.pk):
            _keep_snapshot(listing, host.pk, whole)


@transaction.atomic
def _keep_snapshot(listing: Listing, host_id: UUID, whole: WholeNode) -> None:
    if (host := lock_host(host_id)) and _unchanged_since(listing, host):
        had_password = host.node_has_password
        store_snapshot(host, vars(whole))
        if host.node_has_password != had_password:
            host.save(update_fields=["node_has_password"])


def _note_lost_database(listing: Listing) -> None:
    ours = [uuid for uuid, host in listing.known.items() if host["managed"] and host["state"] != "new"]
    # One node that is missing among others was deleted, not lost.
    lost = bool(ours) and listing.nodes.keys().isdisjoint(ours) and (len(ours) > 1 or not listing.nodes)
    if lost and not listing.ironic.drift.filter(kind=DriftKind.MISSING).exists():
        return
    if lost != listing.ironic.lost_database:
        with transaction.atomic():
            if Ironic.objects.filter(pk=listing.ironic.pk, lost_database=not lost).update(lost_database=lost):
                events.record(SYSTEM, "emptied" if lost else "updated", Ironic.objects.get(pk=listing.ironic.pk))


def _unchanged_since(listing: Listing, host: Host) -> bool:
    return (
        listing.known.get(str(host.node_uuid), {}).get("version") == host.version
        and host.ironic_id == listing.ironic.pk
    )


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
            note_health(host)
            host.save(update_fields=[*news[host.pk], "health_problems", "version"])
        events.record_many(SYSTEM, "updated", updated)
        remove_hosts(SYSTEM, [host for host in current if host.pk not in news])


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
