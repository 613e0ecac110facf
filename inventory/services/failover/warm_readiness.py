"""Says how many of an Ironic's hosts have a current copy on its warm standby, and why the others have none."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, F, OuterRef

from inventory.models import CopyState, Ironic, Role, StandbyMode
from inventory.policy.access import Actor
from inventory.policy.moves.warm_copies import current_copies, hosts_to_copy

NOT_BUILT = "Its copy has not been built yet."
BEING_BUILT = "Its copy is being built."
EDIT_PENDING = "Its own node has yet to take the latest edit."
CHANGED = "It has changed since its copy was built."


class WithoutCopy(NamedTuple):
    host: UUID
    name: str
    site_id: int
    problem: str


@dataclass
class WarmReadiness:
    # Both numbers include the hosts that the reader may not see, and the list does not.
    hosts: int
    current: int
    without: list[WithoutCopy] = field(default_factory=list)

    @property
    def not_current(self) -> int:
        return self.hosts - self.current

    @property
    def by_cause(self) -> list[tuple[str, list[str]]]:
        """Return each cause with its hosts' names, the commonest first."""
        names: dict[str, list[str]] = {}
        for each in self.without:
            names.setdefault(each.problem, []).append(each.name)
        return sorted(names.items(), key=lambda cause: -len(cause[1]))

    def seen_by(self, actor: Actor) -> "WarmReadiness":
        return replace(self, without=[each for each in self.without if actor.may(Role.VIEWER, each.site_id)])


def warm_readiness(ironic: Ironic, target: Ironic | None) -> WarmReadiness | None:
    """Return the state of the copies, or None unless the target is the Ironic's warm standby."""
    if target is None or target.pk != ironic.standby_id or ironic.standby_mode != StandbyMode.WARM:
        return None
    hosts = hosts_to_copy(ironic).annotate(
        is_current=Exists(current_copies().filter(host=OuterRef("pk"), host__ironic=ironic)),
        edits=F("generation") - F("observed_generation"),
    )
    rows = hosts.order_by("name").values_list(
        "is_current", "pk", "name", "site", "edits", "warm_copy__ironic", "warm_copy__state", "warm_copy__problem"
    )
    without = [
        WithoutCopy(pk, name, site, _cause(state if holder == target.pk else None, problem, edited=bool(edits)))
        for is_current, pk, name, site, edits, holder, state, problem in rows
        if not is_current
    ]
    return WarmReadiness(len(rows), len(rows) - len(without), without)


def _cause(state: str | None, problem: str, *, edited: bool) -> str:
    match state:
        case CopyState.FAILED:
            return f"Its copy could not be built. {problem}"
        case CopyState.OUTDATED:
            return f"Its copy is out of date. {problem}"
        case CopyState.BUILDING:
            return BEING_BUILT
    return EDIT_PENDING if edited else CHANGED if state else NOT_BUILT
