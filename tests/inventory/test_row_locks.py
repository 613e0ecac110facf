"""Rows are locked in one order, read after the wait, and never brought back by a late write."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DatabaseError, connection, transaction

from inventory.base.connections import borrowed_connection
from inventory.base.sql import run_sql
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import save_host
from inventory.services.operations.operation_queries import locked_operation
from tests.support.builders.records import Records
from tests.support.waiting import wait_for


def test_saving_a_host_that_is_gone_does_not_bring_it_back(records):
    host = records.host()
    Host.objects.all().delete()

    with pytest.raises(DatabaseError), transaction.atomic():
        save_host(SYSTEM, host)

    assert not Host.objects.exists()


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
        wait_for(lambda: run_sql("SELECT pg_blocking_pids(%s)", waiting_pid)[0][0], "it to wait for the host")
        # This raises if the waiting one holds the operation.
        Operation.objects.select_for_update(nowait=True).get(pk=operation.pk)
        Operation.objects.filter(pk=operation.pk).update(note="written meanwhile")

    seen, its_host = locking.result()
    assert (seen.note, its_host.ironic.name) == ("written meanwhile", "ams-1")
