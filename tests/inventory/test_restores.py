"""What a restored database may do, by our records alone."""

import pytest
from django.utils import timezone

from inventory.access import SYSTEM
from inventory.errors import Conflict, Forbidden
from inventory.models import Host, Ironic, Operation, Restore, Tombstone
from inventory.services import batches, management, restores
from inventory.services.admission import admit_queued
from inventory.services.auto_failover import consider_failover
from inventory.services.batch_feed import feed_batches
from inventory.services.ownership import bury
from tests.metal3.test_turns import IMAGE, Resource, host_in, kubeconfig
from workflows.metal3.controller import _editions
from workflows.observer.chores import ironics_with_chores


def restore_and_accept():
    restore = restores.begin_restore(timezone.now())
    restores.accept_restore(SYSTEM, restore.pk, {"despite_silence": True})
    Ironic.objects.update(status="up")


def test_rule_1_no_open_request_survives_and_no_node_that_one_was_building_is_buried(records):
    source, target = records.ironic("ams-1"), records.ironic("ams-2")
    moving, waiting = (records.host(name, state="provisioned", ironic=source) for name in ("moving", "waiting"))
    records.request("migrate", moving, target=target.name)
    records.request("enroll", records.host("enrolling"))
    admit_queued()
    batch = batches.request_batch(SYSTEM, {"kind": "deprovision", "hosts": [str(waiting.pk)]})

    restore_and_accept()
    feed_batches()

    batch.refresh_from_db()
    assert list(Operation.objects.values_list("state", "error_code")) == [("failed", "restored")] * 2
    assert (batch.state, batch.counts["failed"], Tombstone.objects.count()) == ("failed", 1, 0)


def test_the_pause_holds_the_clean_up_automatic_failover_and_the_controller(records):
    standby = records.ironic("ams-2")
    ironic = records.ironic("ams-1", standby="ams-2", auto_failover=True, down_after_seconds=1)
    bury(records.host(state="provisioned", ironic=ironic), standby, 1)
    management.create_management_cluster(SYSTEM, {"name": "mgmt", "kubeconfig": kubeconfig()})
    assert ironics_with_chores() and _editions()

    restore = restores.begin_restore(timezone.now())
    Ironic.objects.filter(pk=ironic.pk).update(status="down", failing_since="2020-01-01T00:00Z")

    assert (ironics_with_chores(), _editions()) == (set(), {}) and "come from a backup" in consider_failover(ironic)
    with pytest.raises(Forbidden):
        restores.accept_restore(records.operator("olga", "ams"), restore.pk, {})
    with pytest.raises(Conflict, match="lacks ams-1, ams-2"):
        restores.accept_restore(SYSTEM, restore.pk, {})


def test_work_on_an_ironic_that_was_silent_waits_until_it_is_compared(records):
    host = records.host(state="provisioned", ironic=records.ironic("ams-1"))
    restore_and_accept()
    asked = Operation.objects.filter(pk=records.request("deprovision", host).pk)

    admit_queued()
    assert "to be compared" in asked.get().note
    Restore.objects.update(uncompared=[])
    admit_queued()
    assert asked.get().state == "running"


def test_rule_1_a_resource_whose_image_changed_after_the_backup_does_not_deprovision(records):
    records.ironic("ams-1")
    host_in("provisioned", image_name="os")
    resource = Resource(
        management.create_management_cluster(SYSTEM, {"name": "m", "kubeconfig": kubeconfig()}), {"image": IMAGE}
    )
    resource.settle()

    restore_and_accept()
    resource.spec["image"] = IMAGE | {"url": "http://127.0.0.1/newer"}

    assert resource.settle() == ("provisioned", []) and Host.objects.get().state == "provisioned"
