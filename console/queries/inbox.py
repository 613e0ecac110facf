"""This query finds the hosts that wait in the inbox."""

from django.db.models import QuerySet

from inventory.models import Host, HostState
from inventory.policy.access import Actor
from inventory.services.hosts.host_records import visible_hosts


def in_inbox(actor: Actor) -> QuerySet[Host]:
    return visible_hosts(actor).filter(state=HostState.DISCOVERED)
