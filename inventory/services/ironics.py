from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet

from inventory import events
from inventory.access import Actor
from inventory.errors import Conflict, InvalidInput, NotFound
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import OPEN_STATES, Conductor, Drift, Host, Ironic, IronicStatus, Operation, Role
from inventory.schemas.base import checked
from inventory.schemas.ironics import IronicSchema, RegroupSchema
from inventory.services.editing import Edit, require_free_name
from inventory.services.hosts import edit_host, lock_hosts, remove_hosts


def visible_ironics(actor: Actor) -> QuerySet[Ironic]:
    return actor.visible(Ironic.objects.select_related("site", "standby").order_by("name"))


def visible_conductors(actor: Actor) -> QuerySet[Conductor]:
    return actor.visible(Conductor.objects.select_related("ironic"), "ironic__site")


def visible_drift(actor: Actor) -> QuerySet[Drift]:
    return actor.visible(actor.visible(Drift.objects.select_related("ironic"), "ironic__site"), "host__site")


def get_ironic(actor: Actor, name: str, *, lock: bool = False) -> Ironic:
    ironics = visible_ironics(actor)
    if ironic := (ironics.select_for_update(of=["self"], no_key=True) if lock else ironics).filter(name=name).first():
        return ironic
    raise NotFound(f"There is no Ironic named {name}.")


@transaction.atomic
def create_ironic(actor: Actor, data: Any) -> Ironic:
    hold_until_commit(Lock.NAMES)
    values = checked(IronicSchema, data)
    _check(actor, values, None)
    ironic = Ironic()
    for field, value in values.items():
        setattr(ironic, field, value)
    ironic.save()
    events.record(actor, "created", ironic)
    return ironic


@transaction.atomic
def edit_ironic(actor: Actor, name: str, data: Any) -> Ironic:
    hold_until_commit(Lock.NAMES)
    ironic = get_ironic(actor, name, lock=True)
    # Its URL is where its hosts' BMC passwords go, and its fencing decides when they are moved.
    actor.require_each(Role.ADMIN, ironic.sites)
    values = checked(IronicSchema, data, ironic)
    _check(actor, values, ironic)
    if values.get("site", ironic.site) != ironic.site and ironic.hosts.exists():
        raise InvalidInput({"site": [f"{ironic} has hosts, so it stays in {ironic.site}."]})
    edit = Edit(ironic)
    edit.assign(values)
    if "url" in edit.assigned:
        ironic.status, ironic.status_detail = IronicStatus.UNKNOWN, ""
    if "driver_info" in edit.assigned:
        managed = lock_hosts(list(ironic.hosts.filter(managed=True).values_list("pk", flat=True)))
        Host.objects.filter(pk__in=[host.pk for host in managed]).update(settings_edition=F("settings_edition") + 1)
    if changes := edit.changes():
        ironic.save()
        events.record(actor, "edited", ironic, changes)
        notify(Channel.OPERATIONS)
    return ironic


def _check(actor: Actor, values: dict[str, Any], ironic: Ironic | None) -> None:
    if "site" in values:
        actor.require(Role.ADMIN, values["site"])
    if values.get("standby"):
        actor.require(Role.ADMIN, values["standby"].site)
    require_free_name(Ironic, values.get("name"), ironic)
    holder = Ironic.objects.filter(url=values.get("url")).first()
    if holder and holder != ironic:
        raise InvalidInput({"url": [f"{holder} has this URL already."]}, code="duplicate")


@transaction.atomic
def delete_ironic(actor: Actor, name: str) -> None:
    """Its watched hosts go with it. Nothing is sent to it."""
    hold_until_commit(Lock.ADMISSION)
    hold_until_commit(Lock.NAMES)
    ironic = get_ironic(actor, name, lock=True)
    actor.require(Role.ADMIN, ironic.site)
    if managed := ironic.hosts.filter(managed=True).count():
        raise Conflict(f"{ironic} still owns hosts ({managed}). Move or forget them first.", code="in_use")
    if operation := Operation.objects.filter(Q(ironic=ironic) | Q(target=ironic), state__in=OPEN_STATES).first():
        raise Conflict(f"Operation {operation.pk} is open on {ironic}. Wait for it, or cancel it.", code="in_use")
    remove_hosts(actor, lock_hosts(list(ironic.hosts.values_list("pk", flat=True))))
    events.record(actor, "deleted", ironic)
    ironic.delete()


@transaction.atomic
def regroup(actor: Actor, name: str, data: Any) -> list[Host]:
    """Move the managed hosts of one conductor group to another that has a live conductor."""
    hold_until_commit(Lock.NAMES)
    ironic = get_ironic(actor, name)
    actor.require(Role.OPERATOR, ironic.site)
    values = checked(RegroupSchema, data)
    live = set(ironic.conductors.filter(alive=True).values_list("conductor_group", flat=True))
    if values["to"].lower() not in live:
        choices = ", ".join(sorted(repr(group) for group in live)) or "none"
        raise InvalidInput({"to": [f"{ironic} has no live conductor in this group. Groups that have one: {choices}."]})
    members = ironic.hosts.filter(managed=True, conductor_group=values["conductor_group"].lower())
    locked = lock_hosts(list(members.values_list("pk", flat=True)))
    for site in {host.site for host in locked}:
        actor.require(Role.OPERATOR, site)
    return [edit_host(actor, host.pk, {"conductor_group": values["to"]}) for host in locked]
