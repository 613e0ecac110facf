"""What goes on, and what is refused, while another transaction holds locks."""

import uuid

import pytest

from deploy.database import base
from inventory.base.connections import release_connection
from inventory.base.errors import Conflict
from inventory.models import Drift, Host, Intake
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.batches import batch_requests
from inventory.services.discovery import discovery_rules
from inventory.services.discovery.apply_rules import advance_intakes
from inventory.services.discovery.watched_hosts import WholeNode
from inventory.services.hosts import host_records
from inventory.services.imports import host_import
from inventory.services.imports.import_report import ImportRefused
from inventory.services.ironics import ironic_records
from inventory.services.observing import observations
from tests.support.builders.by_hand import dispatch, fresh, open_operation, open_operations
from tests.support.builders.failovers import at_fence, finish_move, past_fence
from tests.support.builders.files import mac, row, table
from tests.support.builders.records import Records
from tests.support.holding import held_import, holding
from tests.support.web.clients import client_for, problem
from workflows.observer import repairs


@pytest.fixture
def records(transactional_db):
    return Records()


@pytest.fixture
def main(records):
    return records.ironic("main", standby=records.ironic("standby").name)


def relabelled(*names):
    return [{"name": name, "labels": '{"imported": "yes"}'} for name in names]


def test_rule_11_admission_and_the_feed_pass_over_a_locked_host_and_come_back(records, main):
    made = {name: records.host(name, state="available", ironic=main) for name in "abcd"}
    for name in "ab":
        records.request("clean", made[name])
    batch = batch_requests.request_batch(SYSTEM, {"kind": "clean", "hosts": [str(made[name].pk) for name in "cd"]})

    with holding(lambda: host_records.lock_hosts([made["a"].pk, made["c"].pk])):
        dispatch()

        assert open_operations() == {"a": "queued", "b": "running", "d": "running"}
        assert ("locked a" in open_operation("a").note, "locked c" in fresh(batch).note) == (True, True)
    dispatch()
    assert open_operations() == dict.fromkeys("abcd", "running")


def test_rule_11_a_failover_moves_a_host_that_an_import_lists_and_both_changes_stand(records, main, monkeypatch):
    host = records.host("a", state="provisioned", ironic=main)

    with held_import(monkeypatch, table(*relabelled("a"), row(1)), at_host="web-1") as importing:
        past_fence(at_fence(records, main))
        finish_move("a")
        moved = fresh(host)

        assert importing.finish().counts["changed"] == 1
    host = fresh(host)
    assert (host.ironic, host.epoch, host.labels) == (main.standby, moved.epoch, {"imported": "yes"})
    assert host.version > moved.version


def test_rule_1_an_import_checks_a_row_again_if_its_host_has_changed_meanwhile(records, main, monkeypatch):
    host = records.host("a", boot_mac=mac(7))

    with held_import(monkeypatch, table({"name": "a", "boot_mac": mac(8)}, row(1)), at_host="web-1") as importing:
        records.request("enroll", host)

        with pytest.raises(ImportRefused, match="cannot change while enroll"):
            importing.finish()
    assert list(Host.objects.values_list("name", "boot_mac")) == [("a", mac(7))]


def test_rule_11_an_import_rolls_back_whole_for_a_failover_of_hosts_that_it_has_locked(records, main, monkeypatch):
    monkeypatch.setattr(host_import, "_ROWS_A_STATEMENT", 1)
    first = min((records.host(name, state="provisioned", ironic=main) for name in "ab"), key=lambda host: host.pk)

    with held_import(monkeypatch, table(*relabelled("a", "b"), row(1)), at_host=first.name) as importing:
        at_fence(records, main)

        with pytest.raises(ImportRefused, match="failover of main") as refused:
            importing.finish()
    assert refused.value.code == "recovery_running"
    assert list(Host.objects.values_list("labels", flat=True)) == [{}, {}]


