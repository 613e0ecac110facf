"""What `configure` and `burn_in` plan and refuse, from the records alone."""

import pytest

from inventory.base.errors import Conflict, OperationFailed
from inventory.models import Event, Operation, Profile
from inventory.policy.access import SYSTEM
from inventory.policy.drift import node_agrees
from inventory.services.batches.batch_requests import request_batch, retry_batch
from inventory.services.batches.plans import plan_operation
from inventory.services.clusters.cluster_records import create_cluster
from inventory.services.hosts.new_disks import accept_new_disks, expire_moved_raid
from inventory.services.hosts.readings import Found, store_reading
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.builders.configured import MIRROR, NEW_BIOS, OFFERED, read_as, read_host, whole_profile
from tests.support.builders.inspected import SSD, inspect

pytestmark = pytest.mark.usefixtures("db")
BUILT = [{"raid_level": "1", "size_gb": 446}]


def plan(host, kind="configure", **params):
    return plan_operation(SYSTEM, {"kind": kind, "host": str(host.pk), "params": params})


def refused(host, kind="configure", **params):
    """Return the refusal, which the plan and the request must share."""
    with pytest.raises(Conflict) as of_plan:
        plan(host, kind, **params)
    with pytest.raises(Conflict) as of_request:
        fleet.ask(kind, host, **params)
    assert of_plan.value.detail == of_request.value.detail
    assert not Operation.objects.exists()
    return of_request.value


def test_the_plan_lists_only_what_differs_in_order_and_stores_nothing():
    host, _ = read_host(), whole_profile()

    whole = plan(host)
    without_raid = plan(read_as(host, raid=BUILT))
    nothing = plan(read_as(host, version="2.5", turbo="Off", raid=BUILT))

    assert [line.split()[:2] for line in whole["changes"]] == [["The", "firmware"], ["The", "BIOS"], ["RAID", "has"]]
    facts = [(each["reboots"], each["erases"], each["cancellable"]) for each in (whole, without_raid, nothing)]
    assert facts == [(True, True, False), (True, False, False), (False, False, True)]
    assert nothing["changes"] == []
    assert not Operation.objects.exists()


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"bios": {"turbo": "Off"}}, "no setting named turbo"),
        ({"bios": {"Turbo": "Fast"}}, "Off"),
        ({"bios": {"Delay": 5}}, "60"),
        ({"bios": {"Delay": "soon"}}, "Delay"),
        ({"bios": {"Model": "R2"}}, "read-only"),
        ({"firmware": [NEW_BIOS[0] | {"component": "nic:9"}]}, "no firmware for nic:9"),
        ({"raid": {"logical_disks": [{"raid_level": "1", "size_gb": "MAX"}]}}, "needs its controller"),
        ({"raid": {"logical_disks": [{"raid_level": "5", "size_gb": 9, "number_of_physical_disks": 2}]}}, "least 3"),
    ],
)
def test_rule_10_what_the_bmc_would_refuse_is_refused_first(params, words):
    refusal = refused(read_host(), **params)

    assert (refusal.code, words in refusal.detail) == ("invalid_setting", True), refusal.detail


@pytest.mark.parametrize(
    ("state", "ironic", "code", "words"),
    [
        (
            "available",
            {"drivers": {"redfish": OFFERED | {"firmware": ["no-firmware"]}}},
            "interface_missing",
            "enabled_",
        ),
        ("available", {"api_version": "1.81"}, "not_supported", "needs 1.86"),
        ("provisioned", {"api_version": "1.86"}, "not_supported", "needs 1.87"),
    ],
)
def test_rule_10_what_the_ironic_cannot_do_is_refused_first(state, ironic, code, words):
    host = read_host(state=state)
    fleet.observe_ironic("ams-1", **ironic)

    refusal = refused(host, firmware=NEW_BIOS)

    assert (refusal.code, words in refusal.detail) == (code, True)


def test_ipmi_a_missing_profile_and_a_failed_deployment_are_refused():
    assert "over IPMI" in refused(read_host("a", bmc_address="ipmi://127.0.0.1"), firmware=NEW_BIOS).detail
    assert refused(read_host("b")).code == "no_profile"
    assert refused(read_host("c", "failed", node_state="deploy failed"), firmware=NEW_BIOS).code == "wrong_state"


@pytest.mark.parametrize(
    ("facts", "code"), [({"state": "provisioned"}, "wrong_state"), ({"protected": True}, "protected")]
)
def test_rule_1_raid_is_refused_on_a_running_or_protected_host_and_the_rest_is_not(facts, code):
    host, _ = read_host(**facts), whole_profile()

    assert {refused(host, **params).code for params in ({"parts": ["raid", "bios"]}, {"raid": MIRROR})} == {code}
    assert refused(host, "burn_in", burn_in={"disk_seconds": 60}).code == code

    operation = fleet.ask("configure", host)
    assert "RAID is left out" in operation.plan["notes"][0]
    assert not operation.steps.filter(name="build_raid").exists()


def test_rule_1_nothing_is_erased_unless_the_accepted_plan_said_so():
    host, _ = read_host(), whole_profile()
    assert refused(host, erase=False).code == "would_erase"
    operation = fleet.run_steps(fleet.ask("configure", read_as(host, raid=BUILT)), until="build_raid")

    with pytest.raises(OperationFailed):
        progress.commit_intent(operation.pk, "build_raid", "clean", [], erases=True)
    fleet.fail_at(operation, "build_raid")
    read_as(host)

    with pytest.raises(Conflict, match="would now erase"):
        retry_operation(SYSTEM, operation.pk)


