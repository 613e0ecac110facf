"""Works out a rollout's waves and refusals. The dry run shows this plan, and the real run stores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from inventory.base.errors import InvalidInput, IronyardError, NotFound
from inventory.models import Cluster, Host, Role
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.kinds import Action, Params
from inventory.policy.rollouts.waves import PlannedWave, plan_cluster_waves, plan_waves
from inventory.serializers.base import validate
from inventory.serializers.rollouts import RolloutRequestSerializer
from inventory.services.batches.batch_requests import plans_or_refusals
from inventory.services.batches.foreseen_failures import foreseen_failures
from inventory.services.clusters.cluster_records import get_cluster
from inventory.services.hosts.host_choice import chosen_hosts
from inventory.services.hosts.host_records import find_hosts
from inventory.services.operations.operation_requests import validate_params


class Refusal(NamedTuple):
    host: Host
    error: IronyardError


@dataclass(frozen=True)
class RolloutPlan:
    action: Action
    # Both have been validated.
    request: dict[str, Any]
    params: Params
    cluster: Cluster | None
    waves: list[PlannedWave]
    # The frozen plan of each host that is in a wave.
    plans: dict[UUID, Params]
    refused: list[Refusal]


def plan_rollout(actor: Actor, data: Any) -> RolloutPlan:
    """Return what `request_rollout` would do with this data. Nothing is stored or sent."""
    actor.require_anywhere(Role.OPERATOR)
    return build_plan(actor, validate(RolloutRequestSerializer, data))


def build_plan(actor: Actor, request: dict[str, Any]) -> RolloutPlan:
    """Find and check the hosts of a validated request."""
    action, cluster = ACTIONS[request["kind"]], _named_cluster(actor, request)
    hosts = hosts_of(actor, request)
    actor.require_each(action.role, cluster.sites if cluster else {host.site for host in hosts})
    params = validate_params(actor, action, request.get("params", {}))
    verdicts = plans_or_refusals(actor, action, hosts, params, one_at_a_time=True)
    accepted = [host for host, verdict in zip(hosts, verdicts, strict=True) if not isinstance(verdict, IronyardError)]
    failures = foreseen_failures(action, accepted, params)
    judged = [(host, failures.get(host.pk, verdict)) for host, verdict in zip(hosts, verdicts, strict=True)]
    return arrange(actor, action, request, params, judged, cluster)


def arrange(
    actor: Actor,
    action: Action,
    request: dict[str, Any],
    params: Params,
    judged: Sequence[tuple[Host, Params | IronyardError]],
    cluster: Cluster | None = None,
) -> RolloutPlan:
    """Put hosts into waves. Each comes with its frozen plan or its refusal, and `request` holds the options."""
    if "http_check" in request:
        # The worker fetches this URL, as it does a webhook's.
        actor.require(Role.ADMIN)
    refused = [Refusal(host, verdict) for host, verdict in judged if isinstance(verdict, IronyardError)]
    plans = {host.pk: verdict for host, verdict in judged if not isinstance(verdict, IronyardError)}
    split = plan_cluster_waves if cluster else plan_waves
    waves = split([host for host, _ in judged if host.pk in plans], canary=request["canary"], by=request["by"])
    return RolloutPlan(action, request, params, cluster, waves, plans, refused)


def hosts_of(actor: Actor, request: dict[str, Any]) -> list[Host]:
    """Return the hosts that a validated request names, whether or not they would accept it."""
    cluster = _named_cluster(actor, request)
    return _machines(actor, cluster) if cluster else chosen_hosts(actor, request)


def _named_cluster(actor: Actor, request: dict[str, Any]) -> Cluster | None:
    try:
        return get_cluster(actor, request["cluster"]) if "cluster" in request else None
    except NotFound as missing:
        raise InvalidInput({"cluster": [missing.detail]}) from None


def _machines(actor: Actor, cluster: Cluster) -> list[Host]:
    if not (ids := list(cluster.hosts.order_by("name", "id").values_list("pk", flat=True))):
        raise InvalidInput({"cluster": [f"{cluster} has no machines. Scale it first."]})
    return find_hosts(actor, ids)
