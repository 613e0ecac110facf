"""Reconciles our records with one complete listing of an Ironic. Only what changed is written."""

import marshal
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, Subquery, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from inventory import events
from inventory.base.row_locks import try_lock_host, try_lock_hosts
from inventory.base.row_versions import row_version
from inventory.models import Drift, DriftKind, Host, HostArchive, HostState, Ironic
from inventory.nodes import node_states
from inventory.nodes.boot_modes import boot_mode_drift
from inventory.nodes.instance_claims import describe_foreign_claim, is_foreign
from inventory.nodes.leftovers import leftovers
from inventory.nodes.node_fields import (
    WARM_COPY,
    Node,
    in_maintenance_for,
    is_stamped,
    maintenance_fields,
    observed_fields,
    tampering,
)
from inventory.nodes.node_secrets import secret_fields
from inventory.policy.access import SYSTEM
from inventory.policy.drift import node_agrees
from inventory.policy.moves.warm_copies import is_unfinished_copy
from inventory.services.discovery.discovered_hosts import take_in
from inventory.services.discovery.watched_hosts import DriftFinding, WholeNode, refresh_watched, watch_new_nodes
from inventory.services.hosts.health import note_health
from inventory.services.hosts.host_records import lock_host, lock_hosts, remove_hosts
from inventory.services.hosts.snapshots import digest_of, store_snapshot, trimmed
from inventory.services.ironics.conductor_changes import ConductorChanges
from inventory.services.ironics.url_changes import compare_at_new_url, still_there

_COMPARED = ("state", "node_state", "power", "health", "fault", "fault_detail", "maintenance", "maintenance_reason")
_KNOWN = (
    "node_uuid",
    "id",
    "version",
    "managed",
    "operation",
    "epoch",
    "generation",
    "observed_generation",
    "split_brain_at",
    "conductor_group",
    "instance_uuid",
    "taken_instance_uuid",
    "has_leftovers",
    "uncleaned",
    "conductor",
    *_COMPARED,
)
_STUDIED = (
    "node_uuid",
    "version",
    "ironic",
    "state",
    "epoch",
    "bmc_address",
    "agent_only",
    "node_has_password",
    "missing_secrets",
    "managed",
    "boot_mode",
    "boot_mode_source",
    "image_name",
    "generation",
    "observed_generation",
)
# Ironic's power sync changes these all the time.
_IGNORED = dict.fromkeys(("updated_at", "reservation"))
# Later versions write equal values differently, by how often each is referred to.
_MARSHAL_WITHOUT_REFERENCES = 2


@dataclass
class Listing:
    """One poll of an Ironic.

    `known` is read before it, and an observation of a host that has changed since is dropped.
    """

    ironic: Ironic
    known: dict[str, dict[str, Any]]
    nodes: dict[str, Node] = field(default_factory=dict)
    # Whole records with their ports, from this listing or a recent one.
    whole: dict[str, WholeNode] = field(default_factory=dict)
    whole_is_fresh: bool = False
    # What only whole records show, by node, with the host's epoch and generation. It outlives a listing.
    tampered: dict[str, tuple[tuple[int, int], DriftFinding]] = field(default_factory=dict)
    # The fingerprints of hosts that agreed with their whole records, and need no study until either changes. It
    # outlives a listing too.
    in_order: set[int] = field(default_factory=set)
    # Nodes under a host's UUID that a recovery is still building, or has given up. They say nothing of the host.
    unfinished: set[str] = field(default_factory=set)
    # The inventories of nodes that the Ironic made for unknown machines; and nodes that may turn out to be such.
    discovered: dict[str, dict[str, Any]] = field(default_factory=dict)
    arriving: set[str] = field(default_factory=set)
    began: datetime = field(default_factory=timezone.now)


