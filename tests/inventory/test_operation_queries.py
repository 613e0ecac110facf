"""`read_operation` builds its instances from SQL of its own, so it is compared with the ORM."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import NotSupportedError, transaction

from inventory import events
from inventory.base.connections import borrowed_connection
from inventory.base.prepared import Lookup, look_up
from inventory.base.sql import run_sql
from inventory.models import Host, Operation
from inventory.services.operations.operation_queries import locked_operation, read_operation
from tests.support.builders.records import Records
from tests.support.builders.troubled_fleet import troubled_site
from tests.support.waiting import wait_for


def values(instance):
    return instance and {field.attname: getattr(instance, field.attname) for field in instance._meta.fields}


def everything_of(operation):
    host, ironics = operation.host, [operation.ironic, operation.target]
    rows = [operation, operation.site, *ironics, *(each and each.site for each in ironics), *operation.timeline]
    return [values(row) for row in [*rows, *([host, host.site, host.ironic, host.failure_domain] if host else [])]]


def test_an_operation_is_read_in_one_round_trip_as_the_orm_reads_it(db, django_assert_num_queries):
    troubled_site()
    stored = list(Operation.objects.all())
    assert {operation.subject_type for operation in stored} == {"host", "ironic"}
    for operation in stored:
        with django_assert_num_queries(1):
            found = everything_of(read := read_operation(operation.pk))
        assert found == everything_of(operation)
        assert events.serialize(read) == events.serialize(operation)


def test_an_unknown_operation_does_not_exist(db):
    with pytest.raises(Operation.DoesNotExist):
        read_operation(uuid.uuid4())


def test_a_prepared_lookup_recovers_once_a_column_has_another_type(db):
    run_sql("CREATE TEMPORARY TABLE words AS SELECT 1 AS id, 'one'::varchar(5) AS word")
    lookup = Lookup("word", "SELECT word FROM words WHERE id = $1")
    assert look_up(1, lookup) == [[("one",)]]
    run_sql("ALTER TABLE words ALTER word TYPE text")

    with pytest.raises(NotSupportedError), transaction.atomic():
        look_up(1, lookup)

    assert look_up(1, lookup) == [[("one",)]]


def test_an_operation_that_had_to_wait_for_its_lock_is_read_as_the_holder_left_it(transactional_db):
    records = Records()
    operation = records.request("clean", records.host(state="enrolled", ironic=records.ironic("main")))

    @borrowed_connection()
    @transaction.atomic
    def notes():
        return locked_operation(operation.pk)[1].notes

    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            Host.objects.update(notes="edited meanwhile")
            read = pool.submit(notes)
            blocked = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            wait_for(lambda: run_sql(blocked), "the reader to wait for the host")
        assert read.result() == "edited meanwhile"
