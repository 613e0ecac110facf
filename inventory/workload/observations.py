"""Stores what the worker saw in a cluster. Only a change that a person could see gets an event."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.machine.hardware import storable
from inventory.models import Cluster, ClusterConnection, ConnectionStatus
from inventory.policy.access import SYSTEM
from inventory.serializers.workload import ConnectionSerializer, node_of
from inventory.workload.matching import Matches
from inventory.workload.nodes import Json, KubeNode

MAX_LISTED_REQUESTS = 100


def node_fields(seen: ClusterConnection, nodes: Sequence[KubeNode], matches: Matches) -> Json:
    links = {key: {"problem": conflict} for key, conflict in matches.machine_conflicts.items()}
    links |= {key: _link(node, sign, seen.links.get(key, {})) for key, (node, sign) in matches.links.items()}
    linked = {node.name for node, _ in matches.links.values()}
    unmatched = [
        {
            "name": node.name,
            "ready": node.ready,
            "reason": matches.node_conflicts.get(node.name, "It matches no machine."),
        }
        for node in sorted(nodes, key=lambda node: node.name)
        if node.name not in linked
    ]
    return {"links": links, "unmatched_nodes": unmatched}


def _link(node: KubeNode, sign: str, before: Json) -> Json:
    link = {"name": node.name, "uid": node.uid, "matched_by": sign, "ready": node.ready, "problem": node.cause}
    link |= {"created_at": _text(node.created_at), "heartbeat": _text(node.heartbeat)}
    if all(before.get(key) == link[key] for key in ("uid", "heartbeat")):
        return link | {"heard_at": before["heard_at"]}
    # A clock that runs ahead must not make a report from before a shutdown pass for one from after it.
    return link | {"heard_at": _text(node.heartbeat and min(node.heartbeat, timezone.now()))}


def _text(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def certificate_fields(left: Sequence[tuple[Json, str]]) -> Json:
    """Return the fields that list the newest pending requests. `left` has each such request, with the reason."""
    rows = [
        {
            "name": request["metadata"]["name"][:253],
            "requester": (request["spec"].get("username") or "")[:300],
            "created_at": request["metadata"]["creationTimestamp"],
            "reason": reason[:1000],
        }
        for request, reason in left
    ]
    rows.sort(key=lambda row: (row["created_at"], row["name"]), reverse=True)
    return {"pending_certificates": rows[:MAX_LISTED_REQUESTS], "pending_certificate_count": len(rows)}


def _locked(seen: ClusterConnection) -> ClusterConnection | None:
    """Lock the cluster's row and reload the connection. Return None if its kubeconfig was replaced or it is gone."""
    list(Cluster.objects.select_for_update(no_key=True).filter(pk=seen.cluster_id).values_list("pk"))
    return ClusterConnection.objects.select_related("cluster").filter(pk=seen.pk).first()


def _shown(connection: ClusterConnection) -> tuple[Json, Json]:
    form = dict(ConnectionSerializer(connection).data) | {"last_seen": None}
    return form, {key: node_of(link) for key, link in connection.links.items()}


@transaction.atomic
def record(seen: ClusterConnection, status: ConnectionStatus, detail: str = "", **fields: Any) -> None:
    """Store the connection's status and the given fields. Other fields stay as last known."""
    if not (current := _locked(seen)):
        return
    before = _shown(current)
    news = storable(fields | {"status": status.value, "status_detail": detail})
    news = {field: value for field, value in news.items() if getattr(current, field) != value}
    for field, value in news.items():
        setattr(current, field, value)
    current.save(update_fields=news)
    if _shown(current) != before:
        events.record(SYSTEM, "updated", current.cluster)


def may_approve(seen: ClusterConnection) -> bool:
    return ClusterConnection.objects.filter(pk=seen.pk, cluster__approve_certificates=True).exists()


@transaction.atomic
def record_approvals(seen: ClusterConnection, requests: Sequence[Json]) -> None:
    if current := _locked(seen):
        approved = [f"{each['metadata']['name']} of {each['spec']['username']}" for each in requests]
        changes = {"certificates": {"before": None, "after": storable(approved)}}
        events.record(SYSTEM, "certificates_approved", current.cluster, changes)
