from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.base.errors import Conflict, Forbidden, NotFound
from inventory.models import Batch, Event, Grant, Host, Ironic, Operation
from inventory.policy.access import SYSTEM, Actor
from inventory.services.batches import batch_requests
from inventory.services.batches.batch_queries import HeldUp, unstarted_items
from inventory.services.hosts import host_records
from inventory.services.operations import progress
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.by_hand import dispatch, fail, fresh, open_operation, open_operations, side_by_side, succeed


def running(records, names, **ironic):
    owner = records.ironic("ams-1", **ironic)
    return [records.host(name, state="provisioned", ironic=owner) for name in names]


def ask(members, kind="power", params=None, actor=SYSTEM, key=None, **options):
    params = params or {"power": {"action": "reboot"}, "rebuild": {"image": "os"}}.get(kind)
    request = {"kind": kind, "hosts": [str(host.pk) for host in members], "params": params, **options}
    return batch_requests.request_batch(actor, request, key=key)


def outcomes(batch):
    return {item.subject_name: item.error_code or item.state for item in batch.items.all()}


def hours_ago(hours):
    return timezone.now() - timedelta(hours=hours)


def test_hosts_go_in_the_order_given_and_no_more_at_once_than_the_concurrency(records):
    batch = ask(running(records, "cadb"), concurrency=2)
    dispatch()
    assert set(open_operations()) == {"c", "a"}
    succeed("a")
    assert set(open_operations()) == {"c", "d"}
    succeed("c", "d")
    succeed("b")

    assert (fresh(batch).state, fresh(batch).counts["succeeded"]) == ("succeeded", 4)


def test_a_batch_has_no_more_operations_than_its_ironic_has_slots(records):
    batch = ask(running(records, "abcd", max_operations=2))
    dispatch()

    assert open_operations() == {"a": "running", "b": "running"}
    assert "free slot on ams-1" in fresh(batch).note


def test_hosts_that_routing_has_yet_to_place_count_against_the_slots_too(records):
    records.ironic("ams-1", max_operations=2)
    ask([records.host(name) for name in "abcd"], "enroll")
    dispatch()

    assert open_operations() == {"a": "running", "b": "running"}


def test_a_single_reboot_is_not_held_up_by_a_large_batch(records):
    *many, single = running(records, "abcz", max_operations=1)
    ask(many)
    dispatch()
    records.request("power", single, action="reboot")
    succeed("a")

    assert open_operations() == {"z": "running"}


def test_rule_4_a_host_of_a_down_ironic_holds_up_no_other_site(records):
    [stuck] = running(records, "a", status="down")
    batch = ask([stuck, records.host("b", state="provisioned", site="fra", ironic=records.ironic("fra-1", "fra"))])
    dispatch()
    assert open_operations() == {"b": "running"}
    assert "Waiting for ams-1, which is down" in fresh(batch).note

    Ironic.objects.update(status="up")
    succeed("b")
    assert open_operations() == {"a": "running"}


def test_a_batch_stops_after_its_failures_and_lets_open_operations_finish(records):
    batch = ask(running(records, "abcde"), concurrency=2, max_failures=2)
    dispatch()
    fail("a")
    fail("b")
    assert (fresh(batch).state, set(open_operations())) == ("running", {"c"})
    succeed("c")

    assert fresh(batch).state == "failed"
    assert outcomes(batch) == dict.fromkeys("ab", "ironic_refused") | {"c": "succeeded", "d": "stopped", "e": "stopped"}


def test_a_paused_batch_starts_nothing_and_does_not_expire_until_it_is_resumed(records):
    batch = ask(running(records, "ab"), concurrency=1)
    dispatch()
    batch_requests.pause_batch(SYSTEM, batch.pk)
    succeed("a")
    Batch.objects.update(progressed_at=hours_ago(2))
    dispatch()
    assert (fresh(batch).state, open_operations()) == ("waiting", {})

    batch_requests.resume_batch(SYSTEM, batch.pk)
    dispatch()
    assert open_operations() == {"b": "running"}


def test_a_cancelled_batch_cancels_what_is_open_and_ends_when_that_has(records):
    batch = ask(running(records, "ab"), concurrency=1)
    dispatch()
    batch_requests.cancel_batch(SYSTEM, batch.pk)
    dispatch()
    assert (fresh(batch).state, open_operation("a").ending) == ("running", "cancelled")
    progress.end_operation(open_operation("a").pk)
    dispatch()

    assert (fresh(batch).state, outcomes(batch)) == ("cancelled", dict.fromkeys("ab", "cancelled"))
    with pytest.raises(Conflict, match="has ended"):
        batch_requests.resume_batch(SYSTEM, batch.pk)


def test_a_retry_takes_the_failed_and_the_unreached_with_the_same_user_data(records):
    params = {"image": "os", "user_data": "marker-data", "root_device": {"deviceName": "/dev/sdb"}}
    batch = ask(running(records, "abc"), "rebuild", params, concurrency=1, max_failures=1)
    dispatch()
    with pytest.raises(Conflict, match="has not ended"):
        batch_requests.retry_batch(SYSTEM, batch.pk)
    succeed("a")
    fail("b")
    again = batch_requests.retry_batch(SYSTEM, batch.pk)
    dispatch()

    assert outcomes(again).keys() == {"b", "c"}
    deployment = open_operation("b").secret_params["deployment"]
    assert deployment["config_drive"] == {"user_data": "marker-data"}
    assert deployment["root_device"] == {"deviceName": "/dev/sdb"}


