"""Management clusters. Adding, editing or removing one erases and powers nothing by itself."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import InvalidInput, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.formats.kubeconfig import read_kubeconfig
from inventory.metal3.links import drop_link
from inventory.models import ManagementCluster, ManagementStatus, Resource, Role
from inventory.policy.access import SYSTEM, Actor
from inventory.serializers.base import validate
from inventory.serializers.management import ManagementClusterSerializer
from inventory.services.editing import Edit, require_free_name


def visible_management_clusters(actor: Actor) -> QuerySet[ManagementCluster]:
    """Return every management cluster to an actor who sees all sites, since one can route hosts to any site."""
    rows = ManagementCluster.objects.select_related("default_site").order_by("name")
    return rows if actor.may(Role.VIEWER) else rows.none()


def visible_resources(actor: Actor) -> QuerySet[Resource]:
    rows = Resource.objects.select_related("management_cluster", "host").defer("host__hardware")
    return actor.visible(rows.order_by("namespace", "name", "id"), "host__site")


def get_management_cluster(actor: Actor, name: str) -> ManagementCluster:
    if found := visible_management_clusters(actor).filter(name=name).first():
        return found
    raise NotFound(f"There is no management cluster named {name}.")


@transaction.atomic
def create_management_cluster(actor: Actor, data: Any) -> ManagementCluster:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.MANAGEMENT_CLUSTERS)
    management = ManagementCluster()
    for field, value in validate(ManagementClusterSerializer, data).items():
        setattr(management, field, value)
    _settle(management)
    events.record(actor, "created", management)
    return management


@transaction.atomic
def edit_management_cluster(actor: Actor, name: str, data: Any) -> ManagementCluster:
    get_management_cluster(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.MANAGEMENT_CLUSTERS)
    management = get_management_cluster(actor, name)
    edit = Edit(management)
    edit.assign(validate(ManagementClusterSerializer, data, management))
    if edit.assigned:
        management.generation += 1
        _settle(management)
        events.record(actor, "edited", management, edit.changes())
        if management.namespaces:
            for resource in management.resources.exclude(namespace__in=management.namespaces):
                drop_link(actor, resource.pk)
    return management


def _settle(management: ManagementCluster) -> None:
    require_free_name(ManagementCluster, management.name, management if management.pk else None)
    config = None if management.in_cluster else read_kubeconfig(management.kubeconfig)
    management.server, management.warnings = (config.server, config.warnings) if config else ("", [])
    for other in ManagementCluster.objects.filter(server=management.server).exclude(pk=management.pk):
        if not (other.namespaces and management.namespaces) or set(other.namespaces) & set(management.namespaces):
            cause = f"{other} has the same server and some of the same namespaces. Edit that one instead."
            raise InvalidInput({"namespaces": [cause]}, code="duplicate")
    management.status, management.status_detail = ManagementStatus.UNKNOWN, ""
    management.save()


@transaction.atomic
def delete_management_cluster(actor: Actor, name: str) -> None:
    """Remove a management cluster and leave its hosts as they are.

    Its controller takes Ironyard's condition off its resources as it stops.
    """
    get_management_cluster(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.MANAGEMENT_CLUSTERS)
    management = get_management_cluster(actor, name)
    for resource_id in management.resources.values_list("pk", flat=True):
        drop_link(actor, resource_id)
    events.record(actor, "deleted", management)
    management.delete()


@transaction.atomic
def record_status(seen: ManagementCluster, status: ManagementStatus, detail: str = "") -> None:
    current = (
        ManagementCluster.objects.select_for_update(no_key=True).filter(pk=seen.pk, generation=seen.generation).first()
    )
    if current is None:
        return
    changed = (current.status, current.status_detail) != (status, detail)
    current.status, current.status_detail = status, detail
    current.last_seen = current.last_seen if status == ManagementStatus.DOWN else timezone.now()
    current.save(update_fields=["status", "status_detail", "last_seen"])
    if changed:
        events.record(SYSTEM, "updated", current)
