"""A new URL, or a new proxy of its site, may lead to another Ironic, while the first still runs and holds the nodes."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict
from inventory.models import OPEN_STATES, HostState, Ironic, IronicStatus, Operation, OperationState, Site
from inventory.nodes.node_fields import Node, is_stamped, stamp_of
from inventory.policy.access import SYSTEM
from inventory.policy.actions import IRONIC_ACTIONS, kinds_where

_GIVE_A_NODE = kinds_where(lambda action: action.onboards or action.moves)
_REBUILD_ITS_NODES = kinds_where(lambda action: action.rebuilds_in_place, IRONIC_ACTIONS)


def location_of(url: str, site: Site) -> str:
    """Return the URL with the proxy that it is reached through, as `former_urls` lists it."""
    return f"{url} via {site.address_space}" if site.address_space else url


def still_there(seen: Ironic) -> QuerySet[Ironic]:
    """Return a query for the Ironic, which is empty if its URL or its proxy has changed since it was read."""
    return Ironic.objects.filter(pk=seen.pk, url=seen.url, url_changed_at=seen.url_changed_at)


def note_url_change(ironic: Ironic, former: str) -> None:
    """Update a locked Ironic that has just been given another URL or proxy. The caller saves it."""
    if recovery := ironic.operations.filter(kind__in=_REBUILD_ITS_NODES, state__in=OPEN_STATES).first():
        detail = (
            f"The URL cannot change, nor the site's proxy, while {recovery.kind} operation {recovery.pk} is open on "
            f"{ironic}. Wait for it, or cancel it."
        )
        raise Conflict(detail, code="operation_open")
    ironic.status, ironic.status_detail, ironic.access_problem = IronicStatus.UNKNOWN, "", ""
    if ironic.link_problem:
        ironic.link_problem, ironic.link_restored_at = "", timezone.now()
    ironic.lost_database = ironic.empty_at_new_url = False
    urls = [*ironic.former_urls, former] if ironic.hosts.filter(managed=True).exists() else []
    ironic.former_urls = [url for url in urls if url != location_of(ironic.url, ironic.site)]
    ironic.url_changed_at = timezone.now()


def compare_at_new_url(ironic: Ironic, nodes: Mapping[str, Node]) -> None:
    """Drop the former URLs once a listing of whole nodes shows that they led to this same Ironic."""
    placed = Operation.objects.filter(
        Q(committed=True) | Q(state=OperationState.SUCCEEDED),
        Q(finished_at=None) | Q(finished_at__gte=ironic.url_changed_at),
        kind__in=_GIVE_A_NODE,
        host__ironic=ironic,
    )
    # A node that was built after the change proves nothing about where the others are.
    older = ironic.hosts.filter(managed=True).exclude(state__in=(HostState.NEW, HostState.DISCOVERED))
    hosts = list(older.exclude(pk__in=placed.values("host")).values_list("pk", "node_uuid", "epoch"))
    same = not hosts or any(
        (node := nodes.get(str(uuid))) and (not stamp_of(node) or is_stamped(node, pk, epoch))
        for pk, uuid, epoch in hosts
    )
    if not same and ironic.empty_at_new_url:
        return
    with transaction.atomic():
        unchanged = Ironic.objects.filter(pk=ironic.pk, url_changed_at=ironic.url_changed_at)
        if unchanged.update(empty_at_new_url=not same, former_urls=[] if same else ironic.former_urls):
            events.record(SYSTEM, "updated", Ironic.objects.get(pk=ironic.pk))
