"""Keeps discovered machines out of the inbox, and lets them back in."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import Conflict, IronyardError, NotFound
from inventory.models import FormerHost, Host, HostState, Role
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.hosts import HostsSerializer
from inventory.services.hosts import ownership
from inventory.services.hosts.host_records import find_hosts, lock_hosts, remove_hosts


def ignore_refusal(actor: Actor, host: Host) -> IronyardError | None:
    if lacking := actor.lacks(Role.OPERATOR, host.site):
        return lacking
    if host.state != HostState.DISCOVERED:
        return Conflict(f"{host} is past the inbox. Forget it instead.", code="wrong_state")
    if host.operation:
        return Conflict(
            f"{host} is busy with {host.operation.kind} operation {host.operation.pk}. Wait for it, or cancel it.",
            code="wrong_state",
        )
    if host.resource and host.resource.in_charge:
        return Conflict(f"{host} belongs to {host.resource}. Delete the resource instead.", code="owned_by_resource")
    return None


@transaction.atomic
def ignore_hosts(actor: Actor, data: Any) -> list[UUID]:
    """Ignore all the given hosts, or none. Machines are left alone, and so are nodes that no enrollment has claimed."""
    actor.require_anywhere(Role.OPERATOR)
    found = find_hosts(actor, validate(HostsSerializer, data)["hosts"])
    actor.require_each(Role.OPERATOR, {host.site for host in found})
    chosen = [host.pk for host in found]
    hosts = lock_hosts(chosen)
    for host in hosts:
        if refused := ignore_refusal(actor, host):
            raise type(refused)(f"{refused.detail} Nothing was ignored.", code=refused.code)
    remove_hosts(actor, [host for host in hosts if not host.managed], ignored=True)
    # A failed enrollment leaves a node with our stamp and the BMC's password, which must not outlive its record.
    for claimed in (host for host in hosts if host.managed):
        ownership.forget(actor, claimed)
    return chosen


def visible_ignored(actor: Actor) -> QuerySet[FormerHost]:
    return actor.visible(FormerHost.objects.filter(ignored=True).select_related("site").order_by("name", "id"))


def get_ignored(actor: Actor, machine_id: UUID | str) -> FormerHost:
    if machine := visible_ignored(actor).filter(pk=machine_id).first():
        return machine
    raise NotFound(f"There is no ignored machine with the id {machine_id}.")


@transaction.atomic
def stop_ignoring(actor: Actor, machine_id: UUID | str) -> None:
    """Let a machine return to the inbox at its Ironic's next listing, if that still has its node."""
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
    """Delete the record of a former host. Rules may then erase its machine, and others that cannot be told from it."""
    former = get_former_host(actor, machine_id)
    actor.require(Role.ADMIN, former.site)
    events.record(actor, "deleted", former)
    former.delete()
