"""A restored record follows its node on real Ironics, with no write to the BMC."""

from django.utils import timezone

from inventory.models import Drift, Host, Restore, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.backup import restores
from inventory.services.backup.restore_moves import accept_moves
from inventory.services.backup.restore_report import report_rows
from tests.support.waiting import wait_for


def test_rules_1_and_2_a_host_that_was_migrated_after_the_backup_is_accepted_where_it_is(fleet):
    _, standby = fleet.pair()
    [host] = fleet.running(1, labels={"role": "db"}, failure_domain="rack-7")
    backup = Host.objects.values("ironic", "epoch", "last_epoch").get()
    taken_at = timezone.now()
    fleet.run("migrate", host, target="ams-2")
    fleet.worker.stop()
    Host.objects.update(**backup)
    Tombstone.objects.all().delete()
    restore = restores.begin_restore(taken_at)
    fleet.worker.start()

    wait_for(Restore.objects.filter(uncompared=[]).exists)
    assert [(row.action, row.ironic) for row in report_rows(Restore.objects.get())] == [("accept_move", standby)]
    accept_moves(SYSTEM, restore.pk, {"hosts": [str(host.pk)]})
    restores.accept_restore(SYSTEM, restore.pk, {})
    wait_for(lambda: not Tombstone.objects.filter(cleared_at=None).exists() and not Drift.objects.exists())
    fleet.run("migrate", host, target="ams-1")

    now = fleet.fresh(host)
    assert (now.labels, now.failure_domain.name, now.state) == ({"role": "db"}, "rack-7", "provisioned")
    assert (fleet.node(host)["provision_state"], fleet.node(host, "ams-2"), fleet.log()) == ("active", None, [])


def test_a_node_keeps_a_bmc_password_that_is_newer_than_the_backup(fleet):
    fleet.ironic()
    host = fleet.host_in("enrolled")
    backup = Host.objects.values("bmc_password_sealed").get()
    fleet.run("rotate_bmc_password", host)
    wait_for(lambda: not fleet.fresh(host).bmc_edited)
    fleet.worker.stop()
    Host.objects.update(**backup)
    restore = restores.begin_restore(timezone.now())
    restores.accept_restore(SYSTEM, restore.pk, {"despite_silence": True})
    fleet.worker.start()

    fleet.edit(host, name="renamed")
    fleet.run("power", host, action="on")

    assert (fleet.node(host)["name"], fleet.node(host)["power_state"]) == ("renamed", "power on")
    assert not fleet.machine(host).bmc.accounts()["admin"].failed_logins
