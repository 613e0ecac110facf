"""The hosts that wait in the inbox."""

from django.db.models import QuerySet

from inventory.access import Actor
from inventory.models import Host, HostState
from inventory.services.hosts import visible_hosts


def in_inbox(actor: Actor) -> QuerySet[Host]:
    return visible_hosts(actor).filter(state=HostState.DISCOVERED)
