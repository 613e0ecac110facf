"""Links between resources and hosts. Dropping a link leaves the host and its machine as they are."""

from contextlib import suppress

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import Conflict
from inventory.metal3.resource import HOST_ID, TELLING_STATES, BareMetalHost
from inventory.models import Host, HostState, ManagementCluster, Operation, OperationState, Resource
from inventory.models.metal3 import HoldCause
from inventory.models.profiles import PARTS
from inventory.policy.access import SYSTEM, Actor
from inventory.services.hosts.host_records import lock_host, save_host
from inventory.services.operations.cancel import cancel_operation


def actor_for(management: ManagementCluster) -> Actor:
    return Actor(f"(management cluster {management})", SYSTEM.grants, for_resources=True)


def named(management: ManagementCluster, namespace: str, name: str) -> QuerySet[Resource]:
    return management.resources.filter(namespace=namespace, name=name)


def lock_link(resource_id: int) -> tuple[Resource | None, Host | None]:
    """Lock the link and then its host, and return both."""
    link = Resource.objects.select_for_update(no_key=True).filter(pk=resource_id).first()
    host_id = Host.objects.filter(resource=resource_id).values_list("pk", flat=True).first()
    host = lock_host(host_id) if host_id else None
    return link, host if host and host.resource_id == resource_id else None


def link_for(management: ManagementCluster, resource: BareMetalHost) -> Resource | None:
    """Find or create the resource's link.

    Return None if the same cluster is also registered under another name, and that one has the resource.
    """
    link = named(management, resource.namespace, resource.name).first()
    if link and link.uid == resource.uid:
        return link
    if Resource.objects.filter(uid=resource.uid).exists():
        return None
    if link and link.uid is None and str(getattr(link, "host", Host()).pk) == resource.annotations.get(HOST_ID):
        link.uid = resource.uid
        link.save(update_fields=["uid"])
        return link
    if link:
        # Another resource of the same name has asked for nothing yet.
        drop_link(actor_for(management), link.pk)
    # Whatever managed it before has left undone what it still asks of RAID, BIOS and firmware.
    holds = dict.fromkeys(PARTS if resource.known.state in TELLING_STATES else (), HoldCause.TAKEOVER.value)
    return Resource.objects.create(
        management_cluster=management, namespace=resource.namespace, name=resource.name, uid=resource.uid, holds=holds
    )


@transaction.atomic
def drop_link(actor: Actor, resource_id: int) -> None:
    link, host = lock_link(resource_id)
    if link:
        events.record(actor, "deleted", link)
        disown(actor, link, host)
        link.delete()


def disown(actor: Actor, link: Resource, host: Host | None) -> None:
    """Separate the host from its link. The caller holds both locks."""
    if host:
        withdraw(actor, link, host)
        host.refresh_from_db()
        host.resource = None
        save_host(actor, host, "disowned")


@transaction.atomic
def pause(actor: Actor, resource_id: int) -> None:
    link, host = lock_link(resource_id)
    if link and link.governs:
        link.governs = False
        if host:
            withdraw(actor, link, host)
        link.save()
        announce(actor, link)


def announce(actor: Actor, link: Resource) -> None:
    """Record an event for the link, and one for its host, which shows whether its resource is in charge."""
    events.record(actor, "updated", link)
    for host in Host.objects.filter(resource=link):
        events.record(SYSTEM, "updated", host)


def withdraw(actor: Actor, link: Resource, host: Host) -> None:
    """Take back what the resource has asked for, unless it has begun."""
    operation = host.operation
    if operation and operation.state == OperationState.QUEUED and not operation.started_at:
        cancel_own(actor, link, operation)


def cancel_own(actor: Actor, link: Resource, operation: Operation) -> None:
    for slot in [slot for slot, intent in link.intents.items() if intent["operation"] == str(operation.pk)]:
        with suppress(Conflict):
            cancel_operation(actor, operation.pk)
            del link.intents[slot]


def offer_discovered(management: ManagementCluster) -> list[Resource]:
    """Create and return a link for each discovered host whose resource is yet to be published."""
    waiting = Host.objects.filter(state=HostState.DISCOVERED, managed=False, resource=None, cluster=None)
    return [link for host_id in waiting.values_list("pk", flat=True) if (link := _offer(management, host_id))]


@transaction.atomic
def _offer(management: ManagementCluster, host_id: object) -> Resource | None:
    host, namespace = lock_host(str(host_id)), management.discovered_namespace
    if not host or host.resource_id or host.operation_id or named(management, namespace, host.name).exists():
        return None
    host.resource = Resource.objects.create(management_cluster=management, namespace=namespace, name=host.name)
    save_host(actor_for(management), host, "owned")
    return host.resource
