"""A summary has a few fields of a host, for programs that ask often or for thousands. Whole hosts are much slower."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict
from rest_framework import serializers

from console.filters import HOST_FILTERS
from console.mistaken_filters import refuse_mistaken_filters
from inventory.base import prepared
from inventory.base.errors import InvalidInput
from inventory.base.joined_rows import JoinedRows
from inventory.machine.macs import parse_mac
from inventory.models import Host, Ironic, Role, Site
from inventory.models.ironics import AGE_FIELDS
from inventory.policy.access import Actor
from inventory.serializers.hosts import HostSummarySerializer

_COLUMNS = ("id", "name", "site", "ironic", "node_uuid", "state", "power")
_OF_AN_IRONIC = ("name", *AGE_FIELDS)


def _hosts_with(name: str, condition: str) -> JoinedRows:
    source = (
        "FROM inventory_host AS host JOIN inventory_site AS site ON site.id = host.site_id "
        f"LEFT JOIN inventory_ironic AS ironic ON ironic.id = host.ironic_id WHERE {condition}"
    )
    only: dict[str, Collection[str]] = {"host": _COLUMNS, "site": ("name",), "ironic": _OF_AN_IRONIC}
    return JoinedRows(name, source, only, host=Host, site=Site, ironic=Ironic)


_BY_MAC = _hosts_with("hosts_by_mac", "host.boot_mac = $1::varchar OR host.macs @> ARRAY[$1::varchar]")
_BY_SERIAL = _hosts_with("hosts_by_serial", "upper(host.serial) = upper($1)")
_summary = HostSummarySerializer()


def _found(query: JoinedRows, key: str) -> list[Host]:
    found = query.instances(*prepared.look_up(key, query.lookup))
    for host in found["host"].values():
        host.site, host.ironic = found["site"][host.site_id], found["ironic"].get(host.ironic_id)
    return list(found["host"].values())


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
    found = _found(_BY_SERIAL, serial) if serial else _found(_BY_MAC, str(stored))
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
