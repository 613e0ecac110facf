"""One reading of the Ironics and their load, and what that lets an operation do now."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count, Q

from inventory.models import OPEN_STATES, Fencing, Host, Ironic, Operation, OperationState, StepState, Tombstone
from inventory.policy.actions import ACTIONS, kinds_where
from inventory.policy.kinds import Action, Lane
from inventory.policy.restore_pause import uncompared_ironics
from inventory.policy.routing import Route, route, unavailable


class Verdict(NamedTuple):
    waits_for: str = ""
    # For a host that is in no Ironic yet.
    routed: Route | None = None


def works_on(kind: str, ironic_id: int | None, target_id: int | None) -> set[int]:
    # A failover asks nothing of the Ironic that it leaves.
    return set(filter(None, (None if ACTIONS[kind].abandons_source else ironic_id, target_id)))


def _failovers() -> list[str]:
    return kinds_where(lambda action: action.fails_over)


class Capacity:
    """The Ironics' free slots, read once. `holding` are the states whose operations count against the limits."""

    def __init__(self, holding: Iterable[str] = (OperationState.RUNNING,)) -> None:
        self._holding = list(holding)
        self._read: dict[int, Ironic] = {}
        self._sites: dict[int, list[Ironic]] = {}
        self._loads: dict[int, dict[int, int]] = {}

    def ironic(self, pk: int) -> Ironic:
        if pk not in self._read:
            self._read[pk] = Ironic.objects.get(pk=pk)
        return self._read[pk]

    def in_site(self, site_id: int) -> list[Ironic]:
        """Return the site's Ironics, except for those that are being failed over."""
        if site_id not in self._sites:
            ironics = Ironic.objects.filter(site=site_id).prefetch_related("conductors")
            self._sites[site_id] = [each for each in ironics if each.pk not in self._fenced]
            self._read |= {each.pk: each for each in self._sites[site_id]}
        return self._sites[site_id]

    def load_in(self, site_id: int) -> dict[int, int]:
        """Count the hosts of each of the site's Ironics, if routing has several to choose from."""
        if site_id not in self._loads:
            ironics = self.in_site(site_id)
            hosts = Host.objects.filter(ironic__in=ironics if len(ironics) > 1 else [])
            self._loads[site_id] = dict(hosts.values_list("ironic").annotate(hosts=Count("*")))
        return self._loads[site_id]

    @cached_property
    def _open(self) -> list[tuple[str, int | None, int | None, int]]:
        """Count the operations that hold slots, and the open failovers, by kind, Ironic and target."""
        wanted = Q(state__in=self._holding) | Q(state__in=OPEN_STATES, kind__in=_failovers())
        return list(Operation.objects.filter(wanted).values_list("kind", "ironic", "target").annotate(rows=Count("*")))

    @cached_property
    def _slots_in_use(self) -> Counter[tuple[int, Lane | None]]:
        slots = Counter[tuple[int, Lane | None]]()
        for kind, source, target, operations in self._open:
            for ironic in works_on(kind, source, target) if kind in ACTIONS else ():
                slots[ironic, ACTIONS[kind].lane] += operations
        return slots

    @cached_property
    def _fenced(self) -> set[int]:
        if {kind for kind, *_ in self._open}.isdisjoint(_failovers()):
            return set()
        fenced = Operation.objects.filter(
            kind__in=_failovers(), state__in=OPEN_STATES, steps__name="fence", steps__state=StepState.SUCCEEDED
        )
        return set(fenced.values_list("ironic", flat=True))

    @cached_property
    def _forgotten(self) -> list[Tombstone]:
        return list(
            Tombstone.objects.filter(cleared_at=None, fenced_at=None).exclude(machine_keys=[]).select_related("ironic")
        )

    @cached_property
    def _uncompared(self) -> set[int]:
        return uncompared_ironics()

    def _unfenced_node(self, host: Host, besides: Ironic) -> Tombstone | None:
        keys = set(host.machine_keys)
        return next((old for old in self._forgotten if old.ironic != besides and keys & set(old.machine_keys)), None)

    def verdict(self, action: Action, host: Host | None, ironic_id: int | None, target_id: int | None) -> Verdict:
        """Decide whether the action can start now. A move takes a slot on both Ironics, or on neither.

        `ironic_id` is the host's, or the one named for a host that has none.
        """
        if host is None or action.lane is None:
            return Verdict()
        routed = None
        if ironic_id is None or (host.ironic_id is None and target_id is None):
            if not action.onboards:
                return Verdict()
            if silent := next((each for each in self.in_site(host.site_id) if each.pk in self._uncompared), None):
                return Verdict(
                    f"Waiting for {silent} to be compared with the restored records, since it may have got this "
                    "machine after the backup. If it is stopped for good, fail it over and remove it."
                )
            if ironic_id:
                routed = route(host, [], {}, self.ironic(ironic_id))
            else:
                routed = route(host, self.in_site(host.site_id), self.load_in(host.site_id))
            if routed.ironic is None:
                return Verdict(routed.reason)
            ironic_id = routed.ironic.pk
            if old := self._unfenced_node(host, routed.ironic):
                # A failover under `bmc` fences only the hosts that it moves.
                way_out = "remove it" if old.ironic.fencing == Fencing.BMC else "fail it over or remove it"
                return Verdict(
                    f"Waiting for {old.ironic}, which still has a node for this machine ({old.host_name}) and could "
                    f"power it off. If {old.ironic} is stopped for good, {way_out}."
                )
        waits_for = self.wait_for_slots(action, ironic_id, target_id)
        return Verdict(waits_for) if waits_for else Verdict(routed=routed)

    def wait_for_slots(self, action: Action, ironic_id: int | None, target_id: int | None) -> str:
        """Return what the action would wait for on these Ironics, whatever its host, or nothing."""
        for ironic in (self.ironic(pk) for pk in sorted(works_on(action.kind, ironic_id, target_id))):
            if obstacle := "is being failed over" if ironic.pk in self._fenced else unavailable(ironic):
                return f"Waiting for {ironic}, which {obstacle}."
            if ironic.pk in self._uncompared:
                return f"Waiting for {ironic} to be compared with the restored records."
            if self._slots_in_use[ironic.pk, action.lane] >= ironic.max_operations:
                return f"Waiting for a free slot on {ironic}, whose limit is {ironic.max_operations}."
        return ""
