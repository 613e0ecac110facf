"""Keeping discovered machines out of the inbox, and letting them back in."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.access import Actor
from inventory.errors import Conflict, NotFound
from inventory.models import FormerHost, HostState, Role
from inventory.schemas.base import checked
from inventory.schemas.hosts import HostsSchema
from inventory.services.hosts import find_hosts, lock_hosts, remove_hosts


@transaction.atomic
def ignore_hosts(actor: Actor, data: Any) -> list[UUID]:
    """All of them, or none. Their nodes and machines are left alone."""
    chosen = [host.pk for host in find_hosts(actor, checked(HostsSchema, data)["hosts"])]
    hosts = lock_hosts(chosen)
    for host in hosts:
        actor.require(Role.OPERATOR, host.site)
        if host.state != HostState.DISCOVERED or host.managed or host.operation_id:
            raise Conflict(
                f"{host} is past the inbox, so nothing was ignored. Leave it out, or forget it.", code="wrong_state"
            )
        if host.resource and host.resource.in_charge:
            raise Conflict(f"{host} belongs to {host.resource}, so nothing was ignored.", code="owned_by_resource")
    remove_hosts(actor, hosts, ignored=True)
    return chosen


def visible_ignored(actor: Actor) -> QuerySet[FormerHost]:
    return actor.visible(FormerHost.objects.filter(ignored=True).select_related("site").order_by("name", "id"))


def get_ignored(actor: Actor, machine_id: UUID | str) -> FormerHost:
    if machine := visible_ignored(actor).filter(pk=machine_id).first():
        return machine
    raise NotFound(f"There is no ignored machine with the id {machine_id}.")


@transaction.atomic
def stop_ignoring(actor: Actor, machine_id: UUID | str) -> None:
    """It returns to the inbox at its Ironic's next listing, if that still has its node."""
    machine = get_ignored(actor, machine_id)
    actor.require(Role.OPERATOR, machine.site)
    machine.ignored = False
    machine.save()
    events.record(actor, "unignored", machine)


def visible_former_hosts(actor: Actor) -> QuerySet[FormerHost]:
    return actor.visible(FormerHost.objects.select_related("site").order_by("name", "id"))


def get_former_host(actor: Actor, machine_id: UUID | str) -> FormerHost:
    if former := visible_former_hosts(actor).filter(pk=machine_id).first():
        return former
    raise NotFound(f"There is no former host with the id {machine_id}.")


@transaction.atomic
def delete_former_host(actor: Actor, machine_id: UUID | str) -> None:
    """Rules may then erase that machine, and it no longer keeps them from others that it cannot be told from."""
    former = get_former_host(actor, machine_id)
    actor.require(Role.ADMIN, former.site)
    events.record(actor, "deleted", former)
    former.delete()
