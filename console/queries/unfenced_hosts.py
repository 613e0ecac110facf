"""Lists the hosts that a failover could not fence at their BMCs."""

from inventory.models import Operation
from inventory.policy.moves.bmc_fencing import unfenced_moves


def unfenced_by_cause(failover: Operation) -> list[tuple[str, list[Operation]]]:
    """Group the moves that wait for a person, with the commonest cause first."""
    groups: dict[str, list[Operation]] = {}
    for move in unfenced_moves(failover).only("subject_name", "note").order_by("subject_name"):
        groups.setdefault(move.note, []).append(move)
    return sorted(groups.items(), key=lambda group: -len(group[1]))
