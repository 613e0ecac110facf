"""Writes and reads the records of erasures. Nothing deletes one, and none changes once it has ended."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from inventory.base.errors import NotFound
from inventory.models import Erasure, ErasureState, Host, Operation, OperationState
from inventory.nodes.clean_steps import Steps
from inventory.nodes.node_fields import Node
from inventory.policy.access import Actor

_DISK_FACTS = ("name", "serial", "wwn", "model", "size_bytes")


def visible_erasures(actor: Actor) -> QuerySet[Erasure]:
    return actor.visible(Erasure.objects.order_by("-started_at", "-id"))


def get_erasure(actor: Actor, erasure_id: UUID | str) -> Erasure:
    if erasure := visible_erasures(actor).filter(pk=erasure_id).first():
        return erasure
    raise NotFound(f"There is no erasure with the id {erasure_id}.")


def begin_erasure(operation: Operation, host: Host, node: Node, method: str | None) -> None:
    """Create the record, unless it exists. The caller holds the open operation's lock."""
    disks = (host.hardware or {}).get("disks") or []
    facts = {
        "kind": operation.kind,
        "actor": operation.actor,
        "reason": operation.reason,
        "host_id": host.pk,
        "host_name": host.name,
        "site": host.site,
        "site_name": host.site.name,
        "ironic_name": str(host.ironic),
        "node_uuid": node["uuid"],
        "serial": host.serial,
        "disks": [{fact: disk.get(fact) for fact in _DISK_FACTS} for disk in disks],
        "inspected_at": host.inspected_at,
        "requested_method": method,
        "skip_block_devices": node["properties"].get("skip_block_devices") or [],
    }
    Erasure.objects.get_or_create(pk=operation.pk, defaults=facts)


def record_steps(operation_id: UUID | str, steps: Steps) -> None:
    _update_running(operation_id, reported_steps=steps)


def complete_erasure(operation_id: UUID | str, steps: Steps | None) -> None:
    """Record that Ironic has completed the cleaning. That stands, whatever becomes of the rest of the operation."""
    _update_running(operation_id, state=ErasureState.SUCCEEDED, finished_at=timezone.now(), reported_steps=steps)


def abandon_erasure(operation: Operation) -> None:
    """End the record of an operation that has ended before its erasure was complete."""
    state = ErasureState.CANCELLED if operation.state == OperationState.CANCELLED else ErasureState.FAILED
    _update_running(operation.pk, state=state, finished_at=operation.finished_at, error=operation.error_detail)


def _update_running(operation_id: UUID | str, **fields: Any) -> None:
    Erasure.objects.filter(pk=operation_id, state=ErasureState.RUNNING).update(**fields)
