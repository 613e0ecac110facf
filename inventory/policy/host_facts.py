"""Says what hosts must have in common to be counted together, and which of those facts a selector reads.

A migration's triggers list the columns that these expressions read. To change one, add a migration that updates the
triggers and marks every host as changed.
"""

from collections.abc import Iterable
from typing import Any

from django.db.models import F, Func, JSONField, Q, UUIDField
from django.db.models.functions import JSONArray, Least

from inventory.models import Profile
from inventory.models.profiles import PARTS
from inventory.models.recoverability import LACKS_SECRET
from inventory.policy.selectors import KEYS, selector_keys

# The names of columns of `HostCount`. None stands for something that the counts do not hold, such as a host's name.
Facts = frozenset[str] | None

OLDEST_READING = Least(*(f"reading__{part}_read_at" for part in PARTS))
DIGEST = "encode(substr(sha256(convert_to((%(expressions)s)::text, 'UTF8')), 1, 16), 'hex')::uuid"
_HARDWARE_KEYS = ("model", "manufacturer", "cpus", "memory_gb", "disks", "gpus")
_FACT_OF_KEY = {
    **{name: name for name in ("site", "ironic", "cluster", "allocation", "state", "power")},
    **dict.fromkeys(_HARDWARE_KEYS, "hardware"),
    **dict.fromkeys(("health", "error"), "status"),
    "image": "image_name",
}
_FLAGS = ("maintenance", "protected", "uncleaned", "marked_running", "agent_only")
_VERSIONS = "(SELECT jsonb_object_agg(key, value -> 'current_version') FROM jsonb_each(%(expressions)s))"
# Other settings may be a machine's own, such as its service tag. The subquery decompresses the settings only once.
_STATED_SETTINGS = (
    "(SELECT (SELECT jsonb_object_agg(name, settings -> name) FILTER (WHERE settings ? name)"
    " FROM unnest((SELECT array_agg(DISTINCT key) FROM inventory_profile, jsonb_object_keys(bios) AS key)) AS name)"
    " FROM (SELECT %(expressions)s || '{}'::jsonb OFFSET 0) AS given (settings))"
)


def _digest(*values: Any) -> Func:
    return Func(JSONArray(*values), template=DIGEST, output_field=UUIDField())


def fact_expressions() -> dict[str, Any]:
    """Return each fact's column in `HostCount`, with its expression on `Host`."""
    references = ("site_id", "ironic_id", "cluster_id", "allocation_id", "named_profile_id")
    return {
        **{name: F(name) for name in (*references, "state", "managed", "power", "image_name")},
        "status": _digest(
            *("health", "conductor_group", *_FLAGS),
            *(Q(error_code=""), Q(health_problems=[]), Q(resource=None), Q(twin=None), LACKS_SECRET),
        ),
        "hardware": _digest(*(KEYS[key].value for key in _HARDWARE_KEYS), Q(hardware__contains={"accelerators": []})),
        "labels": _digest("labels"),
        "reading": _digest(
            *(f"reading__{name}" for name in ("complies_with", "differs_from", "raid", "registry")),
            *(Q(reading__firmware__isnull=True), Q(reading__bios__isnull=True)),
            Func("reading__firmware", template=_VERSIONS, output_field=JSONField()),
            Func("reading__bios", template=_STATED_SETTINGS, output_field=JSONField()),
        ),
    }


def joined(*parts: Iterable[str] | None) -> Facts:
    """Return the facts of all the parts, or None if one of them reads something that the counts do not hold."""
    return None if None in parts else frozenset(fact for part in parts for fact in part or ())


def facts_of_key(key: str) -> Facts:
    """Return the facts that a selector's key reads."""
    if key == "profile":
        return facts_of_profiles(Profile.objects.only("selector"))
    if key.startswith("labels."):
        return frozenset({"labels"})
    return frozenset({_FACT_OF_KEY[key]}) if key in _FACT_OF_KEY else None


def facts_of_selector(selector: str) -> Facts:
    """Return the facts that a valid selector reads."""
    return joined(*map(facts_of_key, selector_keys(selector)))


def facts_of_profiles(profiles: Iterable[Profile]) -> Facts:
    """Return the facts that decide which of these profiles a host has."""
    return joined({"named_profile", "state"}, *(facts_of_selector(each.selector) for each in profiles if each.selector))
