import pytest
from django.utils import timezone

from inventory import events
from inventory.metal3 import management_clusters
from inventory.models import Delivery, Event, Ironic, Webhook, WebhookCursor
from inventory.policy.access import SYSTEM
from inventory.services.batches import batch_requests
from inventory.services.ironics import ironic_records, ironic_status
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.webhooks import deliveries, endpoints
from tests.support.builders import by_hand, fleet, managed
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for
from workflows.webhooks import delivery_loop, sending


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def hook(name="on-call", url="http://127.0.0.1:1/marker-path", **more):
    return endpoints.create_webhook(SYSTEM, {"name": name, "url": url, **more})


def told(name="on-call"):
    deliveries.queue_notices()
    return list(Delivery.objects.filter(webhook__name=name).order_by("created_at").values_list("type", flat=True))


def go_down(ironic):
    Ironic.objects.filter(pk=ironic.pk).update(down_after_seconds=0)
    ironic_status.record_failure(ironic, f"Cannot connect at {timezone.now()}.")


def come_back(ironic):
    ironic_status.record_answer(ironic, "1.99", fleet.REDFISH, [])


def attempt(webhook, timeout=10):
    Delivery.objects.filter(state="queued").update(next_attempt_at=timezone.now())
    delivery = deliveries.claim(webhook.pk)
    deliveries.record_attempt(delivery, *sending.send(delivery, timeout))
    return by_hand.fresh(delivery)


def test_the_signature_is_that_of_the_standards_own_example():
    secret, message_id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signed = sending.signature(secret, message_id, "1614265330", b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_outage_and_its_end_are_each_told_once_and_a_hiccup_is_not(db):
    hook()
    ironic, cluster = fleet.make_ironic(), managed.make_management()
    ironic_status.record_failure(ironic, "One listing failed.")
    come_back(ironic)
    assert told() == []

    go_down(ironic), go_down(ironic)
    assert told() == ["ironic.down"]
    ironic_records.edit_ironic(SYSTEM, ironic.name, {"name": "renamed"})
    come_back(ironic)
    for status, detail in [("down", "a"), ("down", "b"), ("up", "")]:
        management_clusters.record_status(cluster, status, detail)
    events.record(SYSTEM, "emptied", by_hand.fresh(ironic))

    assert told()[1:] == ["ironic.up", "management_cluster.down", "management_cluster.up", "ironic.lost_database"]


def test_failures_and_failovers_go_to_those_that_asked_and_were_listening(db):
    hook(), hook("failures", topics=["failures"]), hook("off", enabled=False)
    cancel_operation(SYSTEM, (failover := fleet.waiting_failover()).pk)
    progress.end_operation(failover.pk)
    host = fleet.make_host(state="available", ironic=Ironic.objects.get(name="ams-2"))
    batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(host.pk)]})
    by_hand.dispatch()
    by_hand.fail(host.name)
    hook("late")

    assert told("failures") == ["operation.failed", "batch.failed"]
    assert told() == ["failover.queued", "failover.waiting", "failover.cancelled", *told("failures")]
    assert told("off") == told("late") == []
    assert not Delivery.objects.filter(body__contains=fleet.BMC_PASSWORD)


def test_an_event_that_is_read_again_keeps_its_id(db):
    hook()
    go_down(fleet.make_ironic())
    told()
    first = Delivery.objects.get().pk
    Delivery.objects.all().delete(), WebhookCursor.objects.all().delete()
    told()
    assert Delivery.objects.get().pk == first


def test_a_message_is_signed_and_retried_unchanged_and_follows_no_redirect(db, receiver):
    webhook = hook(url=f"{receiver.url}/marker-path")
    go_down(fleet.make_ironic())
    told()
    receiver.statuses = [500, 307]

    tries = [attempt(webhook) for _ in range(2)]
    assert deliveries.claim(webhook.pk) is None
    assert [round((each.next_attempt_at - timezone.now()).total_seconds() / 30) for each in tries] == [0, 1]
    assert "Redirects are not followed" in tries[1].detail
    done = attempt(webhook)

    assert (done.state, done.attempts) == ("succeeded", 3)
    sent = {(each.path, each.headers["webhook-id"], each.body) for each in receiver.messages}
    assert sent == {("/marker-path", str(done.pk), done.body.encode())}
    _, headers, body = message = receiver.messages[-1]
    expected = sending.signature(webhook.secret, str(done.pk), headers["webhook-timestamp"], body)
    assert headers["webhook-signature"] == expected
    assert (message.json["type"], message.json["data"]["ironic"]["name"]) == ("ironic.down", "ams-1")


def test_rule_7_a_message_is_given_up_with_its_cause_and_can_be_sent_again(db):
    webhook = hook()
    go_down(fleet.make_ironic())
    told()
    *_, before, last = [attempt(webhook) for _ in range(len(deliveries.RETRY_SECONDS) + 1)]
    assert (before.state, last.state) == ("queued", "failed")
    assert last.detail == "Cannot connect to the receiver: Connection refused."

    assert endpoints.retry_failed(SYSTEM, webhook.name) == 1
    assert deliveries.claim(webhook.pk).pk == last.pk


def test_rule_7_a_receiver_that_trickles_is_left(db, receiver):
    webhook = hook(url=f"{receiver.url}/trickle")
    endpoints.send_test(SYSTEM, webhook.name)
    assert "did not answer within" in attempt(webhook, timeout=0.2).detail


def test_rule_3_a_dead_workers_message_is_taken_over_when_its_lease_ends(db, receiver):
    webhook = hook(url=receiver.url)
    endpoints.send_test(SYSTEM, webhook.name)
    abandoned = deliveries.claim(webhook.pk)
    assert deliveries.claim(webhook.pk) is None

    assert attempt(webhook).state == "succeeded"
    deliveries.record_attempt(abandoned, False, "A late failure.")
    assert by_hand.fresh(abandoned).state == "succeeded"


def test_rule_6_the_url_and_secret_are_encrypted_and_in_no_event(db):
    secret = hook().secret
    endpoints.edit_webhook(SYSTEM, "on-call", {"url": "http://127.0.0.1:1/marker-other"})
    endpoints.send_test(SYSTEM, "on-call")
    stored = str([list(model.objects.values()) for model in (Webhook, Delivery, Event)])
    assert "marker" not in stored and secret not in stored


@pytest.mark.timings(webhook_tick=0.02, webhook_timeout=200)
def test_two_workers_send_each_message_once_while_another_receiver_hangs(transactional_db, receiver, timings):
    hook("a-slow", f"{receiver.url}/hang"), hook("quick", receiver.url)
    ironic, loops = fleet.make_ironic(), [delivery_loop.DeliveryLoop(timings), delivery_loop.DeliveryLoop(timings)]
    for each in loops:
        each.start()
    try:
        for _ in range(5):
            go_down(ironic), come_back(ironic)
        wait_for(lambda: Delivery.objects.filter(state="succeeded").count() == 10, "the quick receiver")
        assert not Delivery.objects.filter(webhook__name="a-slow").exclude(detail="")
    finally:
        receiver.hang_up()
        for each in loops:
            each.stop(10)

    ids = [each.headers["webhook-id"] for each in receiver.messages if each.path == "/"]
    assert len(ids) == len(set(ids)) == 10
