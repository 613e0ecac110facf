"""What we read of a Kubernetes Node. Its kubelet writes most of it, but not the name or the time of creation."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils.dateparse import parse_datetime

from inventory.machine.network_data import own_address

Json = dict[str, Any]

# The annotation that names the rollout which cordoned a Node.
CORDONED_BY = "ironyard/cordoned-by"
# The API server takes this name from the client's User-Agent.
_OUR_MANAGER = "ironyard"


@dataclass(frozen=True)
class KubeNode:
    name: str
    uid: str = ""
    version: str = ""
    created_at: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    system_uuid: str = ""
    provider_id: str = ""
    addresses: frozenset[str] = frozenset()
    ready: bool = False
    # Why it is not Ready, in Kubernetes' words.
    cause: str = ""
    # By the kubelet's clock.
    heartbeat: datetime | None = None
    unschedulable: bool = False
    # The rollout that its annotation names.
    marked_by: str = ""
    # The same, but only while the cordon is the one that this rollout set.
    cordoned_by: str = ""


def read_node(item: Json) -> KubeNode:
    metadata, status = item["metadata"], item.get("status") or {}
    condition: Json = next((each for each in status.get("conditions") or [] if each.get("type") == "Ready"), {})
    ready = condition.get("status") == "True"
    cause = condition.get("message") or condition.get("reason") or "Its kubelet has not said that it is Ready."
    unschedulable = bool((item.get("spec") or {}).get("unschedulable"))
    marked_by = (metadata.get("annotations") or {}).get(CORDONED_BY, "")
    return KubeNode(
        metadata["name"],
        metadata["uid"],
        metadata["resourceVersion"],
        parse_datetime(metadata["creationTimestamp"]),
        metadata.get("labels") or {},
        system_uuid=(status.get("nodeInfo") or {}).get("systemUUID") or "",
        provider_id=(item.get("spec") or {}).get("providerID") or "",
        addresses=frozenset(filter(None, (own_address(each.get("address")) for each in status.get("addresses") or []))),
        ready=ready,
        cause="" if ready else cause[:300],
        heartbeat=_time(condition.get("lastHeartbeatTime")),
        unschedulable=unschedulable,
        marked_by=marked_by,
        cordoned_by=marked_by if unschedulable and not _cordoned_by_another(metadata) else "",
    )


def _cordoned_by_another(metadata: Json) -> bool:
    """Return whether another client set `unschedulable`. Uncordoning and cordoning again leaves our annotation."""
    return any(
        each.get("manager") != _OUR_MANAGER and "f:unschedulable" in (each.get("fieldsV1") or {}).get("f:spec", {})
        for each in metadata.get("managedFields") or []
    )


def _time(text: str | None) -> datetime | None:
    """Parse a time, or return None.

    Kubernetes accepts the year 0, and one Node's bad value must not hide the others.
    """
    try:
        return parse_datetime(text or "")
    except ValueError:
        return None
