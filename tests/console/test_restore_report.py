"""After a restore, each host has one row and one action, which keeps its record."""

import re

import pytest

from inventory.base.errors import Conflict
from inventory.models import Drift, Event, Ironic, Operation, Tombstone
from inventory.nodes.node_fields import MOVING, STALE_COPY
from inventory.policy.actions import ACTIONS
from inventory.policy.refusals import state_refusal
from inventory.services.hosts import ownership
from inventory.services.operations import progress
from tests.support.builders import fleet
from tests.support.builders.restored import answers, fresh, node_of, placed, restore_now
from tests.support.builders.shown_clusters import HARDWARE, confirm
from tests.support.web.clients import client_for, problem


@pytest.fixture
def old(db):
    return fleet.make_ironic("ams-1")


@pytest.fixture
def new(db):
    return fleet.make_ironic("ams-2")


def rows(api, restore):
    return api.get(f"/api/v1/restores/{restore.pk}/hosts/").json()["results"]


def actions(api, restore):
    return [(row["name"], row["action"], row["ironic"]) for row in rows(api, restore)]


def accept(api, restore, *hosts):
    body = {"hosts": [str(host.pk) for host in hosts]}
    return api.post(f"/api/v1/restores/{restore.pk}/accept-moves/", body, format="json")


def held(reason):
    return {"maintenance": True, "maintenance_reason": reason}


def test_rule_1_accepting_a_move_keeps_the_record_and_asks_nothing_of_an_ironic(admin_client, old, new):
    host = placed("db-1", old, hardware=HARDWARE, image_name="debian")
    restore_now()
    answers(old)
    answers(new, node_of(host, 2))

    page = admin_client.get("/restore/").text
    assert page.count(">db-1</a>") == 1 and "It was moved from ams-1 to ams-2 after the backup, and is running" in page
    assert confirm(admin_client, admin_client.get(f"/restore/moves/?hosts={host.pk}"), why="CHG-7").status_code == 302
    answers(old)
    answers(new, node_of(host, 2))

    now = fresh(host)
    assert (now.ironic, now.epoch, now.state, now.protected) == (new, 2, "provisioned", True)
    assert (now.failure_domain.name, now.labels, now.hardware) == ("rack-7", {"role": "db"}, HARDWARE)
    assert (now.bmc_password, now.image_name) == (fleet.BMC_PASSWORD, "debian")
    assert not Drift.objects.exists() and not Operation.objects.exists()
    assert Event.objects.get(type="host.owner_changed").reason == "CHG-7"
    assert "admin accepted that it is in ams-2 now" in admin_client.get("/restore/").text


def test_rule_2_accepting_a_failover_has_every_older_node_fenced(api, old, new):
    host, between = placed("db-1", old), fleet.make_ironic("ams-3")
    restore = restore_now()
    answers(between, node_of(host, 2))
    answers(new, node_of(host, 3))

    [row] = rows(api, restore)
    assert row["ironic"] == "ams-2" and "Keep ams-1 stopped" in row["advice"]
    assert accept(api, restore, host).status_code == 204

    assert set(Tombstone.objects.values_list("ironic__name", "epoch")) == {("ams-1", 1), ("ams-3", 2)}
    problem(accept(api, restore, host), 409, "wrong_state")


@pytest.mark.parametrize("kind", ["restore_node", "rehome", "migrate", "power", "deprovision"])
def test_rule_2_nothing_works_from_the_record_of_a_host_that_has_moved(old, new, kind):
    host = placed("db-1", old)
    restore_now()
    answers(old)
    answers(new, node_of(host, 2))

    assert state_refusal(ACTIONS[kind], fresh(host)).code == "moved"


def test_rule_2_a_missing_node_is_recovered_only_once_every_ironic_has_answered(api, old, new):
    host = placed("db-1", old)
    restore = restore_now()
    answers(old)
    assert actions(api, restore) == [("db-1", "wait", "ams-1")]
    assert "may have moved to ams-2" in state_refusal(ACTIONS["restore_node"], fresh(host)).detail

    answers(new)
    assert actions(api, restore) == [("db-1", "recover", "ams-1")]
    assert state_refusal(ACTIONS["restore_node"], fresh(host)) is None


@pytest.mark.parametrize(
    ("old_has_it", "copy"),
    [
        (True, held(MOVING)),
        (False, held(STALE_COPY)),
        (False, held(MOVING) | {"provision_state": "manageable"}),
        (False, {"extra": {"ironyard": {"host": "someone else's", "epoch": 2}}}),
        (False, {"extra": {}}),
    ],
)
def test_rule_2_a_node_that_never_took_over_cannot_be_accepted(api, old, new, old_has_it, copy):
    host = placed("db-1", old)
    restore = restore_now()
    answers(old, *[node_of(host, 1)] * old_has_it)
    answers(new, node_of(host, 2) | copy)

    assert actions(api, restore) == [("db-1", "check", "ams-1")]
    problem(accept(api, restore, host), 409, "wrong_state")
    assert state_refusal(ACTIONS["restore_node"], fresh(host)).code == "duplicate"


