"""Tells which rollout's cordon is still in use. The Node names the rollout, so this also holds after a restore."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from inventory.models import OPEN_STATES, Rollout, RolloutHost
from inventory.workload.nodes import KubeNode

MOST_NODES_NAMED = 20


def is_held_by_another(node: KubeNode, row: RolloutHost) -> bool:
    """Return whether another rollout has cordoned the Node, and is still going to uncordon it."""
    holders = RolloutHost.objects.filter(subject_id=row.subject_id, cordoned=True, rollout__state__in=OPEN_STATES)
    return node.cordoned_by in map(str, holders.exclude(pk=row.pk).values_list("rollout", flat=True))


def left_cordoned(nodes: Sequence[KubeNode], read_at: datetime) -> str:
    """Name the Nodes that a rollout cordoned and no rollout will uncordon, or return ""."""
    if not (cordoned := [node for node in nodes if node.cordoned_by]):
        return ""
    # One that has ended since the Nodes were read may have uncordoned its own.
    live = Rollout.objects.filter(Q(state__in=OPEN_STATES) | Q(finished_at__gte=read_at))
    ids = set(map(str, live.values_list("pk", flat=True)))
    if not (names := sorted(node.name for node in cordoned if node.cordoned_by not in ids)):
        return ""
    more = f" ({len(names) - MOST_NODES_NAMED} more follow)" if len(names) > MOST_NODES_NAMED else ""
    return (
        "A rollout that has ended, or that a restore stopped, left Nodes cordoned. Check their machines, then run: "
        f"kubectl uncordon {' '.join(names[:MOST_NODES_NAMED])}{more}"
    )
