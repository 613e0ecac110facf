"""What a running drill records: the hosts to check, their copies and their outcomes."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory.models import OPEN_STATES, DrillCheck, Host, Ironic, Operation, OperationState, Tombstone
from inventory.models.drills import KEPT_TOMBSTONES
from inventory.nodes.node_fields import Node, is_fenced, stamp_of
from inventory.policy.moves.deferral import RECOVERIES
from inventory.services.operations.operation_queries import locked_operation

# No real node has this epoch, so a drill's copy can never be taken for its host's node.
DRILL_EPOCH = 0
KEPT_DRILLS = 30


@transaction.atomic
def open_checks(drill: Operation) -> None:
    """Give each managed host of the Ironic a check, once, and drop the records of old drills."""
    locked_operation(drill.pk)
    if drill.ironic is None or drill.drill_checks.exists():
        return
    hosts = drill.ironic.hosts.filter(managed=True).order_by("name").values_list("pk", "name")
    checks = [DrillCheck(operation=drill, host_id=pk, host_name=name) for pk, name in hosts]
    DrillCheck.objects.bulk_create(checks, batch_size=1000)

    earlier = drill.ironic.operations.filter(kind=drill.kind, target=drill.target).exclude(state__in=OPEN_STATES)
    results = earlier.exclude(state=OperationState.CANCELLED).order_by("-created_at")
    if oldest_kept := results[KEPT_DRILLS - 1 : KEPT_DRILLS].first():
        DrillCheck.objects.filter(operation__in=earlier.filter(created_at__lt=oldest_kept.created_at)).delete()
    Tombstone.objects.filter(drill__in=earlier, cleared_at__lt=timezone.now() - KEPT_TOMBSTONES).delete()


def host_to_check(drill: Operation, check: DrillCheck) -> Host | None:
    """Return the check's host, unless it has left the drill's Ironic or is being moved."""
    staying = Q(operation=None) | Q(operation__new_epoch=None) | Q(operation__target=None)
    hosts = Host.objects.filter(staying, pk=check.host_id, ironic=drill.ironic, managed=True)
    return hosts.select_related("ironic").first()


def record_copy(drill: Operation, check: DrillCheck) -> Tombstone:
    """Return the tombstone of the check's copy. It is made before the copy, so that no crash can orphan one."""
    facts = {"host_id": check.host_id, "host_name": check.host_name, "abandoned": True, "drill": drill}
    return Tombstone.objects.get_or_create(
        ironic=drill.target, node_uuid=check.copy_uuid, epoch=DRILL_EPOCH, defaults=facts
    )[0]


def copy_name(copy_uuid: UUID | str) -> str:
    return f"drill-{copy_uuid}"


def record_unknown_copies(ironic: Ironic, nodes: Iterable[Node]) -> None:
    """Give a tombstone to each drill's copy of one of our hosts that has none, as after a restore from a backup."""
    for node in nodes:
        stamp = stamp_of(node)
        if node.get("name") != copy_name(node["uuid"]) or stamp.get("epoch") != DRILL_EPOCH or not is_fenced(node):
            continue
        try:
            host_id = UUID(str(stamp.get("host")))
        except ValueError:
            continue
        if host := Host.objects.filter(pk=host_id).only("name").first():
            facts = {"host_id": host.pk, "host_name": host.name, "abandoned": True}
            Tombstone.objects.get_or_create(ironic=ironic, node_uuid=node["uuid"], epoch=DRILL_EPOCH, defaults=facts)


def save_check(check: DrillCheck, **values: object) -> bool:
    """Change the check, unless another attempt at the drill has taken it further."""
    saved = unchanged(check).update(**values)
    for field, value in values.items() if saved else ():
        setattr(check, field, value)
    return bool(saved)


def unchanged(check: DrillCheck) -> QuerySet[DrillCheck]:
    return DrillCheck.objects.filter(pk=check.pk, step=check.step, outcome=check.outcome)


def recovery_on_target(drill: Operation) -> Operation | None:
    """Return a running failover or recovery that concerns the drill's target."""
    running = Operation.objects.filter(kind__in=RECOVERIES, state=OperationState.RUNNING)
    return running.filter(Q(target=drill.target) | Q(ironic=drill.target)).first()
