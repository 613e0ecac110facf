"""Hosts in a few fields, for programs that ask often or for thousands. A whole host takes many times as long."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.http import QueryDict
from rest_framework import serializers

from inventory.access import Actor
from inventory.errors import InvalidInput
from inventory.macs import parse_mac
from inventory.models import Host, Ironic, Role, Site
from inventory.prepared import Prepared
from inventory.schemas.hosts import HostSummarySchema

_COLUMNS = ("id", "name", "site", "ironic", "node_uuid", "state", "power")
_OF_AN_IRONIC = ("name", "failing_since", "last_seen", "down_after_seconds", "poll_seconds")


def _found(match: Q) -> QuerySet[Host]:
    related = ("site__name", *(f"ironic__{field}" for field in _OF_AN_IRONIC))
    return Host.objects.filter(match).select_related("site", "ironic").only(*_COLUMNS, *related)


_with_mac = Prepared(lambda mac, macs: _found(Q(boot_mac=mac) | Q(macs__contains=macs)))
_with_serial = Prepared(lambda serial: _found(Q(serial__iexact=serial)))
_sites = Prepared(lambda: Site.objects.values_list("pk", "name"))
_ironics = Prepared(lambda: Ironic.objects.only(*_OF_AN_IRONIC))
_summary = HostSummarySchema()


class LookupSchema(serializers.Serializer):
    mac = serializers.CharField(required=False, help_text="Any of the host's MACs, in any usual spelling.")
    serial = serializers.CharField(required=False, help_text="The whole serial number, in any case.")


def look_up(actor: Actor, query: QueryDict) -> list[dict[str, Any]]:
    mac, serial = query.get("mac", "").strip(), query.get("serial", "").strip()
    if bool(mac) == bool(serial):
        raise InvalidInput({"mac": ["Give either mac or serial. For part of one, use hosts/?q=."]})
    try:
        stored = parse_mac(mac)
    except ValueError as error:
        raise InvalidInput({"mac": [str(error)]}) from None
    found = _with_serial(serial) if serial else _with_mac(stored, [stored])
    return [_summary.to_representation(host) for host in sorted(found, key=str) if actor.may(Role.VIEWER, host.site_id)]


def summary_rows(hosts: QuerySet[Host]) -> QuerySet[Host, Any]:
    return hosts.values_list(*_COLUMNS, named=True)


def summaries(rows: Sequence[Any]) -> list[dict[str, Any]]:
    """As `HostSummarySchema` shows them, from bare rows."""
    sites, ironics = dict(_sites()), _ironics()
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
