"""The quick ways to read, write and show rows give what Django's and the REST framework's own ways do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError, connection, transaction
from rest_framework.serializers import Serializer

from inventory import prepared
from inventory.connections import borrowed_connection
from inventory.models import Event, Host, Operation
from inventory.schemas.events import EventSchema
from inventory.schemas.hosts import HostSchema
from inventory.schemas.operations import OperationSchema, StepSchema
from inventory.services import progress
from inventory.services.operation_rows import locked_operation
from tests.inventory.by_hand import dispatch, fresh
from tests.inventory.conftest import Records
from tests.support.waiting import wait_for

AWKWARD = {
    "labels": {"it's": "100%s $1 ü"},
    "macs": ["52:54:00:00:00:01", "52:54:00:00:00:02"],
    "hardware": {"disks": [], "serial": None},
    "inspected_at": datetime(2026, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=2))),
    "power": "on",
}


def columns(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def test_a_prepared_query_gives_the_rows_that_its_queryset_does(records):
    host = records.host(ironic=records.ironic("ams-1"))
    Host.objects.filter(pk=host.pk).update(**AWKWARD)
    records.host("other")

    def build(name):
        return Host.objects.select_related("ironic", "cluster").filter(name=name).exclude(name__contains="%s $2 '")

    (found,), expected = prepared.Prepared(build)(host.name), build(host.name).get()

    assert (columns(found), columns(found.ironic), found.cluster) == (columns(expected), columns(expected.ironic), None)
    assert prepared.Prepared(lambda name: build(name).values_list("labels", "pk"))(host.name) == [
        (AWKWARD["labels"], host.pk)
    ]
    assert prepared.Prepared(lambda pk: Host.objects.only("name").filter(pk=pk)).first(host.pk).macs == AWKWARD["macs"]
    assert prepared.Prepared(build).first("' OR true --") is None


def test_a_row_that_was_inserted_or_updated_reads_back_the_same(records):
    host = Host(name="made", site=records.host().site, **AWKWARD)
    prepared.insert(host)
    assert columns(fresh(host)) == columns(host)

    host.hardware, host.macs, host.power, host.name = None, [], None, "renamed"
    prepared.update(host, "hardware", "macs", "power")
    assert columns(fresh(host)) == columns(host) | {"name": "made"}
    assert Host.objects.filter(pk=host.pk, hardware__isnull=True).exists()


def test_a_write_that_cannot_be_made_raises_as_django_does(records):
    host = records.host()
    with pytest.raises(IntegrityError), transaction.atomic():
        prepared.insert(Host(name=host.name, site=host.site))
    Host.objects.all().delete()
    with pytest.raises(ObjectDoesNotExist):
        prepared.update(host)


def test_each_quick_schema_shows_what_the_framework_would(records):
    host = records.host(state="provisioned", ironic=records.ironic("ams-1"), failure_domain="r1")
    Host.objects.filter(pk=host.pk).update(**AWKWARD, error_code="x", error_detail="y")
    operation = records.request("power", fresh(host), action="on")
    dispatch()
    progress.begin_attempt(operation.pk, "prepare")
    operation.steps.update(finished_at=datetime(2026, 1, 1, tzinfo=UTC))
    cases = [
        (HostSchema, Host),
        (OperationSchema, Operation),
        (StepSchema, operation.steps.model),
        (EventSchema, Event),
    ]
    records.host("bare")

    for schema, model in cases:
        for row in model.objects.all():
            assert schema().to_representation(row) == Serializer.to_representation(schema(), row)


def test_a_host_is_locked_before_its_operation_and_both_are_read_after_the_wait(transactional_db):
    records = Records()
    host = records.host()
    operation = records.request("enroll", host)
    waiting_pid, has_pid = [], threading.Event()

    @borrowed_connection()
    @transaction.atomic
    def lock_both():
        waiting_pid.append(connection.connection.info.backend_pid)
        has_pid.set()
        return locked_operation(operation.pk)

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        Host.objects.filter(pk=host.pk).update(ironic=records.ironic("ams-1"))
        locking = pool.submit(lock_both)
        has_pid.wait(30)
        wait_for(lambda: prepared.run("SELECT pg_blocking_pids($1)", waiting_pid)[0][0], "it to wait for the host")
        # This raises if the waiting one holds the operation.
        Operation.objects.select_for_update(nowait=True).get(pk=operation.pk)
        Operation.objects.filter(pk=operation.pk).update(note="written meanwhile")

    seen, its_host = locking.result()
    assert (seen.note, its_host.ironic.name) == ("written meanwhile", "ams-1")