def test_rule_1_a_host_that_refused_when_asked_is_left_alone_even_if_it_would_allow_it_later(records):
    [host] = running(records, "a")
    host_records.edit_host(SYSTEM, host.pk, {"protected": True})
    batch = ask([host], "deprovision")
    host_records.edit_host(SYSTEM, host.pk, {"protected": False})
    dispatch()

    assert outcomes(batch) == {"a": "protected"} and not Operation.objects.exists()


def test_rule_1_a_host_that_was_redeployed_since_is_left_alone_by_the_batch_and_by_its_retry(records):
    members = running(records, "ab")
    batch = ask(members, "deprovision", concurrency=1)
    records.request("rebuild", members[1], image="os")
    dispatch()
    fail("a")
    succeed("b")

    assert outcomes(batch) == {"a": "ironic_refused", "b": "host_changed"}
    assert outcomes(batch_requests.retry_batch(SYSTEM, batch.pk)).keys() == {"a"}


def test_a_forgotten_host_fails_by_name_and_the_rest_go_on(records):
    members = running(records, "ab")
    batch = ask(members)
    records.request("forget", members[0])
    dispatch()

    assert batch.items.get(subject_name="a").error_detail == "a was forgotten."
    assert open_operations()["b"] == "running"


def test_a_batch_can_forget_its_hosts(records):
    batch = ask(running(records, "ab"), "forget")
    dispatch()
    connection.check_constraints()
    succeed("a", "b")

    assert fresh(batch).state == "succeeded" and not Host.objects.exists()


def test_rule_7_a_batch_of_reboots_that_cannot_move_for_an_hour_expires(records):
    batch = ask(running(records, "a", status="down"))
    dispatch()
    Batch.objects.update(progressed_at=hours_ago(2))
    Ironic.objects.update(status="up")
    dispatch()

    assert (fresh(batch).state, outcomes(batch)) == ("failed", {"a": "expired"})
    assert not Operation.objects.exists()


def test_an_operation_that_expired_does_not_keep_its_batch_alive(records):
    batch = ask(running(records, "ab"), concurrency=1)
    feed_batches()
    Batch.objects.update(progressed_at=hours_ago(2))
    Operation.objects.update(expires_at=hours_ago(1))
    admit_queued("Temporal is down.")
    dispatch()

    assert outcomes(batch) == dict.fromkeys("ab", "expired")


def test_rule_3_a_key_asks_for_one_batch(records):
    members = running(records, "ab")

    assert ask(members, key="k") == ask(members, key="k")
    with pytest.raises(Conflict, match="another request"):
        ask(members[:1], key="k")


def test_a_batch_needs_the_role_in_every_site_and_is_hidden_from_those_who_see_only_some(records):
    members, olga = [records.host("a"), records.host("b", site="fra")], records.operator("olga", "ams")
    with pytest.raises(NotFound):
        batch_requests.get_batch(olga, ask(members, "enroll").pk)

    Grant.objects.create(user_id=olga.user_id, role="viewer", site=members[1].site)
    olga = Actor.for_user(Grant.objects.first().user)
    with pytest.raises(Forbidden):
        ask(members, "enroll", actor=olga)
    with pytest.raises(Forbidden):
        batch_requests.cancel_batch(olga, Batch.objects.get().pk)


def test_a_batch_starts_nothing_more_for_a_user_whose_role_was_revoked(records):
    batch = ask(running(records, "ab"), actor=records.operator("olga", "ams"), concurrency=1)
    dispatch()
    assert open_operation("a").actor == "olga"
    Grant.objects.all().delete()
    succeed("a")

    assert outcomes(batch) == {"a": "succeeded", "b": "forbidden"}


def test_rule_6_user_data_is_in_no_event_and_is_dropped_once_no_retry_needs_it(records):
    batch = ask(running(records, "a"), "rebuild", {"image": "os", "user_data": "marker-data"})
    dispatch()
    assert "marker-" not in str(list(Batch.objects.values()))
    succeed("a")

    assert Event.objects.filter(type="batch.succeeded").exists()
    assert "marker-" not in str(list(Event.objects.values()))
    assert fresh(batch).secret_params == {}


@pytest.mark.usefixtures("transactional_db")
@pytest.mark.parametrize(("concurrency", "slots"), [(3, 20), (20, 3)])
def test_rule_3_racing_feeders_ask_once_for_each_host_and_keep_the_limits(records, concurrency, slots):
    ask(running(records, "abcdef", max_operations=slots), concurrency=concurrency)

    assert side_by_side(feed_batches, 4) == [None] * 4
    assert sorted(Operation.objects.values_list("subject_name", flat=True)) == list("abc")


def test_the_feed_does_not_go_through_the_hosts_of_an_ironic_that_is_full(records):
    members = running(records, [f"h{number}" for number in range(30)], max_operations=1)
    last = records.host("last", site="fra", state="provisioned", ironic=records.ironic("fra-1", "fra"))
    batch = ask([*members, last], concurrency=5)
    dispatch()

    with CaptureQueriesContext(connection) as made:
        feed_batches()

    assert (set(open_operations()), "free slot on ams-1" in fresh(batch).note) == ({"h0", "last"}, True)
    assert sum('"inventory_batchitem"."id" > ' in query["sql"] for query in made) == 2


def test_nor_through_the_new_hosts_of_a_site_where_one_is_being_routed(records):
    records.ironic("ams-1")
    batch = ask([records.host(f"h{number}") for number in range(5)], "enroll")
    feed_batches()

    assert fresh(batch).note == "Waiting for routing in ams."
    assert [item.subject_name for item in unstarted_items(batch, HeldUp(sites=batch.site_ids))] == []
    assert len(list(unstarted_items(batch, HeldUp()))) == 4
    with CaptureQueriesContext(connection) as made:
        admit_queued()
    assert "NOTIFY ironyard_operations" in [query["sql"] for query in made]
