from inventory.policy.access import SYSTEM
from inventory.services.webhooks import endpoints
from inventory.services.workers import live_workers
from tests.support.fleet import WorkerThread
from tests.support.receiver import Receiver
from tests.support.timings import SHORT
from tests.support.waiting import wait_for


def test_a_worker_beats_and_sends_webhooks_without_temporal_and_signs_off(transactional_db):
    with Receiver() as receiver:
        endpoints.send_test(SYSTEM, endpoints.create_webhook(SYSTEM, {"name": "on-call", "url": receiver.url}).name)
        worker = WorkerThread(SHORT)
        worker.start()
        try:
            wait_for(lambda: live_workers().exists() and receiver.messages, "a heartbeat and a message")
        finally:
            worker.stop()
    assert not live_workers().exists()