def begin_listing(ironic: Ironic) -> Listing:
    listing = Listing(ironic, {str(host["node_uuid"]): host for host in ironic.hosts.values(*_KNOWN)})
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
    findings: dict[str, DriftFinding] = {}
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
    new_nodes = [listing.whole[uuid] for uuid in listing.nodes if uuid not in accounted_for and uuid in listing.whole]
    findings |= watch_new_nodes(listing.ironic, new_nodes, listing.nodes, listing.began)
    findings |= take_in(listing.ironic, [(listing.whole[uuid], report) for uuid, report in listing.discovered.items()])
    _write_drift(listing, findings)
    _note_lost_database(listing)


def _news(host: dict[str, Any], node: Node) -> dict[str, Any]:
    values = observed_fields(node)
    # A copy's maintenance is lifted once the copy is complete, so it must not replace the host's own.
    if not host["operation"] and not (host["maintenance"] and in_maintenance_for(node, WARM_COPY)):
        values |= maintenance_fields(node)
    if not host["managed"]:
        values["state"] = node_states.watched_state(node["provision_state"], host["state"])
    elif not host["operation"]:
        values |= _news_of_idle_host(host, node)
    if values.items() <= host.items():
        return {}
    return {name: value for name, value in values.items() if host[name] != value}


def _news_of_idle_host(host: dict[str, Any], node: Node) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if host["state"] == HostState.AVAILABLE and node["provision_state"] in node_states.IN_USE:
        # Whoever deployed it may undeploy it with no cleaning, which would end the drift.
        values["uncleaned"] = True
    # Only a whole record has the stamp.
    if "extra" in node and is_stamped(node, host["id"], host["epoch"]):
        values["has_leftovers"] = bool(leftovers(node, host["id"], host["state"]))
        if not host["conductor_group"] and host["generation"] == host["observed_generation"]:
            # The node is in its Ironic's `default_conductor_group`, where the host's next edit must leave it.
            values["conductor_group"] = node.get("conductor_group") or ""
    return values


def _difference(listing: Listing, host: dict[str, Any], node: Node | None) -> DriftFinding | None:
    ironic = listing.ironic
    if node is None:
        return DriftFinding(
            DriftKind.MISSING, host["id"], f"The node is gone from {ironic}. Ironyard did not delete it."
        )
    if is_foreign(claim := node.get("instance_uuid"), host["id"], host["taken_instance_uuid"]):
        return DriftFinding(DriftKind.CHANGED, host["id"], describe_foreign_claim(claim))
    if not node_agrees(host["state"], node["provision_state"]):
        detail = f"The host is {host['state']}, but its node in {ironic} is {node['provision_state']}."
        return DriftFinding(DriftKind.CHANGED, host["id"], f"{detail} Someone changed it outside Ironyard.")
    holds_for, finding = listing.tampered.get(str(host["node_uuid"]), (None, None))
    return finding if holds_for == (host["epoch"], host["generation"]) else None


def _study_whole_nodes(listing: Listing) -> None:
    """Keep a snapshot of each idle managed node, unless it has been tampered with."""
    listing.tampered.clear()
    idle = Host.objects.filter(ironic=listing.ironic, managed=True, operation=None)
    # For a join, PostgreSQL would read every Ironic's archives.
    stored = Subquery(HostArchive.objects.filter(host=OuterRef("pk")).values("snapshot_digest"))
    rows = idle.values_list(Cast("node_uuid", TextField()), stored, row_version(Host))
    digests = {uuid: digest for uuid, digest, _ in rows}
    fingerprints = {
        uuid: _fingerprint(listing.whole[uuid], digest, version, listing.ironic.driver_info_sealed)
        for uuid, digest, version in rows
        if uuid in listing.whole and uuid not in listing.unfinished
    }
    listing.in_order.intersection_update(fingerprints.values())
    due = [uuid for uuid, fingerprint in fingerprints.items() if fingerprint not in listing.in_order]
    for host in idle.filter(node_uuid__in=due).only(*_STUDIED):
        if _unchanged_since(listing, host) and _study(listing, host, digests[uuid := str(host.node_uuid)]):
            listing.in_order.add(fingerprints[uuid])


def _fingerprint(whole: WholeNode, *records: str | None) -> int:
    """Return a hash of all that `_study` reads. It holds only within this process."""
    parts = vars(whole) | {"node": whole.node | _IGNORED}
    return hash((marshal.dumps(parts, _MARSHAL_WITHOUT_REFERENCES), *records))


