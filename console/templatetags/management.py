"""Parts of the pages about management clusters and their BareMetalHosts."""

from typing import Any

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from console.fleet.freshness import is_silent
from console.templatetags.status import status
from inventory.access import Actor
from inventory.models import ManagementCluster, ManagementStatus, Resource, Role

register = template.Library()

register.filter("silent", is_silent)


@register.simple_tag
def management_status(management: ManagementCluster) -> SafeString:
    return status(None if is_silent(management) else management.status, "badge")


@register.filter
def unreconciled(management: ManagementCluster) -> bool:
    """Whether what we hold of its resources is only last known."""
    return management.status != ManagementStatus.UP or is_silent(management)


@register.filter
def resource_address(resource: Resource, actor: Actor) -> str:
    """Empty for someone who may not see its management cluster."""
    query = {"namespace": resource.namespace, "q": resource.name}
    return reverse("management", args=[resource.management_cluster.name], query=query) if actor.may(Role.VIEWER) else ""


@register.filter
def machine_count(cluster: dict[str, Any]) -> int:
    return sum(cluster["control_plane"].values())
