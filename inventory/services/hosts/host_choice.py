"""Finds the hosts of a request that takes either `hosts` or a `selector`."""

from collections.abc import Mapping
from typing import Any

from inventory.base.errors import InvalidInput
from inventory.models import Host
from inventory.policy.access import Actor
from inventory.policy.selectors import parse_selector
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST
from inventory.services.hosts.host_records import find_hosts, visible_hosts


def chosen_hosts(actor: Actor, request: Mapping[str, Any]) -> list[Host]:
    """Return the validated request's `hosts` in their order, or else those that its `selector` matches, by name.

    There is always at least one. The actor may see each, and the caller checks the role that acting on them needs.
    """
    if ("hosts" in request) == ("selector" in request):
        raise InvalidInput({"hosts": ["Give either hosts or a selector, and not both."]})
    if "hosts" in request:
        return find_hosts(actor, request["hosts"])
    matching = visible_hosts(actor).filter(parse_selector(request["selector"]))
    ids = list(matching.values_list("pk", flat=True)[: MAX_HOSTS_A_REQUEST + 1])
    if not ids:
        raise InvalidInput({"selector": ["It matches no host that you may see. Try it on hosts/?selector= first."]})
    if len(ids) > MAX_HOSTS_A_REQUEST:
        cause = f"It matches more than {MAX_HOSTS_A_REQUEST:,} hosts. Add a term, such as a site."
        raise InvalidInput({"selector": [cause]})
    return find_hosts(actor, ids)
