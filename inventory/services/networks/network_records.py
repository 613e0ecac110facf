"""Creates, edits and deletes networks. Nothing here touches a machine."""

from copy import copy
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db import transaction
from django.db.models import OuterRef, QuerySet

from inventory import events
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.machine.interfaces import reserved_in
from inventory.models import Address, FailureDomain, Host, Network, Role, Site
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.networks import NetworkSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.networks.addresses import lock_addresses

# Hosts' interfaces were checked against these.
_FIXED_WHILE_NAMED = {"name", "site", "cidr"}


def _visible(actor: Actor) -> QuerySet[Network]:
    return actor.visible(Network.objects.select_related("site", "failure_domain").order_by("name"))


def visible_networks(actor: Actor) -> QuerySet[Network]:
    """Return the networks with their used addresses, so that a list needs no query for each."""
    ips = Address.objects.filter(network=OuterRef("pk")).values("ip")
    return _visible(actor).annotate(listed_ips=ArraySubquery(ips))


def get_network(actor: Actor, name: str) -> Network:
    if network := _visible(actor).filter(name=name).first():
        return network
    raise NotFound(f"There is no network named {name}.")


def addresses_in(network: Network) -> QuerySet[Address]:
    return network.addresses.select_related("host").order_by("ip")


def hosts_naming(network: Network) -> QuerySet[Host]:
    """Return the hosts whose interfaces take an address from the network, whether or not they have one now."""
    naming = [{"addresses": [{"network": network.name}]}]
    return Host.objects.filter(site=network.site_id, interfaces__contains=naming).order_by("name")


@transaction.atomic
def create_network(actor: Actor, data: Any) -> Network:
    actor.require_for_body(Role.ADMIN, data)
    hold_until_commit(Lock.HOSTS)
    values = validate(NetworkSerializer, data)
    actor.require(Role.ADMIN, values["site"])
    require_free_name(Network, values["name"])
    network = Network(**_with_domain(values, values["site"]))
    _save(network)
    events.record(actor, "created", network)
    return network


@transaction.atomic
def edit_network(actor: Actor, name: str, data: Any) -> Network:
    """Edit a network. Hosts keep their addresses, and a new gateway or DNS server reaches each at its next rebuild."""
    network = _locked(actor, name)
    values = validate(NetworkSerializer, data, network)
    site = values.get("site", network.site)
    if site != network.site:
        actor.require(Role.ADMIN, site)
        values.setdefault("failure_domain", None)
    require_free_name(Network, values.get("name"), network)
    before, edit = copy(network), Edit(network)
    edit.assign(_with_domain(values, site))
    if (fixed := sorted(edit.assigned & _FIXED_WHILE_NAMED)) and (refused := deletion_refusal(before)):
        raise Conflict(f"Its {' and '.join(fixed)} cannot change now. {refused.detail}", code=refused.code)
    if network.failure_domain and (
        other := hosts_naming(before).exclude(failure_domain=network.failure_domain).first()
    ):
        raise Conflict(f"{other} uses {before}, and is not in {network.failure_domain}. Edit it first.", code="in_use")
    if edit.assigned:
        _save(network)
        events.record(actor, "edited", network, edit.changes())
    return network


@transaction.atomic
def delete_network(actor: Actor, name: str) -> None:
    network = _locked(actor, name)
    if refused := deletion_refusal(network):
        raise refused
    lock_addresses([network.site_id])
    events.record(actor, "deleted", network)
    network.delete()


@transaction.atomic
def release_forgotten(actor: Actor, name: str) -> Network:
    """Free the addresses of hosts that were forgotten while they may have run a system."""
    network = _locked(actor, name)
    lock_addresses([network.site_id])
    rows = network.addresses.filter(host=None).order_by("ip")
    if ips := [row.ip for row in rows]:
        rows.delete()
        events.record(actor, "edited", network, {"held_addresses": {"before": ips, "after": []}})
    return network


def deletion_refusal(network: Network) -> Conflict | None:
    hosts = hosts_naming(network)
    if not (count := hosts.count()):
        return None
    who = f"Host {hosts[0]} takes" if count == 1 else f"{hosts[0]} and {count - 1:,} more hosts take"
    return Conflict(f"{who} an address from {network}. Edit the interfaces first.", code="in_use")


def _locked(actor: Actor, name: str) -> Network:
    actor.require(Role.ADMIN, get_network(actor, name).site)
    hold_until_commit(Lock.HOSTS)
    network = get_network(actor, name)
    actor.require(Role.ADMIN, network.site)
    return network


def _with_domain(values: dict[str, Any], site: Site) -> dict[str, Any]:
    if "failure_domain" not in values:
        return values
    name = values["failure_domain"]
    return values | {"failure_domain": FailureDomain.objects.get_or_create(site=site, name=name)[0] if name else None}


def _save(network: Network) -> None:
    """Save the network, which takes in the addresses that hosts already have in its subnet."""
    lock_addresses([network.site_id])
    subnet = network.subnet
    for other in Network.objects.filter(site=network.site).exclude(pk=network.pk):
        if other.subnet.version == subnet.version and (other.subnet[0] in subnet or subnet[0] in other.subnet):
            message = f"It overlaps {other} ({other.cidr}) in {network.site}. Give a subnet of its own."
            raise InvalidInput({"cidr": [message]}, code="duplicate")
    within = Address.objects.filter(site=network.site, ip__range=(str(subnet[0]), str(subnet[-1])))
    if network.gateway and (row := within.filter(ip=network.gateway).first()):
        raise InvalidInput({"gateway": [f"{row.host_name} has {row.ip}. Give another, or take it from that host."]})
    if row := within.filter(ip__in=map(str, reserved_in(subnet))).first():
        raise InvalidInput({"cidr": [f"{row.host_name} has {row.ip}, which no host of this subnet can. Correct one."]})
    network.save()
    network.addresses.exclude(pk__in=within).update(network=None)
    within.update(network=network)
