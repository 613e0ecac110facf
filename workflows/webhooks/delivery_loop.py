"""Fills the webhooks' queue and works it off. Each webhook has its own thread, so a slow one holds up no other."""

import logging
import time

from inventory.base.connections import release_connection
from inventory.services.webhooks import deliveries
from workflows.runtime.job_loop import JobLoop
from workflows.runtime.timings import Timings
from workflows.webhooks.sending import send

logger = logging.getLogger(__name__)

TIDY_SECONDS = 3600


class DeliveryLoop(JobLoop[int]):
    def __init__(self, timings: Timings) -> None:
        super().__init__("webhooks", "Sending webhooks", timings.webhook_tick)
        self._timings = timings
        self._tidied = float("-inf")

    def tick(self) -> None:
        while deliveries.queue_notices() and not self.stopping.is_set():
            pass
        for pk in deliveries.webhooks_with_work():
            if pk not in self.running:
                self.start_job(pk, self._work_off, pk)
        if time.monotonic() - self._tidied >= TIDY_SECONDS:
            self._tidied = time.monotonic()
            deliveries.drop_old()

    def _work_off(self, webhook_id: int) -> None:
        while not self.stopping.is_set() and (delivery := deliveries.claim(webhook_id)):
            release_connection()
            outcome = send(delivery, self._timings.webhook_timeout)
            deliveries.record_attempt(delivery, *outcome)
            if not outcome.succeeded:
                logger.warning(
                    "Webhook %s, attempt %d at %s: %s", delivery.webhook, delivery.attempts, delivery, outcome.detail
                )
