"""These tags and filters serve the pages about hosts, batches and the audit log."""

from typing import Any

from django import template
from django.urls import reverse

from console.queries.wave_drawing import DrawnWave
from inventory.models import Batch, Event, Rollout

register = template.Library()

# From what has ended to what has not begun.
_ENDED = ("succeeded", "failed", "cancelled", "skipped")
_BAR_ORDER = (*_ENDED, "running", "waiting", "queued")
_PAGES = {name: name for name in ("host", "cluster", "operation", "batch", "rollout", "site", "ironic", "profile")}
_PAGES |= {"allocation": "allocation"}
_PAGES |= {"image": "image-edit", "discovery_rule": "rule-edit", "management_cluster": "management"}
_PAGES |= {"netbox_source": "netbox-edit", "netbox_sync": "netbox-sync"}


@register.inclusion_tag("console/parts/sort_header.html", takes_context=True)
def sort_header(context: template.Context, column: str, title: str) -> dict[str, Any]:
    query = context["request"].GET.copy()
    direction = {column: "ascending", f"-{column}": "descending"}.get(query.get("sort") or "name")
    query.pop("cursor", None)
    query["sort"] = f"-{column}" if direction == "ascending" else column
    return {"column": column, "title": title, "direction": direction, "query": query.urlencode()}


@register.inclusion_tag("console/batches/progress.html")
def batch_progress(batch: Batch | Rollout | DrawnWave, brief: bool = False) -> dict[str, Any]:
    total, start, segments = sum(batch.counts.values()), 0, []
    for state in _BAR_ORDER:
        if count := batch.counts.get(state, 0):
            place = {"x": f"{start / total:.3%}", "width": f"{count / total:.3%}"}
            segments.append({"state": state, "count": count, **place})
            start += count
    ended = sum(batch.counts.get(state, 0) for state in _ENDED)
    return {"segments": segments, "total": total, "ended": ended, "failed": batch.counts.get("failed"), "brief": brief}


@register.filter
def batch_state(batch: Batch) -> str:
    return "paused" if batch.state == "waiting" else batch.state


@register.filter
def event_address(event: Event) -> str:
    """Return the URL of the page about the event's object, if it can have one."""
    if event.object == "bare_metal_host" and not event.type.endswith(".deleted"):
        query = {"namespace": event.data["namespace"], "q": event.data["name"]}
        return reverse("management", args=[event.data["management_cluster"]], query=query)
    page = _PAGES.get(event.object)
    return reverse(page, args=[event.object_id]) if page and not event.type.endswith(".deleted") else ""
