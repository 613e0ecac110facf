"""These filters put an erasure's record into words."""

from django import template

from inventory.models import EraseMethod, Erasure
from inventory.nodes.clean_steps import method_of

register = template.Library()

_METHODS: dict[str | None, str] = {EraseMethod.FULL: "Full erasure", EraseMethod.METADATA: "Metadata only"}


@register.filter
def requested(erasure: Erasure) -> str:
    return _METHODS.get(erasure.requested_method, "Automated")


@register.filter
def reported(erasure: Erasure) -> str:
    if erasure.reported_steps is None:
        return "Not reported"
    return _METHODS.get(method_of(erasure.reported_steps), "No erasure")
