"""What Retry takes from a batch, and what the batch's page says of it."""

from uuid import uuid4

import pytest

from inventory.models import Batch, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches import batch_requests
from inventory.services.operations import progress
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.builders.by_hand import dispatch, fail, open_operation, succeed
from tests.support.web.clients import problem


@pytest.fixture
def reboots(db):
    """Four hosts are rebooted one at a time, and the first has failed."""
    ironic = fleet.make_ironic()
    hosts = [fleet.make_host(name, state="provisioned", ironic=ironic, node_uuid=uuid4()) for name in "abcd"]
    request = {"kind": "power", "hosts": [str(host.pk) for host in hosts], "params": {"action": "reboot"}}
    batch = batch_requests.request_batch(SYSTEM, request | {"concurrency": 1})
    dispatch()
    fail("a")
    return batch


def retried_names():
    return [item.subject_name for item in Batch.objects.latest("created_at").items.order_by("id")]


def test_a_cancelled_batch_names_the_person_and_retries_the_failed_and_the_unstarted(admin_client, reboots):
    admin_client.post(f"/batches/{reboots.pk}/cancel/", {"key": "k"})
    dispatch()
    progress.end_operation(open_operation("b").pk)
    dispatch()
    page = admin_client.get(f"/batches/{reboots.pk}/")

    assert Operation.objects.get(subject_name="b").error_detail == "admin cancelled it."
    assert [failure.name for cause in page.context["causes"] for failure in cause.failures] == ["a"]
    assert "Retry 3 hosts" in admin_client.get(f"/batches/{reboots.pk}/retry/").text
    admin_client.post(f"/batches/{reboots.pk}/retry/", {"key": "again"})
    assert retried_names() == ["a", "c", "d"]


def test_a_host_whose_operation_was_still_queued_counts_as_unstarted(reboots):
    fleet.run_steps(open_operation("b"))
    feed_batches()
    assert open_operation("c").state == "queued"
    batch_requests.cancel_batch(SYSTEM, reboots.pk)
    feed_batches()
    dispatch()
    batch_requests.retry_batch(SYSTEM, reboots.pk)

    assert retried_names() == ["a", "c", "d"]


def test_rule_3_a_batch_is_retried_once_and_then_links_to_its_retry(admin_client, api, reboots):
    for name in "bcd":
        succeed(name)
    address = f"/api/v1/batches/{reboots.pk}/"
    first, repeat = (api.post(f"{address}retry/", headers={"Idempotency-Key": "k"}).json() for _ in range(2))

    assert first["id"] == repeat["id"]
    assert first["id"] in problem(api.post(f"{address}retry/"), 409, "wrong_state")["detail"]
    dispatch()
    succeed("a")
    assert admin_client.post(f"/batches/{reboots.pk}/retry/", {"key": "other"}).status_code == 409
    assert api.get(address).json()["retry"] == first["id"] and Batch.objects.count() == 2
    assert f'href="/batches/{first["id"]}/"' in admin_client.get(f"/batches/{reboots.pk}/").text
    assert f'href="/batches/{reboots.pk}/"' in admin_client.get(f"/batches/{first['id']}/").text


def test_rule_3_a_host_that_was_retried_by_itself_is_not_rebooted_again(reboots):
    fail("b")
    succeed("c")
    succeed("d")
    retry_operation(SYSTEM, Operation.objects.get(subject_name="a").pk)
    fleet.ask("power", reboots.items.get(subject_name="b").host, action="on")
    dispatch()
    succeed("a", "b")
    batch_requests.retry_batch(SYSTEM, reboots.pk)

    assert retried_names() == ["b"]


def test_retrying_an_operation_says_if_the_same_has_succeeded_since(admin_client, reboots):
    failed = Operation.objects.get(subject_name="a")
    again = retry_operation(SYSTEM, failed.pk)
    assert "once more" not in admin_client.get(f"/operations/{failed.pk}/retry/").text
    fleet.run_steps(again)

    page = admin_client.get(f"/operations/{failed.pk}/retry/").text
    assert "once more" in page and f"/operations/{again.pk}/" in page
