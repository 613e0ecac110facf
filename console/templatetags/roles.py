from django import template

from inventory.access import Actor
from inventory.models import Role

register = template.Library()


@register.filter
def is_admin_of_all(actor: Actor) -> bool:
    return actor.may(Role.ADMIN)