def test_rule_1_a_batch_keeps_the_plans_that_it_was_accepted_with_and_so_does_its_retry():
    host, profile = read_as(read_host(), raid=BUILT), whole_profile()
    batch = request_batch(SYSTEM, {"kind": "configure", "hosts": [str(host.pk)]})
    Profile.objects.filter(pk=profile.pk).update(raid={"logical_disks": []})

    feed_batches()

    operation = Operation.objects.get()
    assert (operation.plan["erases"], operation.plan["wanted"]["raid"]) == (False, MIRROR)
    fleet.fail_at(operation, "flash")
    feed_batches()
    for _ in range(2):
        batch = retry_batch(SYSTEM, batch.pk)
        assert batch.items.get().error_code == "plan_changed"
        feed_batches()


def test_rule_1_a_batch_s_retry_does_not_erase_a_host_that_had_no_plan():
    batch = request_batch(SYSTEM, {"kind": "configure", "hosts": [str(read_host().pk)]})
    assert batch.items.get().error_code == "no_profile"
    feed_batches()
    whole_profile()

    assert retry_batch(SYSTEM, batch.pk).items.get().error_code == "plan_changed"


@pytest.mark.parametrize(
    ("state", "turbo", "allowed"),
    [("provisioned", "Off", False), ("available", "On", False), ("provisioned", "On", True)],
)
def test_rule_1_a_retry_reboots_a_running_system_only_if_the_first_plan_did(state, turbo, allowed):
    host = read_as(read_host(state=state), turbo=turbo)
    batch = request_batch(SYSTEM, {"kind": "configure", "hosts": [str(host.pk)], "params": {"bios": {"Turbo": "Off"}}})
    feed_batches()
    operation = Operation.objects.get()
    fleet.fail_at(operation, "read_configuration")
    feed_batches()
    read_as(fleet.observe_host(host, state="provisioned"))

    assert bool(retry_batch(SYSTEM, batch.pk).items.get().error_code) != allowed
    if allowed:
        assert retry_operation(SYSTEM, operation.pk).plan["reboots"]
    else:
        with pytest.raises(Conflict, match="would now reboot"):
            retry_operation(SYSTEM, operation.pk)


def test_rule_9_volumes_from_before_a_move_are_unknown_after_a_failed_rebuild():
    host = read_as(read_host(), raid=BUILT)
    moved = fleet.observe_host(host, epoch=host.epoch + 1)
    assert store_reading(moved, Found()).raid == BUILT

    expire_moved_raid(moved)

    assert store_reading(moved, Found()).raid is None


def test_rule_6_events_mask_the_query_of_a_requested_firmware_url():
    signed = [NEW_BIOS[0] | {"url": "http://127.0.0.1:1/bios.bin?sig=marker"}]
    request_batch(SYSTEM, {"kind": "configure", "hosts": [str(read_host().pk)], "params": {"firmware": signed}})
    feed_batches()

    logged = str(list(Event.objects.values("data", "changes")))
    assert "bios.bin" in logged and "marker" not in logged
    assert Operation.objects.get().params["firmware"] == signed


def test_a_flash_cannot_be_cancelled_once_it_is_sent_and_what_follows_can():
    operation = fleet.run_steps(fleet.ask("configure", read_host(), firmware=NEW_BIOS), until="flash")
    progress.commit_intent(operation.pk, "flash", "clean", [], erases=False)

    with pytest.raises(Conflict, match="cannot be cancelled"):
        cancel_operation(SYSTEM, operation.pk)
    progress.finish_step(operation.pk, "flash", "", {})

    assert cancel_operation(SYSTEM, operation.pk).ending == "cancelled"


def test_quorum_holds_back_only_a_plan_that_reboots():
    host = read_host(state="provisioned", power="on")
    create_cluster(SYSTEM, {"name": "k", "machines": [{"host": str(host.pk), "role": "control_plane"}]})

    assert refused(host, bios={"Turbo": "Off"}).code == "quorum"
    assert fleet.ask("configure", host, bios={"Turbo": "On"}).state == "queued"


def test_a_failed_service_is_no_drift_and_holds_back_a_migration():
    host = read_host(state="provisioned", node_state="service failed")

    with pytest.raises(Conflict, match="a change may be pending"):
        fleet.ask("migrate", host, target=fleet.make_ironic("ams-2").name)
    assert plan(host, parts=[])["reboots"]
    assert node_agrees("provisioned", "service failed")
    assert not any([node_agrees("provisioned", "manageable"), node_agrees("available", "service failed")])


@pytest.mark.parametrize(
    ("hints", "volume", "expected"),
    [
        ({"serialNumber": "gone"}, {"size_gb": "MAX"}, {}),
        ({"serialNumber": SSD["serial"]}, {"size_gb": "MAX"}, {"serialNumber": SSD["serial"]}),
        ({"serialNumber": SSD["serial"]}, {"size_gb": "MAX", "controller": "software"}, {"deviceName": "/dev/md0"}),
        ({"deviceName": "/dev/sda"}, {"size_gb": "MAX", "controller": "software", "volume_name": "os"}, {}),
    ],
)
def test_root_device_hints_are_fitted_to_the_new_volumes(hints, volume, expected):
    host = inspect(read_host(root_device=hints))

    said = accept_new_disks(host, [volume])

    assert (host.root_device, bool(said)) == (expected, expected != hints)
