"""What a restored database may do, by our records alone."""

from datetime import timedelta

import pytest
from django.utils import timezone

from console.live.frames import read_batch
from inventory import events
from inventory.base.errors import Conflict, Forbidden
from inventory.metal3 import management_clusters
from inventory.models import Event, Host, Ironic, Operation, Restore, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.backup import restores
from inventory.services.backup.restore_comparison import compare_after_restore, protect_if_uncompared
from inventory.services.batches import batch_requests
from inventory.services.discovery.watched_hosts import WholeNode
from inventory.services.failover.auto_failover import consider_failover
from inventory.services.hosts.ownership import create_tombstone
from inventory.services.observing.observations import begin_listing
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches
from inventory.services.webhooks import deliveries
from tests.support.builders.clustered import as_running, ask, cluster, free_hosts
from tests.support.metal3.resources import IMAGE, Resource, host_in, kubeconfig
from workflows.metal3.controller import _generations
from workflows.observer.repairs import ironics_with_repairs


def restore_and_accept():
    restore = restores.begin_restore(timezone.now())
    restores.accept_restore(SYSTEM, restore.pk, {"despite_silence": True})
    Ironic.objects.update(status="up")


def test_rule_1_no_open_request_survives_and_no_node_that_one_was_building_gets_a_tombstone(records):
    source, target = records.ironic("ams-1"), records.ironic("ams-2")
    moving, waiting = (records.host(name, state="provisioned", ironic=source) for name in ("moving", "waiting"))
    records.request("migrate", moving, target=target.name)
    records.request("enroll", records.host("enrolling"))
    admit_queued()
    batch = batch_requests.request_batch(SYSTEM, {"kind": "deprovision", "hosts": [str(waiting.pk)]})

    restore_and_accept()
    feed_batches()

    batch.refresh_from_db()
    assert list(Operation.objects.values_list("state", "error_code")) == [("failed", "restored")] * 2
    assert (batch.state, batch.counts["failed"], Tombstone.objects.count()) == ("failed", 1, 0)
    assert Event.objects.filter(type="batch.failed").exists()


def compare(ironic, node_state, minutes_from_backup):
    listing, changed = begin_listing(ironic), timezone.now() + timedelta(minutes=minutes_from_backup)
    node = {"provision_state": node_state, "provision_updated_at": changed.isoformat()}
    for host in ironic.hosts.all() if node_state else ():
        listing.whole[str(host.node_uuid)] = WholeNode(node | {"instance_info": {}, "protected": False})
    compare_after_restore(listing)
    return [finding["kind"] for finding in Restore.objects.get().findings]


@pytest.mark.parametrize(
    ("state", "node_state", "minutes_from_backup", "found"),
    [
        ("provisioned", "active", -5, []),
        ("available", "available", 5, []),
        ("provisioned", "active", 5, ["redeployed"]),
        ("provisioned", "wait call-back", 5, ["redeployed"]),
        ("available", "rescue", 5, ["redeployed"]),
        ("failed", "active", -5, ["redeployed"]),
        ("available", None, 0, ["unverified"]),
    ],
)
def test_rule_1_a_host_that_may_be_in_another_use_is_protected(records, state, node_state, minutes_from_backup, found):
    host = records.host(state=state, ironic=records.ironic("ams-1"))
    restore_and_accept()

    assert compare(host.ironic, node_state, minutes_from_backup) == found
    assert Host.objects.get().protected == bool(found) == (Host.objects.get().generation > host.generation)


def test_rule_1_no_machine_is_enrolled_that_a_silent_ironic_may_have(records):
    heard, silent = records.ironic("ams-1"), records.ironic("ams-2", accepts_hosts=False)
    host = records.host()
    restore_and_accept()
    compare(heard, None, 0)
    asked = Operation.objects.filter(pk=records.request("enroll", host).pk)

    admit_queued()
    assert "Waiting for ams-2 to be compared" in asked.get().note
    silent.delete()
    admit_queued()
    assert asked.get().state == "running"


@pytest.mark.parametrize("owns_a_host", [True, False])
def test_a_restore_reaches_back_to_an_earlier_one_only_if_that_left_hosts_uncompared(records, owns_a_host):
    silent, long_ago = records.ironic("ams-1"), timezone.now() - timedelta(days=365)
    if owns_a_host:
        records.host(state="provisioned", ironic=silent)
    restores.accept_restore(SYSTEM, restores.begin_restore(long_ago).pk, {"despite_silence": True})

    assert (restores.begin_restore(timezone.now()).backup_taken_at == long_ago) == owns_a_host


def test_rule_1_a_host_that_leaves_a_silent_ironic_is_protected(records):
    silent, heard = (records.host(name, state="provisioned", ironic=records.ironic(name)) for name in ("a", "b"))
    restore_and_accept()
    compare(heard.ironic, "active", -5)

    protect_if_uncompared(silent)
    protect_if_uncompared(heard)

    assert list(Host.objects.filter(protected=True)) == [silent]
    assert [(each["kind"], each["name"]) for each in Restore.objects.get().findings] == [("unverified", "a")]


def test_rule_1_a_cluster_does_not_lift_the_protection_of_a_redeployed_host(records):
    free_hosts(records, each=1)
    deletion = ask("delete_cluster", as_running(cluster()), deprovision=True)
    restore_and_accept()
    compare(Ironic.objects.get(), "active", 5)

    with pytest.raises(Conflict, match="Protected: ams-r1-0"):
        retry_operation(SYSTEM, deletion.pk)


def test_a_cursor_from_the_lost_history_falls_into_a_gap_that_webhooks_step_over(records):
    records.ironic("ams-1")
    _, last_in_backup = events.kept_range()
    deliveries.queue_notices()

    restores.begin_restore(timezone.now() - timedelta(days=1))

    lost = last_in_backup + 1_000_000
    assert read_batch(lost).first > lost + 1
    assert deliveries.queue_notices() is False


def test_the_pause_holds_the_clean_up_automatic_failover_and_the_controller(records):
    standby = records.ironic("ams-2")
    ironic = records.ironic("ams-1", standby="ams-2", auto_failover=True, down_after_seconds=1)
    create_tombstone(records.host(state="provisioned", ironic=ironic), standby, 1)
    management_clusters.create_management_cluster(SYSTEM, {"name": "mgmt", "kubeconfig": kubeconfig()})
    assert ironics_with_repairs() and _generations()

    restore = restores.begin_restore(timezone.now())
    Ironic.objects.filter(pk=ironic.pk).update(status="down", failing_since="2020-01-01T00:00Z")

    assert (ironics_with_repairs(), _generations()) == (set(), {}) and "come from a backup" in consider_failover(ironic)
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
        management_clusters.create_management_cluster(SYSTEM, {"name": "m", "kubeconfig": kubeconfig()}),
        {"image": IMAGE},
    )
    resource.settle()

    restore_and_accept()
    resource.spec["image"] = IMAGE | {"url": "http://127.0.0.1/newer"}

    assert resource.settle() == ("provisioned", []) and Host.objects.get().state == "provisioned"
