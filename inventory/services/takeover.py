"""What a drain, a failover and a recovery change in our records."""

from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.db.models import Q

from inventory import events, node_states
from inventory.access import SYSTEM
from inventory.models import OPEN_STATES, Batch, Fencing, Host, Ironic, Operation, OperationState, Tombstone
from inventory.services.batches import item_for, open_batch
from inventory.services.closing import INTERRUPTED
from inventory.services.operation_rows import locked_operation
from inventory.services.operations import supersede

_CHILD_KINDS = {"drain": "migrate", "failover": "rehome", "recover": "restore_node"}
UNLIMITED = 1000


def interrupt_operations(failover: Operation) -> int:
    """Close what is open on the fenced Ironic. No undo could reach it, and nothing is asked again by itself."""
    # The fence covers the nodes of forgotten hosts too, so their machines may be enrolled elsewhere.
    Tombstone.objects.filter(ironic=failover.ironic).update(machine_keys=[])
    on_it = Q(host__ironic=failover.ironic) | Q(host__isnull=False, host__ironic=None, ironic=failover.ironic)
    open_there = Operation.objects.filter(on_it, state__in=OPEN_STATES).exclude(kind="rehome")
    operation_ids = list(open_there.values_list("pk", flat=True))
    for operation_id in operation_ids:
        with transaction.atomic():
            _interrupt(failover, *locked_operation(operation_id))
    return len(operation_ids)


def _interrupt(failover: Operation, operation: Operation, host: Host | None) -> None:
    began = operation.started_at is not None
    what = (
        "was under way. Look at the machine before you ask again"
        if began
        else "was queued. Ask again if it is still wanted"
    )
    detail = f"{failover.ironic} was failed over while this {operation.kind} {what}."
    supersede(SYSTEM, operation.pk, host, OperationState.FAILED, detail, INTERRUPTED if began else "superseded")


def clear_for_rehoming(failover: Operation, host: Host) -> dict[str, Any]:
    """Close what was asked of the locked host since the fence. Returns the params that its move needs."""
    if host.operation:
        _interrupt(failover, host.operation, host)
    mid_work = host.error_code == INTERRUPTED or (host.node_state or "enroll") not in node_states.SETTLED
    # A passive Ironic starts nothing by itself, but may finish what it had begun.
    return {"hold": True} if mid_work and failover.ironic and failover.ironic.fencing == Fencing.PASSIVE else {}


@transaction.atomic
def open_batch_of(parent: Operation, node_uuids: Collection[str] | None = None) -> Batch:
    """The batch of the Ironic's managed hosts, or of those with these nodes. It is made once."""
    operation, _ = locked_operation(parent.pk)
    if batch := Batch.objects.filter(parent=operation).first():
        return batch
    assert operation.ironic
    hosts = operation.ironic.hosts.filter(managed=True).order_by("name")
    batch = Batch(kind=_CHILD_KINDS[operation.kind], parent=operation, actor=operation.actor)
    batch.params = {"target": operation.target.name} if operation.target else {}
    batch.concurrency, batch.max_failures = (
        operation.params.get("concurrency", UNLIMITED),
        operation.params.get("max_failures"),
    )
    items = [item_for(host) for host in hosts if node_uuids is None or str(host.node_uuid) in node_uuids]
    open_batch(SYSTEM, batch, items, site_ids=[operation.ironic.site_id])
    return batch


@transaction.atomic
def hand_over_intake(source: Ironic, target: Ironic | None) -> None:
    """The source takes no new host. If that leaves its site with no Ironic that does, the target takes them."""
    ironics = {
        each.pk: each
        for each in Ironic.objects.select_for_update(no_key=True).filter(site=source.site_id).order_by("pk")
    }
    if not ironics[source.pk].accepts_hosts:
        return
    changed = [ironics[source.pk]]
    if target and target.pk in ironics and sum(each.accepts_hosts for each in ironics.values()) == 1:
        changed.append(ironics[target.pk])
    for ironic in changed:
        ironic.accepts_hosts = not ironic.accepts_hosts
        ironic.save(update_fields=["accepts_hosts"])
        events.record(
            SYSTEM,
            "edited",
            ironic,
            {"accepts_hosts": {"before": not ironic.accepts_hosts, "after": ironic.accepts_hosts}},
        )
