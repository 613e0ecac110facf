"""These tags show profiles and readings, and link to the hosts that a compliance table counts."""

from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse

from inventory.machine.bios import as_text
from inventory.machine.raid import describe_volume
from inventory.policy.configuration import PART_TITLES
from inventory.services.hosts.compliance import ModelCompliance

register = template.Library()
register.filter("bios_text", as_text)
register.filter("volume_text", describe_volume)


@register.filter
def part_title(part: str) -> str:
    return PART_TITLES[part]


@register.filter
def allowed_values(registry: dict[str, dict[str, Any]], name: str) -> str:
    """Say what the BMC takes for one BIOS setting, as far as its registry tells."""
    entry = registry.get(name, {})
    if entry.get("read_only"):
        return "Read-only"
    if allowed := entry.get("allowable_values"):
        return ", ".join(map(str, allowed))
    if {"lower_bound", "upper_bound"} <= entry.keys():
        return "{lower_bound} to {upper_bound}".format(**entry)
    if "max_length" in entry:
        return f"Up to {entry['max_length']} characters"
    return "true, false" if entry.get("attribute_type") == "Boolean" else ""


@register.simple_tag(takes_context=True)
def hosts_of_model(context: Any, row: ModelCompliance, **filters: str) -> str:
    """Return the address of the list of the row's hosts, within the page's own filters."""
    facts = {"manufacturer": row.manufacturer, "model": row.model, "profile": row.profile and row.profile.name}
    terms = [f"{key}={_quoted(value or '')}" for key, value in facts.items()]
    query = context["request"].GET.copy()
    selector = ",".join([*filter(None, query.pop("selector", [])), *terms])
    kept = [(name, value) for name, values in query.lists() for value in values if value and name not in filters]
    return f"{reverse('hosts')}?{urlencode([*kept, *filters.items(), ('selector', selector)])}"


def _quoted(value: str) -> str:
    return f"'{value}'" if '"' in value else f'"{value}"'
