"""Creates, edits and deletes the records of Ironics."""

from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet

from inventory import events
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import OPEN_STATES, Conductor, Drift, Host, Ironic, Operation, Role
from inventory.policy.access import Actor
from inventory.policy.address_spaces import sites_sharing, target_refusal
from inventory.serializers.base import validate
from inventory.serializers.ironic_input import IronicInputSerializer
from inventory.serializers.ironics import RegroupSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.hosts.host_records import edit_hosts, lock_hosts, remove_hosts
from inventory.services.ironics.url_changes import location_of, note_url_change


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
    actor.require_for_body(Role.ADMIN, data)
    hold_until_commit(Lock.IRONICS)
    values = validate(IronicInputSerializer, data)
    _check(actor, values, None)
    ironic = Ironic()
    for field, value in values.items():
        setattr(ironic, field, value)
    ironic.save()
    events.record(actor, "created", ironic)
    return ironic


@transaction.atomic
def edit_ironic(actor: Actor, name: str, data: Any) -> Ironic:
    actor.require_each(Role.ADMIN, get_ironic(actor, name).sites)
    hold_until_commit(Lock.IRONICS)
    ironic = get_ironic(actor, name, lock=True)
    # Its URL is where its hosts' BMC passwords go, and its fencing decides when they are moved.
    actor.require_each(Role.ADMIN, ironic.sites)
    values = validate(IronicInputSerializer, data, ironic)
    _check(actor, values, ironic)
    if values.get("site", ironic.site) != ironic.site and ironic.hosts.exists():
        raise InvalidInput({"site": [f"{ironic} has hosts, so it stays in {ironic.site}."]})
    edit, former = Edit(ironic), location_of(ironic.url, ironic.site)
    edit.assign(values)
    if location_of(ironic.url, ironic.site) != former:
        note_url_change(ironic, former)
    if "standby" in edit.assigned and ironic.standby and (refused := target_refusal(ironic, ironic.standby)):
        raise InvalidInput({"standby": [refused.detail]}, code=refused.code)
    if "driver_info" in edit.assigned:
        managed = lock_hosts(list(ironic.hosts.filter(managed=True).values_list("pk", flat=True)))
        Host.objects.filter(pk__in=[host.pk for host in managed]).update(generation=F("generation") + 1)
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
    url, site = (values.get(field) or getattr(ironic, field) for field in ("url", "site"))
    holder = Ironic.objects.filter(url=url, site__in=sites_sharing(site)).first()
    if holder and holder != ironic:
        advice = "" if holder.site == site else " If this is another Ironic, give its site a proxy of its own first."
        raise InvalidInput({"url": [f"{holder} has this URL already.{advice}"]}, code="duplicate")


@transaction.atomic
def delete_ironic(actor: Actor, name: str) -> None:
    """Delete an Ironic's record with its watched hosts. Nothing is sent to it."""
    actor.require(Role.ADMIN, get_ironic(actor, name).site)
    hold_until_commit(Lock.HOSTS)
    hold_until_commit(Lock.IRONICS)
    ironic = get_ironic(actor, name, lock=True)
    actor.require(Role.ADMIN, ironic.site)
    _require_unused(ironic)
    remove_hosts(actor, lock_hosts(list(ironic.hosts.filter(managed=False).values_list("pk", flat=True))))
    # This lock comes last, so that admission never waits for the others. It may have routed a host here meanwhile.
    hold_until_commit(Lock.ADMISSION)
    _require_unused(ironic)
    events.record(actor, "deleted", ironic)
    ironic.delete()


def _require_unused(ironic: Ironic) -> None:
    if managed := ironic.hosts.filter(managed=True).count():
        raise Conflict(f"{ironic} still owns hosts ({managed}). Move or forget them first.", code="in_use")
    if operation := Operation.objects.filter(Q(ironic=ironic) | Q(target=ironic), state__in=OPEN_STATES).first():
        raise Conflict(f"Operation {operation.pk} is open on {ironic}. Wait for it, or cancel it.", code="in_use")


@transaction.atomic
def regroup(actor: Actor, name: str, data: Any) -> list[Host]:
    """Move the managed hosts of one conductor group to another that has a live conductor."""
    actor.require(Role.OPERATOR, get_ironic(actor, name).site)
    hold_until_commit(Lock.HOSTS)
    ironic = get_ironic(actor, name)
    actor.require(Role.OPERATOR, ironic.site)
    values = validate(RegroupSerializer, data)
    live = set(ironic.conductors.filter(alive=True).values_list("conductor_group", flat=True))
    if values["to"].lower() not in live:
        choices = ", ".join(sorted(repr(group) for group in live)) or "none"
        raise InvalidInput({"to": [f"{ironic} has no live conductor in this group. Groups that have one: {choices}."]})
    members = ironic.hosts.filter(managed=True, conductor_group=values["conductor_group"].lower())
    chosen = list(members.select_related("site").order_by("pk"))
    for site in {host.site for host in chosen}:
        actor.require(Role.OPERATOR, site)
    return edit_hosts(actor, chosen, lambda host: {"conductor_group": values["to"]})