def _study(listing: Listing, host: Host, digest: str | None) -> bool:
    """Compare a host with its whole node, and return whether there was nothing to report or to store."""
    whole = listing.whole[uuid := str(host.node_uuid)]
    if is_unfinished_copy(whole.node, host.pk, host.epoch):
        return False
    # Any other finding takes its place.
    if detail := boot_mode_drift(host, whole.node):
        finding = DriftFinding(DriftKind.BOOT_MODE, host.pk, detail)
        listing.tampered[uuid] = ((host.epoch, host.generation), finding)
    if sign := tampering(whole.node, host):
        finding = DriftFinding(DriftKind.CHANGED, host.pk, f"Its node in {listing.ironic} {sign}.")
        listing.tampered[uuid] = ((host.epoch, host.generation), finding)
    elif node_agrees(host.state, whole.node["provision_state"]) and (
        digest_of(trimmed(vars(whole))) != digest
        or secret_fields(whole.node, listing.ironic) != _recorded_secrets(host)
    ):
        _keep_snapshot(listing, host.pk, whole)
        return False
    return uuid not in listing.tampered


def _recorded_secrets(host: Host) -> dict[str, Any]:
    return {"node_has_password": host.node_has_password, "missing_secrets": host.missing_secrets}


@transaction.atomic
def _keep_snapshot(listing: Listing, host_id: UUID, whole: WholeNode) -> None:
    if try_lock_host(host_id) and (host := lock_host(host_id)) and _unchanged_since(listing, host):
        before = _recorded_secrets(host)
        store_snapshot(host, vars(whole))
        if _recorded_secrets(host) != before:
            host.save(update_fields=list(before))


def _note_lost_database(listing: Listing) -> None:
    if listing.ironic.former_urls:
        if listing.whole_is_fresh:
            built = listing.whole.keys() - listing.unfinished
            compare_at_new_url(listing.ironic, {uuid: listing.whole[uuid].node for uuid in built})
        return
    ours = [uuid for uuid, host in listing.known.items() if host["managed"] and host["state"] != "new"]
    # One node that is missing among others was deleted, not lost.
    lost = bool(ours) and listing.nodes.keys().isdisjoint(ours) and (len(ours) > 1 or not listing.nodes)
    if lost and not listing.ironic.drift.filter(kind=DriftKind.MISSING).exists():
        return
    if lost != listing.ironic.lost_database:
        with transaction.atomic():
            if still_there(listing.ironic).filter(lost_database=not lost).update(lost_database=lost):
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
        # The next listing finds the same news of a host that is locked now.
        current = [host for host in lock_hosts(try_lock_hosts([*news, *gone])) if _unchanged_since(listing, host)]
        updated, conductors = [], ConductorChanges()
        for host in (host for host in current if host.pk in news):
            taken_over = conductors.note(host, news[host.pk].get("conductor"))
            if news[host.pk].keys() - taken_over:
                updated.append(host)
            for name, value in news[host.pk].items():
                setattr(host, name, value)
            host.version += 1
            note_health(host)
            host.save(update_fields=[*news[host.pk], *taken_over, "health_problems", "version"])
        events.record_many(SYSTEM, "updated", updated)
        conductors.record()
        remove_hosts(SYSTEM, [host for host in current if host.pk not in news])


def _write_drift(listing: Listing, findings: dict[str, DriftFinding]) -> None:
    recorded = {str(drift.node_uuid): drift for drift in listing.ironic.drift.all()}
    same = {
        uuid
        for uuid, drift in recorded.items()
        if findings.get(uuid) == DriftFinding(drift.kind, drift.host_id, drift.detail)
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
        hosts = {host.pk: host for host in lock_hosts(try_lock_hosts([each.host_id for each in fresh.values()]))}
        # A finding stands until the one that replaces it can be written.
        postponed = {uuid for uuid, finding in fresh.items() if finding.host_id not in hosts}
        ended = [drift for drift in ended if str(drift.node_uuid) not in postponed]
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
