"""Makes the checks of a move and of a deployment for many hosts at once, so that a rollout refuses them at its start.

`accept_for_host` makes the same checks again for each host, when its wave comes.
"""

from collections.abc import Iterator, Mapping, Sequence
from uuid import UUID

from django.db.models import prefetch_related_objects

from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.models import Host, HostArchive, Ironic
from inventory.policy.address_spaces import address_refusal
from inventory.policy.kinds import Action, Params
from inventory.preflight.findings import SKIP_CHECKS
from inventory.preflight.records import refuse_foreseen_failure
from inventory.services.hosts.deployments import plan_deployment

# Archives are large, so only this many are in memory at a time.
_ARCHIVES_A_QUERY = 500


def foreseen_failures(
    action: Action, hosts: Sequence[Host], params: Params, own_params: Mapping[Host, Params] | None = None
) -> dict[UUID, IronyardError]:
    """Return the hosts that would fail. `own_params` holds what single hosts get besides `params`."""
    if action.needs_source:
        return dict(_of_moves(hosts, params["target"]))
    return dict(_of_deployments(action, hosts, params, own_params or {})) if "image" in params else {}


def _of_moves(hosts: Sequence[Host], target: Ironic) -> Iterator[tuple[UUID, IronyardError]]:
    prefetch_related_objects(hosts, "ironic__site")
    for host in hosts:
        if host.ironic_id == target.pk:
            yield host.pk, Conflict(f"{host} is in {target} already.", code="wrong_state")
        elif refused := address_refusal(host, target):
            yield host.pk, refused


def _of_deployments(
    action: Action, hosts: Sequence[Host], params: Params, own_params: Mapping[Host, Params]
) -> Iterator[tuple[UUID, IronyardError]]:
    prefetch_related_objects([params["image"]], "mirrors")
    for start in range(0, len(hosts), _ARCHIVES_A_QUERY):
        some = hosts[start : start + _ARCHIVES_A_QUERY]
        archives = HostArchive.objects.defer("baselines", "needs").in_bulk([host.pk for host in some])
        for host in some:
            archive = archives.get(host.pk) or HostArchive()
            try:
                deployment = plan_deployment(host, action.kind, params | own_params.get(host, {}), archive)
                if not params.get(SKIP_CHECKS):
                    refuse_foreseen_failure(host, deployment, archive)
            except InvalidInput as refused:
                causes = " ".join(cause for each in refused.errors.values() for cause in each)
                yield host.pk, Conflict(causes, code=refused.code)
