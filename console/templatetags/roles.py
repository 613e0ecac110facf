from django import template

from inventory.models import Role
from inventory.policy.access import Actor
from inventory.services.accounts.user_accounts import NAME_ESCAPE

register = template.Library()


@register.filter
def is_admin_of_all(actor: Actor) -> bool:
    return actor.may(Role.ADMIN)


@register.filter
def in_address(username: str) -> str:
    """Return the user name for a URL. A name of dots alone is escaped, since a browser would drop it from a path."""
    return username if username.strip(".") else NAME_ESCAPE + username
