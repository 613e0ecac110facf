import json
import os
import uuid
from datetime import timedelta

from cryptography.fernet import Fernet
from django.db import connection
from django.utils import timezone

from deploy.doctor import ironics, records
from deploy.doctor.findings import guarded
from inventory.metal3 import management_clusters
from inventory.models import Heartbeat, Host, Ironic, KeyCheck, Restore
from inventory.services import workers
from inventory.services.backup import keys
from tests.support.builders import fleet, managed
from tests.support.installation import run_ironyard
from tests.support.receiver import Receiver
from workflows.ironic.transport import Transport


def doctor(**variables):
    ours = {name: value for name, value in os.environ.items() if name.startswith("IRONYARD_")}
    result = run_ironyard("doctor", "--json", **ours | variables)
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ok"]), result.stderr
    assert all(each["remedy"] for each in report["findings"] if each["status"] in ("fault", "advice"))
    return {each["check"]: each["status"] for each in report["findings"]}


def statuses(findings):
    return [(each.check, each.status) for each in findings]


def test_a_sound_installation_passes_with_advice(subprocesses, transactional_db, temporal):
    workers.beat(uuid.uuid4(), "worker")
    # A real worker would go on beating, however long the command takes to start.
    Heartbeat.objects.update(seen_at=timezone.now() + timedelta(hours=1))
    where = "postgresql://{USER}@/{NAME}?host={HOST}&port={PORT}".format(**connection.settings_dict)
    found = doctor(IRONYARD_DATABASE_URL=where, IRONYARD_TEMPORAL_ADDRESS=temporal.address)
    assert found == dict.fromkeys(["database", "temporal", "key", "worker", "restore"], "ok") | {"ironics": "advice"}
    assert not KeyCheck.objects.exists()


def test_temporal_is_checked_though_the_database_is_down(subprocesses):
    found = doctor(IRONYARD_DATABASE_URL="postgresql://u:p@127.0.0.1:1/ironyard")
    assert (found["database"], found["temporal"], found["worker"]) == ("fault", "fault", "skipped")


def test_a_directory_with_no_installation_is_a_fault_and_is_not_created(subprocesses, tmp_path):
    assert doctor(IRONYARD_DATA_DIR=str(tmp_path / "none")) == {"database": "fault"}
    assert not (tmp_path / "none").exists()


def test_a_wrong_key_and_a_secret_that_no_key_opens_are_faults(db, settings):
    fleet.make_host()
    keys.require_right_key()
    Host.objects.update(bmc_password_sealed=Fernet(Fernet.generate_key()).encrypt(b'"x"').decode())
    assert "1 in inventory_host.bmc_password" in next(records.key()).detail
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode()]
    assert "not the one" in next(records.key()).detail


def test_no_worker_a_pending_restore_and_a_management_cluster_that_is_down_are_faults(db):
    Restore.objects.create(backup_taken_at=timezone.now(), closed_operations=0, uncompared=[])
    management_clusters.record_status(managed.make_management("hub"), "down", "Refused.")
    found = statuses([*records.worker("Start one."), *records.restore(), *records.management_clusters()])
    assert found[:3] == [("worker", "fault"), ("restore", "fault"), ("management cluster hub", "fault")]


def test_a_check_that_breaks_is_a_fault():
    assert statuses(guarded("odd", lambda: 1 / 0)) == [("odd", "fault")]


def test_rule_4_ironics_are_called_at_once_and_none_holds_the_doctor(db):
    with Receiver() as server:
        for name in ("hang", "trickle"):
            Ironic.objects.filter(pk=fleet.make_ironic(name).pk).update(url=f"{server.url}/{name}")
        fleet.make_ironic("unplugged")
        found = {each.check: each.detail for each in ironics.check(timeout=1)}

    assert found["ironic hang"] == found["ironic trickle"] == "It did not answer within 1 s."
    assert found["ironic unplugged"] == "Cannot connect to unplugged: Connection refused."
    assert "forces" in found["ironics"]


def test_an_ironics_version_drivers_database_standby_and_hosts_are_checked(db, monkeypatch):
    def call(self, method, path, **_):
        assert method == "GET"
        drivers = [] if self.name == "bare" else [{"name": "redfish"}]
        return {"version": {"version": "1.50" if self.name == "old" else "1.99"}, "nodes": [], "drivers": drivers}

    monkeypatch.setattr(Transport, "call", call)
    fleet.make_ironic("bare"), fleet.make_ironic("wiped")
    wiped = fleet.observe_ironic("wiped", standby=fleet.make_ironic("old"), auto_failover=True)
    fleet.make_host(state="provisioned", ironic=wiped, node_uuid=uuid.uuid4(), bmc_password="")

    lines = "\n".join(f"{each.status} {each.check}: {each.detail}" for each in ironics.check())
    for expected in (
        "fault ironic bare: It offers no driver",
        "fault ironic old: old offers API 1.50",
        "ok ironic wiped: It answers with API 1.99, and offers redfish",
        "fault ironic wiped: It has lost its database",
        "fault ironic wiped: Its standby old is not ready",
        "advice ironic wiped: Without a BMC password or another secret, these hosts cannot be moved or recovered: "
        "web-1",
    ):
        assert expected in lines
