"""Creates, edits and deletes sites, and bars their failure domains from the control plane."""

from copy import copy
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import Conflict, NotFound
from inventory.base.locks import SUBJECTS, Lock, hold_until_commit
from inventory.models import Cluster, Role, Site
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.sites import SiteSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.ironics.proxy_changes import apply_proxy_change


def visible_sites(actor: Actor) -> QuerySet[Site]:
    return actor.visible(Site.objects.order_by("name"), "pk")


def visible_sites_with_domains(actor: Actor) -> QuerySet[Site]:
    return visible_sites(actor).prefetch_related("failure_domains")


def get_site(actor: Actor, name: str) -> Site:
    if site := visible_sites_with_domains(actor).filter(name=name).first():
        return site
    raise NotFound(f"There is no site named {name}.")


@transaction.atomic
def create_site(actor: Actor, data: Any) -> Site:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.SITES)
    values = validate(SiteSerializer, data)
    require_free_name(Site, values["name"])
    barred = values.pop("worker_only_domains", [])
    site = Site.objects.create(**values)
    _bar_domains(site, barred)
    events.record(actor, "created", site)
    return site


@transaction.atomic
def edit_site(actor: Actor, name: str, data: Any) -> Site:
    actor.require(Role.ADMIN, get_site(actor, name))
    # It may create failure domains, as an import does.
    hold_until_commit(Lock.HOSTS)
    hold_until_commit(Lock.SITES)
    # Its proxy decides which Ironic a URL means.
    hold_until_commit(Lock.IRONICS)
    site = get_site(actor, name)
    actor.require(Role.ADMIN, site)
    values = validate(SiteSerializer, data, site)
    require_free_name(Site, values.get("name"), site)
    edit = Edit(site)
    if "worker_only_domains" in values:
        _bar_domains(site, values.pop("worker_only_domains"))
    before = copy(site)
    edit.assign(values)
    if "proxy" in edit.assigned:
        apply_proxy_change(actor, before, site)
    if changes := edit.changes():
        site.save()
        events.record(actor, "edited", site, changes)
    return site


def _bar_domains(site: Site, names: list[str]) -> None:
    site.failure_domains.exclude(name__in=names).update(holds_control_plane=True)
    for name in names:
        site.failure_domains.update_or_create(name=name, defaults={"holds_control_plane": False})
    site.refresh_from_db()


@transaction.atomic
def delete_site(actor: Actor, name: str) -> None:
    get_site(actor, name)
    actor.require(Role.ADMIN)
    # A record of any other kind may be about to name it.
    for lock in SUBJECTS:
        hold_until_commit(lock)
    site = get_site(actor, name)
    if site.hosts.exists() or site.ironics.exists():
        raise Conflict(f"{site} still has hosts or Ironics. Remove them first.", code="in_use")
    if network := site.networks.first():
        raise Conflict(f"{site} still has the network {network}. Delete that first.", code="in_use")
    if cluster := Cluster.objects.filter(site_ids__contains=[site.pk]).first():
        raise Conflict(f"Cluster {cluster} may place machines in {site}. Edit or delete it first.", code="in_use")
    if management := site.management_clusters.first():
        raise Conflict(f"{site} is the default site of {management}. Give that another first.", code="in_use")
    events.record(actor, "deleted", site)
    site.delete()
