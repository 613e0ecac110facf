"""A batch takes all the CPU that there is. It stands aside for a moment when someone asks for one reboot."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from django.utils import timezone

from inventory.models import BatchItem, Operation
from inventory.prepared import Prepared

# Enough to send the call.
HEAD_START = timedelta(seconds=1)

_batch_item = Prepared(lambda operation: BatchItem.objects.filter(operation=operation).values_list("pk"))


def can_wait(operation: Operation) -> bool:
    """Whether it works for a batch, other than a failover's."""
    return operation.kind != "rehome" and bool(_batch_item(operation.pk))


class Precedence:
    """However many such requests come, batches have at least half of the time."""

    def __init__(self) -> None:
        self._since = self._until = timezone.now()
        self._over = asyncio.Event()

    @property
    def seconds_left(self) -> float:
        return max(0, (self._until - timezone.now()).total_seconds())

    def give_to(self, asked_at: Iterable[datetime]) -> None:
        """When each of the open requests that go first was made."""
        now = timezone.now()
        wanted = max((min(moment, now) + HEAD_START for moment in asked_at), default=now)
        if wanted <= now < self._until:
            self._until = now
            self._over.set()
        elif wanted > now >= self._until + (self._until - self._since):
            self._since, self._until = now, wanted
            self._over.clear()

    async def stand_aside(self) -> None:
        if seconds := self.seconds_left:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), seconds)
