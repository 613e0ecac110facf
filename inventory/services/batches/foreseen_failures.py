"""Makes the checks of a request's params for many hosts at once, for a dry run or at the start of a rollout.

`accept_for_host` makes the same checks again for each host, when its batch reaches it.
"""

from collections.abc import Iterator, Mapping, Sequence
from uuid import UUID

from django.db.models import prefetch_related_objects

from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.models import Host, HostArchive
from inventory.policy.kinds import Action, Params
from inventory.services.hosts.user_data_templates import rendered_params
from inventory.services.networks.address_use import with_addresses
from inventory.services.networks.addresses import AddressPlan
from inventory.services.operations.operation_requests import params_refusal

# Archives are large, so only this many are in memory at a time.
_ARCHIVES_A_QUERY = 500


def foreseen_failures(
    action: Action, hosts: Sequence[Host], params: Params, own_params: Mapping[Host, Params] | None = None
) -> dict[UUID, IronyardError]:
    """Return the hosts that would fail. `own_params` holds what single hosts get besides `params`."""
    deploys = "image" in params
    if deploys:
        prefetch_related_objects([params["image"]], "mirrors")
        prefetch_related_objects([host for host in hosts if host.cluster_id], "machine")
    elif action.needs_source or action.registers_node:
        prefetch_related_objects(hosts, "ironic__site")
    failures: dict[UUID, IronyardError] = {}
    addresses, addressed = AddressPlan(), []
    for host in hosts:
        try:
            addressed.append(with_addresses(host, addresses) if deploys else host)
        except InvalidInput as refusal:
            failures[host.pk] = _as_conflict(refusal)
    rendered = rendered_params(addressed, params)
    for host, archive in _with_archives(addressed) if deploys else ((host, None) for host in hosts):
        if isinstance(from_template := rendered.get(host, {}), IronyardError):
            failures[host.pk] = from_template
            continue
        its_params = params | from_template | (own_params or {}).get(host, {})
        if refused := params_refusal(action, host, its_params, archive, addresses):
            failures[host.pk] = _as_conflict(refused) if isinstance(refused, InvalidInput) else refused
    return failures


def _as_conflict(refusal: InvalidInput) -> Conflict:
    return Conflict(" ".join(cause for each in refusal.errors.values() for cause in each), code=refusal.code)


def _with_archives(hosts: Sequence[Host]) -> Iterator[tuple[Host, HostArchive]]:
    for start in range(0, len(hosts), _ARCHIVES_A_QUERY):
        some = hosts[start : start + _ARCHIVES_A_QUERY]
        archives = HostArchive.objects.defer("baselines", "needs").in_bulk([host.pk for host in some])
        yield from ((host, archives.get(host.pk) or HostArchive()) for host in some)
