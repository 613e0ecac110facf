"""A summary has a few fields of a host, for programs that ask often or for thousands. Whole hosts are much slower."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.http import QueryDict
from rest_framework import serializers

from console.filters import HOST_FILTERS
from console.mistaken_filters import refuse_mistaken_filters
from inventory.base.errors import InvalidInput
from inventory.machine.macs import parse_mac
from inventory.models import Host, Ironic, Role, Site
from inventory.policy.access import Actor
from inventory.serializers.hosts import HostSummarySerializer

_COLUMNS = ("id", "name", "site", "ironic", "node_uuid", "state", "power")
_OF_AN_IRONIC = ("name", "failing_since", "last_seen", "down_after_seconds", "poll_seconds")


def _found(match: Q) -> QuerySet[Host]:
    related = ("site__name", *(f"ironic__{field}" for field in _OF_AN_IRONIC))
    return Host.objects.filter(match).select_related("site", "ironic").only(*_COLUMNS, *related)


_summary = HostSummarySerializer()


class LookupSerializer(serializers.Serializer):
    mac = serializers.CharField(required=False, help_text="Any of the host's MACs, in any usual spelling.")
    serial = serializers.CharField(required=False, help_text="The whole serial number, in any case.")


def look_up(actor: Actor, query: QueryDict) -> list[dict[str, Any]]:
    refuse_mistaken_filters(query, ("mac", "serial"), HOST_FILTERS)
    mac, serial = query.get("mac", "").strip(), query.get("serial", "").strip()
    if bool(mac) == bool(serial):
        raise InvalidInput({"mac": ["Give either mac or serial. For part of one, use hosts/?q=."]})
    try:
        stored = parse_mac(mac)
    except ValueError as error:
        raise InvalidInput({"mac": [str(error)]}) from None
    if not (serial or stored):
        # An all-zero address means unknown, and must not find the hosts that have no MAC.
        return []
    found = _found(Q(serial__iexact=serial) if serial else Q(boot_mac=stored) | Q(macs__contains=[stored]))
    return [_summary.to_representation(host) for host in sorted(found, key=str) if actor.may(Role.VIEWER, host.site_id)]


def summary_rows(hosts: QuerySet[Host]) -> QuerySet[Host, Any]:
    return hosts.values_list(*_COLUMNS, named=True)


def summaries(rows: Sequence[Any]) -> list[dict[str, Any]]:
    """Build the hosts' summaries from plain database rows, in the shape that their serializer declares."""
    sites, ironics = dict(Site.objects.values_list("pk", "name")), Ironic.objects.only(*_OF_AN_IRONIC)
    names, stale = {each.pk: each.name for each in ironics}, {each.pk for each in ironics if each.stale}
    return [
        {
            "id": str(pk),
            "name": name,
            "site": sites.get(site),
            "ironic": names.get(ironic),
            "node_uuid": node_uuid and str(node_uuid),
            "state": state,
            "power": power,
            "stale": ironic in stale,
        }
        for pk, name, site, ironic, node_uuid, state, power in rows
    ]
