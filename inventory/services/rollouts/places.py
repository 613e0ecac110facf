"""Gives a wave's pending hosts their places among the `max_unavailable` hosts that may be down."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory.base.errors import Conflict, IronyardError
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import Host, HostStage, Rollout, RolloutHost, RolloutHostState, WaitsFor, Wave
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.quorum import quorum_wait
from inventory.policy.rollouts import availability
from inventory.policy.rollouts.availability import LEFT_ALONE, Down
from inventory.policy.rollouts.gates import NAMED_HOSTS
from inventory.policy.rollouts.host_checks import STALE_NODES
from inventory.policy.routing import unavailable
from inventory.services.batches.changed_hosts import actor_of, changed_since_rollout
from inventory.services.batches.foreseen_failures import foreseen_failures
from inventory.services.clusters.machine_updates import own_params
from inventory.services.operations.operation_requests import checked_plan, validate_params
from inventory.services.rollouts.wave_batches import hold_of, why_busy

# One pass considers this many pending hosts, and as many that are down already.
CONSIDERED = 100


class Wait(NamedTuple):
    # One of `WaitsFor`, or empty if the hosts wait only for the rollout's own work.
    code: str = ""
    note: str = ""


@transaction.atomic
def claim(wave_id: int) -> Wait:
    """Move the pending hosts that may start to `draining`, and return what the rest wait for.

    A host whose operation would be refused is ended here, before its Node is touched.
    """
    wave = Wave.objects.get(pk=wave_id)
    rollout = Rollout.objects.select_for_update(no_key=True).get(pk=wave.rollout_id)
    pending = wave.hosts.filter(stage=HostStage.PENDING, state=RolloutHostState.QUEUED).order_by("pk")
    if not pending.exists():
        return Wait()
    if hold := hold_of(rollout):
        return Wait(*hold)
    hold_until_commit(Lock.UNAVAILABLE_HOSTS)
    limit = 1 if wave.control_plane else rollout.max_unavailable
    if (free := limit - availability.holding_places().filter(rollout=rollout).count()) <= 0:
        return Wait()

    places, first_wait = _Places(rollout, wave), None
    for member in _candidates(pending, free, places):
        try:
            wait = places.take(member)
        except IronyardError as refused:
            _end(member, refused)
            if refused.code in LEFT_ALONE:
                continue
            # The failure may be one too many, which the workflow finds out before it claims again.
            return Wait()
        first_wait, free = first_wait or wait, free - (wait is None)
        if not free:
            return Wait()
    return first_wait or Wait()


def _candidates(pending: QuerySet[RolloutHost], free: int, places: "_Places") -> Iterator[RolloutHost]:
    """Yield the hosts to consider, in order. The first usually fill the free places, and no more are read then."""
    with_drift, after = pending.prefetch_related("host__drift"), 0
    for count in (min(free, CONSIDERED), CONSIDERED - free):
        if count > 0 and (members := availability.with_hosts(with_drift.filter(pk__gt=after)[:count])):
            yield from members
            after = members[-1].pk
    yield from availability.with_hosts(pending.filter(host__in=list(places.down), pk__gt=after)[:CONSIDERED])


class _Places:
    """One reading of the hosts that are down, which follows the places that are taken after it."""

    def __init__(self, rollout: Rollout, wave: Wave) -> None:
        self._rollout, self._action, self._actor = rollout, ACTIONS[rollout.kind], actor_of(rollout)
        self.down: dict[UUID, Down] = {}
        if self._action.takes_host_down(rollout.params):
            clusters = wave.hosts.exclude(host__cluster=None).values_list("host__cluster", flat=True).distinct()
            self.down = availability.unavailable_hosts(rollout, list(clusters))
        self._own = set(rollout.hosts.filter(host__in=list(self.down)).values_list("host", flat=True))
        self._counted: dict[tuple[int | None, int | None], dict[UUID, Down]] = {}
        self._held = set(availability.holding_places().values_list("host", flat=True))

    def take(self, member: RolloutHost) -> Wait | None:
        """Give the host a place, or return what it waits for, or raise its refusal."""
        if member.error_code:
            raise IronyardError(member.error_detail, code=member.error_code)
        if (host := member.host) is None:
            raise Conflict(f"{member} was forgotten, so it was left alone.", code="not_found")
        if wait := self._wait_of(member, host):
            return wait
        self._check_request(member, host)

        member.stage, member.state = HostStage.DRAINING, RolloutHostState.RUNNING
        member.was_up, member.started_at = not availability.is_known_down(host), timezone.now()
        _save(member, "was_up", "started_at")
        self._own.add(host.pk)
        self._held.add(host.pk)
        self._counted.clear()
        if member.was_up and availability.takes_down(member):
            self.down[host.pk] = Down(host, "is draining in this rollout")
        return None

    def _check_request(self, member: RolloutHost, host: Host) -> None:
        """Raise what the feed would raise on creating the host's operation."""
        rollout = self._rollout
        if changed := changed_since_rollout(rollout, host):
            raise changed
        given = rollout.params | rollout.secret_params | own_params(rollout, host)
        params = validate_params(self._actor, self._action, given)
        checked_plan(self._actor, self._action, host, params, plan=member.plan)
        if failure := foreseen_failures(self._action, [host], params).get(host.pk):
            raise failure

    def _wait_of(self, member: RolloutHost, host: Host) -> Wait | None:
        rollout = self._rollout
        if host.pk in self._held:
            return Wait(WaitsFor.AVAILABILITY, f"Waiting for another rollout to finish with {host}.")
        takes_down = availability.takes_down(member) and not availability.is_known_down(host)
        # This needs no query, and holds back most of a large wave.
        counted = self._counted_for(host) if takes_down else {}
        if takes_down and len(counted) - (host.pk in counted) >= rollout.max_unavailable:
            return Wait(WaitsFor.AVAILABILITY, self._too_many(counted))
        if busy := why_busy(host):
            return Wait(WaitsFor.AVAILABILITY, busy)
        if host.ironic and (obstacle := unavailable(host.ironic) or (host.stale and "has not been read lately")):
            return Wait(WaitsFor.AVAILABILITY, f"Waiting for {host.ironic}, which {obstacle}.")
        if takes_down and host.cluster and (seen := host.cluster.kubernetes) and seen.stale:
            return Wait(WaitsFor.AVAILABILITY, f"Waiting for a reading of the Nodes. {host} {STALE_NODES}.")
        lost = availability.lost_to_rollouts(host) if host.cluster_id else ()
        if note := quorum_wait(host, rollout.kind, rollout.params, member.plan, also_lost=lost, for_rollout=True):
            return Wait(WaitsFor.QUORUM, note)
        return None

    def _counted_for(self, host: Host) -> dict[UUID, Down]:
        """Return those that count: the rollout's, its cluster's, and those that rollouts hold in its domain."""

        def counts(other: Host) -> bool:
            same_cluster = host.cluster_id is not None and other.cluster_id == host.cluster_id
            same_domain = host.failure_domain_id is not None and other.failure_domain_id == host.failure_domain_id
            return other.pk in self._own or same_cluster or (same_domain and other.pk in self._held)

        if (key := (host.cluster_id, host.failure_domain_id)) not in self._counted:
            self._counted[key] = {pk: down for pk, down in self.down.items() if counts(down.host)}
        return self._counted[key]

    def _too_many(self, counted: dict[UUID, Down]) -> str:
        # Whoever sees the rollout may not see the other sites of a cluster.
        seen = (down for down in counted.values() if down.host.site_id in self._rollout.site_ids)
        named = "".join(f" {host} {why}." for host, why in islice(seen, NAMED_HOSTS))
        limit = self._rollout.max_unavailable
        return f"Waiting for hosts to come back: max_unavailable is {limit}, and {len(counted)} may be down.{named}"


def _end(member: RolloutHost, refused: IronyardError) -> None:
    member.state = RolloutHostState.SKIPPED if refused.code in LEFT_ALONE else RolloutHostState.FAILED
    member.stage, member.error_code, member.error_detail = HostStage.DONE, refused.code, refused.detail
    _save(member, "error_code", "error_detail")


def _save(member: RolloutHost, *fields: str) -> None:
    member.save(update_fields=["state", "stage", *fields])
    notify(Channel.OPERATIONS)