def test_a_host_that_moved_away_and_back_is_described_without_stamps_or_epochs(api, admin_client, old):
    host = placed("db-1", old, node_state="active", power="on")
    restore = restore_now()
    answers(old, node_of(host, 3))

    page = admin_client.get("/restore/").text
    assert actions(api, restore) == [("db-1", "accept_move", "ams-1")]
    assert "moved back to ams-1" in page and "at epoch" not in page and "stamped" not in page
    assert accept(api, restore, host).status_code == 204
    assert (fresh(host).epoch, Tombstone.objects.count(), Drift.objects.count()) == (3, 0, 0)


def test_a_tombstone_in_the_backup_does_not_hide_a_node_that_has_moved_back(api, old, new):
    host = placed("db-1", old)
    ownership.create_tombstone(host, new, 0)
    restore = restore_now()
    answers(old)
    for _ in range(2):
        answers(new, node_of(host, 2))

    assert actions(api, restore) == [("db-1", "accept_move", "ams-2")]


def test_rule_1_a_host_that_was_enrolled_and_deployed_since_is_accepted_as_running(api, old):
    host = fleet.make_host("late")
    restore = restore_now()
    answers(old, node_of(host, 1, instance_info={"root_device": {"serial": "s== A"}}))

    assert accept(api, restore, host).status_code == 204

    assert (fresh(host).state, fresh(host).archive.deployment) == ("provisioned", {"root_device": {"serial": "s== A"}})
    with pytest.raises(Conflict, match="is protected"):
        fleet.ask("deprovision", host)


def test_a_moved_host_with_another_image_does_not_keep_the_old_one(api, old, new):
    host = placed("db-1", old, image_name="debian")
    restore = restore_now()
    answers(new, node_of(host, 2, instance_info={"image_source": "http://127.0.0.1:1/other?marker-signature"}))
    assert "marker" not in repr(Drift.objects.get().newer_node)

    assert accept(api, restore, host).status_code == 204

    assert fresh(host).image_name is None and "does not know of" in rows(api, restore)[0]["summary"]


def test_moves_are_accepted_all_or_none_and_only_as_they_were_checked(api, admin_client, old, new):
    first, second, rewired = (placed(name, old) for name in ("db-1", "db-2", "db-3"))
    restore = restore_now()
    other_bmc = {"redfish_address": "https://127.0.0.1:2", "redfish_system_id": "/redfish/v1/Systems/1"}
    answers(new, node_of(first, 2), node_of(second, 2), node_of(rewired, 2, driver_info=other_bmc))

    problem(accept(api, restore, first, rewired), 409, "bmc_differs")
    problem(accept(client_for("olga", "operator"), restore, first), 403)
    Ironic.objects.filter(pk=new.pk).update(failing_since=restore.restored_at)
    problem(accept(api, restore, first), 409, "ironic_unavailable")
    Ironic.objects.filter(pk=new.pk).update(failing_since=None)
    shown = admin_client.get("/restore/moves/")
    assert [confirm(admin_client, shown).status_code for _ in range(2)] == [302, 302]

    assert [fresh(host).ironic for host in (first, second, rewired)] == [new, new, old]


def test_rule_1_no_page_advises_erasing_a_host_whose_deployment_ended_after_the_backup(api, admin_client, old):
    host = placed("db-1", old, "available")
    operation = fleet.run_steps(fleet.ask("provision", host, image=fleet.make_image().name), until="deploy")
    progress.commit_intent(operation.pk, "deploy", "active", None, erases=True)
    restore = restore_now()

    def advises_erasing():
        pages = [admin_client.get(path).text for path in ("/", "/restore/", f"/hosts/{host.pk}/")]
        return re.findall(r".{0,80}(?:Clean, provision|cleaned or provisioned|Clean it).{0,80}", "".join(pages))

    assert actions(api, restore) == [("db-1", "wait", "ams-1")] and not advises_erasing()
    answers(old, node_of(host, 1))
    assert actions(api, restore) == [("db-1", "adopt", "ams-1")] and not advises_erasing()


def test_rule_2_recover_does_not_offer_a_host_that_lives_in_another_ironic(admin_client, old, new):
    host = placed("db-1", old)
    restore_now()
    answers(old)
    answers(new, node_of(host, 2))

    page = admin_client.get("/ironics/ams-1/recover/").text

    assert "is in ams-2 now" in page and "Will be rebuilt" not in page


def test_rule_2_an_ironic_is_not_compared_until_a_move_to_it_is_reported(api, old, new, monkeypatch):
    host = placed("db-1", old)
    restore = restore_now()
    answers(old)
    with monkeypatch.context() as locked:
        locked.setattr("inventory.services.observing.observations.try_lock_hosts", lambda ids: [])
        answers(new, node_of(host, 2))
    assert actions(api, restore) == [("db-1", "wait", "ams-1")]

    answers(new, node_of(host, 2))
    assert actions(api, restore) == [("db-1", "accept_move", "ams-2")]
