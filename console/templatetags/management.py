"""These filters serve the pages about management clusters and their BareMetalHosts."""

from typing import Any

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from console.queries.freshness import is_silent
from console.templatetags.status import status
from inventory.models import ManagementCluster, ManagementStatus, Resource, Role
from inventory.policy.access import Actor

register = template.Library()

register.filter("silent", is_silent)


@register.simple_tag
def management_status(management: ManagementCluster) -> SafeString:
    return status(None if is_silent(management) else management.status, "badge")


@register.filter
def unreconciled(management: ManagementCluster) -> bool:
    """Return whether our records of the management cluster's resources are only last known."""
    return management.status != ManagementStatus.UP or is_silent(management)


@register.filter
def resource_address(resource: Resource, actor: Actor) -> str:
    """Return the URL that shows the resource, or an empty string if the actor may not see its management cluster."""
    query = {"namespace": resource.namespace, "q": resource.name}
    return reverse("management", args=[resource.management_cluster.name], query=query) if actor.may(Role.VIEWER) else ""


@register.filter
def machine_count(cluster: dict[str, Any]) -> int:
    return sum(cluster["control_plane"].values())
