"""These tags and filters serve the pages about clusters."""

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.queries.clusters import StatusStyle
from console.templatetags.status import icon
from inventory.models import Allocation, Cluster, ClusterState, Event
from inventory.policy.access import HIDDEN, Actor
from inventory.policy.clusters.placement import CONTROL_PLANE
from inventory.serializers.events import data_for

register = template.Library()

_SPELLINGS = {word: word.upper() for word in ("api", "cidr", "dhcp", "dns", "ip", "mac", "ntp")}
_SPELLINGS |= {"vips": "VIPs", "defaults": "left at their defaults"}
# A running cluster is at rest, unlike a running operation.
_STATES: dict[str, StatusStyle] = {
    ClusterState.RESERVED: StatusStyle("Reserved", "info", "bookmark"),
    ClusterState.RUNNING: StatusStyle("Running", "good", "play-circle"),
    ClusterState.STOPPED: StatusStyle("Stopped", "neutral", "stop-circle"),
}


@register.simple_tag
def styled_status(shown: StatusStyle, style: str = "plain") -> SafeString:
    markup = '<span class="status {} tone-{}">{}<span>{}</span></span>'
    return format_html(markup, style, shown.tone, icon(shown.icon), shown.words)


@register.simple_tag
def cluster_state(state: str, style: str = "badge", stale: int = 0) -> SafeString:
    return styled_status(_STATES[state]._replace(tone="neutral") if stale else _STATES[state], style)


@register.filter
def role_name(role: str) -> str:
    return "control plane" if role == CONTROL_PLANE else "worker"


@register.simple_tag
def role_mark(role: str, named: bool = True) -> SafeString:
    """Draw the role as a hexagon or a square with a letter. Pass `named=False` where the role is written beside it."""
    if not named:
        return format_html('<span class="role {}" aria-hidden="true"></span>', role)
    return format_html('<span class="role {0}" role="img" aria-label="{1}" title="{1}"></span>', role, role_name(role))


@register.filter
def visible_to(holder: Allocation | Cluster, actor: Actor) -> bool:
    """Return whether the actor sees every site of the cluster or allocation. Seeing one of its hosts is not enough."""
    return actor.sees_all(holder.site_ids)


@register.simple_tag(takes_context=True)
def cluster_name(context: template.Context, cluster: Cluster) -> str:
    """Return the cluster's name for a host's page, or a placeholder if the user does not see all of its sites."""
    if len(cluster.site_ids) < 2:
        return cluster.name
    # A dialog is rendered with no actor.
    actor = context.get("actor") or Actor.for_user(context["request"].user)
    return cluster.name if actor.sees_all(cluster.site_ids) else HIDDEN


@register.filter
def cluster_in(event: Event, actor: Actor) -> str | None:
    return data_for(actor, event).get("cluster")


@register.filter
def network_facts(plan: dict[str, str | list[str]]) -> list[tuple[str, str]]:
    """Return each key of the network plan as a readable title, with its value."""
    facts = []
    for key, value in sorted(plan.items(), key=lambda pair: (pair[0] == "defaults", pair[0])):
        title = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
        facts.append((title[:1].upper() + title[1:], value if isinstance(value, str) else ", ".join(value)))
    return facts