def test_rule_11_a_long_edit_of_many_hosts_gives_way_to_their_failover(records, main, monkeypatch):
    monkeypatch.setattr(host_records, "_EDITS_BETWEEN_CHECKS", 2)
    ids = [str(records.host(name, state="provisioned", ironic=main).pk) for name in "abc"]
    at_fence(records, main)

    with pytest.raises(Conflict, match="failover of main"):
        host_records.set_credentials(SYSTEM, {"hosts": ids, "bmc_username": "many", "bmc_password": "p"})
    host_records.set_credentials(SYSTEM, {"hosts": ids[:2], "bmc_username": "few", "bmc_password": "p"})

    assert list(Host.objects.order_by("name").values_list("bmc_username", flat=True)) == ["few", "few", "u"]


def test_an_import_holds_up_only_changes_of_hosts_and_those_time_out(records, main, monkeypatch):
    client, host = client_for("ada", "admin"), records.host()

    with held_import(monkeypatch, table(row(1)), at_host="web-1"):
        monkeypatch.setattr(base, "LOCK_TIMEOUT_SECONDS", 0.2)
        release_connection()
        ironic_records.edit_ironic(SYSTEM, "main", {"max_operations": 7})
        images.delete_image(SYSTEM, "os")
        records.operator("olga", "ams")

        reply = client.patch(f"/api/v1/hosts/{host.pk}/", {"protected": True}, format="json")

        assert ("import" in problem(reply, 503, "locked")["detail"], reply["Retry-After"]) == (True, "10")
    assert client.patch(f"/api/v1/hosts/{host.pk}/", {"protected": True}, format="json").status_code == 200


def node(node_uuid, name, power="power on"):
    fields = {"provision_state": "active", "power_state": power, "maintenance": False, "maintenance_reason": None}
    return {"uuid": str(node_uuid), "name": name, "driver": "redfish", "driver_info": {}, "properties": {}} | fields


def test_the_observer_goes_on_during_an_import_and_still_reports_a_duplicate(records, main, monkeypatch):
    a, b = (records.host(name, state="provisioned", ironic=main, boot_mac=mac(ord(name))) for name in "ab")
    new_nodes = [
        WholeNode(node(uuid.uuid4(), "stranger")),
        WholeNode(node(uuid.uuid4(), "twin"), [{"address": b.boot_mac, "pxe_enabled": True}]),
    ]

    def poll():
        listing = observations.begin_listing(main)
        listing.whole = {each.node["uuid"]: each for each in new_nodes}
        nodes = [node(a.node_uuid, "a"), node(b.node_uuid, "b"), *(each.node for each in new_nodes)]
        listing.nodes = {each["uuid"]: each for each in nodes}
        observations.record_listing(listing)
        return dict(Host.objects.values_list("name", "power"))

    with held_import(monkeypatch, table(*relabelled("a")), at_host="a"):
        assert poll() == {"a": None, "b": "on"}
        assert list(Drift.objects.values_list("kind", "host")) == [("duplicate", b.pk)]
    assert poll() == {"a": "on", "b": "on", "stranger": "on"}


def test_rule_11_a_discovery_rule_waits_for_an_import_without_stopping_the_feed(records, main, monkeypatch, caplog):
    rule = discovery_rules.create_rule(SYSTEM, {"name": "all", "site": "ams", "action": "enroll"})
    Intake.objects.create(host=records.host(), rule=rule)

    with held_import(monkeypatch, table(row(1)), at_host="web-1"):
        advance_intakes()
        assert (open_operations(), caplog.text) == ({}, "")
    advance_intakes()
    assert open_operations() == {"h": "queued"}


def test_the_observer_passes_on_the_edits_of_hosts_that_are_not_locked(records, main, monkeypatch):
    locked, free = (records.host(name, state="provisioned", ironic=main) for name in "ab")
    Host.objects.update(generation=5)
    passed_on = []
    monkeypatch.setattr(repairs, "_pass_on_edits", lambda ironic, host: passed_on.append(host))

    with holding(lambda: host_records.lock_host(locked.pk)):
        repairs.run_repairs(main)

    assert passed_on == [free]
