"""Creates, edits, deletes and expires allocations. Nothing here touches a machine."""

from typing import Any

from django.db import transaction
from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from django.utils import timezone

from inventory import events
from inventory.base.connections import isolated
from inventory.base.errors import Conflict, Forbidden, NotFound
from inventory.base.locks import Lock, hold_until_commit, try_hold_until_commit
from inventory.base.row_locks import try_lock_hosts
from inventory.models import Allocation, AllocationState, Host, Role, Site
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.restore_pause import is_paused
from inventory.policy.selectors import parse_selector, values_asked_for
from inventory.serializers.allocations import AllocationSerializer
from inventory.serializers.base import validate
from inventory.services.capacity import allocated_hosts
from inventory.services.editing import Edit, require_free_name


def _host_names() -> Prefetch:
    return Prefetch("hosts", Host.objects.select_related("site").only("name", "allocation", "site__name"))


def _visible(actor: Actor) -> QuerySet[Allocation]:
    allocations = Allocation.objects.order_by("name")
    return allocations if actor.may(Role.VIEWER) else allocations.filter(site_ids__contained_by=actor.site_ids)


def visible_allocations(actor: Actor) -> QuerySet[Allocation]:
    """Return the allocations all of whose sites the actor sees."""
    return _visible(actor).prefetch_related(_host_names())


def get_allocation(actor: Actor, name: str) -> Allocation:
    if allocation := visible_allocations(actor).filter(name=name).first():
        return allocation
    raise NotFound(f"There is no allocation named {name}.")


def change_refusal(actor: Actor, allocation: Allocation) -> Forbidden | None:
    sites = Site.objects.filter(pk__in=allocation.site_ids).order_by("name")
    return actor.lacks_any(Role.OPERATOR, sites) or actor.lacks_anywhere(Role.OPERATOR)


def _locked(actor: Actor, name: str) -> Allocation:
    """Take the placement lock, and return the allocation as it is then. The role is checked before the wait too."""
    if not (refused := change_refusal(actor, get_allocation(actor, name))):
        hold_until_commit(Lock.PLACEMENT)
        allocation = get_allocation(actor, name)
        if not (refused := change_refusal(actor, allocation)):
            return allocation
    raise refused


def _with_present_hosts(allocation: Allocation) -> Allocation:
    allocation.save()
    allocation.refresh_from_db()
    prefetch_related_objects([allocation], _host_names())
    return allocation


@transaction.atomic
def create_allocation(actor: Actor, data: Any) -> Allocation:
    """Reserve as many free hosts as were asked for, or none."""
    actor.require_anywhere(Role.OPERATOR)
    values = validate(AllocationSerializer, data)
    parse_selector(values["selector"])
    named = Site.objects.filter(name__in=values_asked_for(values["selector"], "site"))
    actor.require_each(Role.OPERATOR, named.order_by("name"))
    hold_until_commit(Lock.PLACEMENT)
    require_free_name(Allocation, values["name"])
    allocation = Allocation.objects.create(**values | {"owner": values.get("owner") or actor.name}, actor=actor.name)
    allocated_hosts.resize(actor, allocation)
    events.record(actor, "created", _with_present_hosts(allocation))
    return allocation


@transaction.atomic
def edit_allocation(actor: Actor, name: str, data: Any) -> Allocation:
    """Edit an allocation. If a count is given, hosts are reserved or released until it has that many."""
    allocation = _locked(actor, name)
    values = validate(AllocationSerializer, data, allocation)
    if allocation.state == AllocationState.EXPIRED:
        raise Conflict(f"{allocation} has expired, and its hosts are released. Create another.", code="wrong_state")
    edit = Edit(allocation)
    edit.assign(values | {"owner": values.get("owner", allocation.owner) or allocation.actor})
    if "count" in values:
        allocated_hosts.resize(actor, allocation)
    _with_present_hosts(allocation)
    if changes := edit.changes():
        changes.pop("hosts", None)
        events.record(actor, "edited", allocation, changes)
    return allocation


@transaction.atomic
def delete_allocation(actor: Actor, name: str) -> None:
    """Delete an allocation, and release its hosts as they are."""
    allocation = _locked(actor, name)
    events.record(actor, "deleted", allocation)
    allocated_hosts.release(actor, allocation, [host.pk for host in allocation.hosts.all()])
    allocation.delete()


def _due() -> QuerySet[Allocation]:
    return Allocation.objects.filter(state=AllocationState.ACTIVE, expires__lte=timezone.now())


def expire_allocations() -> None:
    """Release the hosts of each allocation whose end has come."""
    due = list(_due().values_list("pk", flat=True))
    # A restored allocation may have been extended since the backup.
    for allocation_id in [] if not due or is_paused() else due:
        with isolated(f"The expiry of allocation {allocation_id}"):
            _expire(allocation_id)


@transaction.atomic
def _expire(allocation_id: int) -> None:
    """Expire the allocation, unless that would wait for a lock while holding hosts that a failover may need."""
    if not try_hold_until_commit(Lock.PLACEMENT) or not (allocation := _due().filter(pk=allocation_id).first()):
        return
    host_ids = list(allocation.hosts.values_list("pk", flat=True))
    if try_lock_hosts(host_ids) == set(host_ids):
        allocation.left_running = allocated_hosts.release(SYSTEM, allocation, host_ids)
        allocation.state = AllocationState.EXPIRED
        events.record(SYSTEM, "expired", _with_present_hosts(allocation))
