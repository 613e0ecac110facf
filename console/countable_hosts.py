"""Applies the filters of `hosts/`, and works out which facts they read, so that the hosts can be counted quickly."""

from dataclasses import replace

from django.http import QueryDict

from console.filters import HOST_FILTERS, HostFilters, filtered
from inventory.policy.access import Actor
from inventory.policy.host_facts import Facts, facts_of_key, facts_of_selector, joined
from inventory.policy.selectors import values_asked_for
from inventory.services.hosts.host_counts import CountableHosts

_PLACES = ("site", "ironic", "cluster", "allocation")
_OF_STATUS = ("conductor_group", "health", "healthy", "maintenance", "protected", "uncleaned", "error")
# A filter that is in neither table is still counted correctly, by reading each host that it matches.
_FACTS = {
    **{name: {name} for name in (*_PLACES, "state", "managed", "power")},
    **{name: {"status"} for name in _OF_STATUS},
    "recoverable": {"status", "managed"},
    "image": {"image_name"},
    "label": {"labels"},
    "firmware": {"reading"},
}
_FACTS_BESIDE_THE_PROFILE: dict[str, set[str]] = {
    "profile": set(),
    "profile_conflict": set(),
    "compliance": {"reading"},
}


def countable_hosts(actor: Actor, query: QueryDict) -> CountableHosts:
    """Return the hosts that the actor sees and the query matches. A mistake in the query raises InvalidInput."""
    visible = CountableHosts.visible_to(actor)
    hosts = filtered(HostFilters, query, visible.hosts, actor=actor)
    given = {name: values for name in HOST_FILTERS if (values := [each for each in query.getlist(name) if each])}
    found = visible.narrowed(hosts, joined(*(_facts_of(name, values) for name, values in given.items())))
    counts, selector = found.counts, ",".join(given.get("selector", ()))
    for place in _PLACES:
        for names in ({given.get(place, [""])[-1].strip()}, values_asked_for(selector, place) if selector else set()):
            # In a selector, the empty name means the hosts that have none.
            if names and "" not in names:
                counts = counts.filter(**{f"{place}__name__in": names})
    return replace(found, counts=counts)


def _facts_of(name: str, values: list[str]) -> Facts:
    if name == "selector":
        return facts_of_selector(",".join(values))
    if name in _FACTS_BESIDE_THE_PROFILE:
        return joined(facts_of_key("profile"), _FACTS_BESIDE_THE_PROFILE[name])
    return joined(_FACTS.get(name))
