"""Moves that overlap with a failover, or with a stalled attempt of their own."""

import pytest

from inventory.base.errors import OperationOver
from inventory.models import Ironic
from inventory.services.failover import evacuation
from inventory.services.operations import progress
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.stepping import poll
from workflows.ironic.transport import Transport


@pytest.fixture
def host(records):
    records.ironic("target", standby=records.ironic("standby").name)
    return records.host(state="provisioned", ironic=records.ironic("source"))


def migrate(records, host, until):
    migration = records.request("migrate", host, target="target")
    dispatch()
    run_steps(migration, until=until)
    return fresh(migration)


def fence_target(records):
    failover = records.request_of("failover", Ironic.objects.get(name="target"))
    dispatch()
    run_steps(failover, until="interrupt")
    return failover


def test_rule_5_a_stalled_rollback_writes_nothing_once_its_operation_has_ended(records, host, monkeypatch):
    migration = migrate(records, host, until="verify_copy")
    progress.begin_rollback(migration.pk, "failed", "bmc_failed", "The BMC refused.")
    stamp = {"host": str(host.pk), "epoch": migration.new_epoch}
    copy = {"uuid": str(host.node_uuid), "provision_state": "enroll", "maintenance": True, "extra": {"ironyard": stamp}}
    writes = []

    def answer_late(transport, method, path, body=None, **options):
        if method == "GET":
            progress.end_operation(migration.pk)
        else:
            writes.append((method, path))
        return copy

    monkeypatch.setattr(Transport, "call", answer_late)

    with pytest.raises(OperationOver):
        poll(migration, "drop_copy")
    assert writes == []


def test_rule_2_a_failover_rolls_back_a_migration_into_the_fenced_ironic(records, host):
    migration = migrate(records, host, until="adopt_copy")

    evacuation.interrupt_operations(fence_target(records))

    with pytest.raises(OperationOver, match="target is being failed over"):
        poll(migration, "switch_owner")
    assert progress.begin_rollback(migration.pk, "failed", "", "") == ["drop_copy", "unfence_source"]
    assert progress.end_operation(migration.pk).error_code == "target_fenced"
    assert fresh(host).ironic.name == "source"


def test_a_failover_closes_a_queued_migration_into_the_fenced_ironic(records, host):
    failover = fence_target(records)
    migration = records.request("migrate", host, target="target")

    evacuation.interrupt_operations(failover)

    assert (fresh(migration).state, fresh(host).operation) == ("failed", None)
