"""Fills the webhooks' queue and works it off. Each webhook has its own thread, so a slow one holds up no other."""

import logging
import threading
import time
from functools import partial

from inventory.base.connections import release_connection
from inventory.services.webhooks import deliveries
from workflows.runtime.guard import run_guarded
from workflows.runtime.timings import Timings
from workflows.webhooks.sending import send

logger = logging.getLogger(__name__)

TIDY_SECONDS = 3600


_guarded = partial(run_guarded, "Sending webhooks")


class DeliveryLoop:
    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="webhooks", daemon=True)
        self._senders: dict[int, threading.Thread] = {}
        self._tidied = float("-inf")

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        deadline = time.monotonic() + timeout
        self._thread.join(timeout)
        for sender in list(self._senders.values()):
            sender.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._stopping.is_set():
            _guarded(self._tick)
            self._stopping.wait(self._timings.webhook_tick)

    def _tick(self) -> None:
        while deliveries.queue_notices() and not self._stopping.is_set():
            pass
        self._senders = {pk: sender for pk, sender in self._senders.items() if sender.is_alive()}
        for pk in deliveries.webhooks_with_work():
            if pk not in self._senders:
                sender = threading.Thread(target=_guarded, args=(self._work_off, pk), name=f"webhook-{pk}", daemon=True)
                sender.start()
                self._senders[pk] = sender
        if time.monotonic() - self._tidied >= TIDY_SECONDS:
            self._tidied = time.monotonic()
            deliveries.drop_old()

    def _work_off(self, webhook_id: int) -> None:
        while not self._stopping.is_set() and (delivery := deliveries.claim(webhook_id)):
            release_connection()
            outcome = send(delivery, self._timings.webhook_timeout)
            deliveries.record_attempt(delivery, *outcome)
            if not outcome.succeeded:
                logger.warning(
                    "Webhook %s, attempt %d at %s: %s", delivery.webhook, delivery.attempts, delivery, outcome.detail
                )
