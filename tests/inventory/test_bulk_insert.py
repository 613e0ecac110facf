import pytest
from django.db import IntegrityError, transaction
from rest_framework.serializers import Serializer

from inventory import events
from inventory.base.bulk_insert import copy_rows, maker_of
from inventory.models import Event, Host, Site
from inventory.policy.access import SYSTEM
from inventory.policy.profile_choice import choice_of
from inventory.serializers.hosts import HostSerializer
from inventory.serializers.profiles import choice_fields
from inventory.services.imports.host_import import import_file
from inventory.services.profiles import create_profile

AWKWARD = 'tab\t line\n back\\slash \\N "quoted" é'


def columns(host):
    return {field.attname: getattr(host, field.attname) for field in Host._meta.concrete_fields}


def test_made_instances_have_the_models_defaults_and_share_none():
    make = maker_of(Host)
    first, second = make(), make()
    first.labels["a"] = "b"

    assert first.pk != second.pk
    assert columns(second) == columns(Host(id=second.pk, created_at=second.created_at))


def test_a_copied_row_reads_back_as_it_was_and_a_clash_is_djangos_error(records):
    site = Site.objects.get(name="ams")
    host = Host(name="h", site=site, notes=AWKWARD, labels={AWKWARD: AWKWARD}, macs=["02:00:00:00:00:01"])

    copy_rows([host])

    assert columns(Host.objects.get()) == columns(host)
    with pytest.raises(IntegrityError), transaction.atomic():
        copy_rows([Host(name="h", site=site)])


def test_an_imported_hosts_event_shows_it_as_it_was_saved(records):
    create_profile(SYSTEM, {"name": "db", "selector": "labels.role=db"})
    file = b"name,failure_domain,labels,bmc_address,boot_mac\n"
    file += b"a,r1,role=db,redfish://127.0.0.1/a,02:00:00:00:00:01\nb,,,redfish://127.0.0.1/b,02:00:00:00:00:02\n"

    import_file(SYSTEM, file, {"site": "ams"})

    shown = [event.data for event in Event.objects.filter(type="host.created").order_by("pk")]
    assert shown == [events.serialize(host) for host in Host.objects.order_by("name")]
    assert [(each["profile"], each["failure_domain"]) for each in shown] == [("db", "r1"), (None, None)]


def test_a_host_is_shown_as_drf_would_show_it(records):
    placed = records.host("a", state="provisioned", ironic=records.ironic("ams-1"), failure_domain="r1")
    placed.error_code, placed.node_state = "bmc_failed", "rescue"

    for host in (placed, records.host("b")):
        by_drf = Serializer.to_representation(HostSerializer(), host) | choice_fields(choice_of(host))
        assert events.serialize(host) == by_drf
