"""Which workers are running. Times are the database's, so no machine's clock matters."""

from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now

from inventory.models import Heartbeat

BEAT_SECONDS = 5
SILENT_AFTER = timedelta(seconds=20)


def beat(worker_id: UUID, name: str) -> None:
    if not Heartbeat.objects.filter(pk=worker_id).update(seen_at=Now()):
        # Those of killed workers. One that was only slow puts its row back, as here.
        Heartbeat.objects.filter(seen_at__lt=Now() - SILENT_AFTER).delete()
        Heartbeat.objects.create(pk=worker_id, name=name[:255], seen_at=Now())


def sign_off(worker_id: UUID) -> None:
    Heartbeat.objects.filter(pk=worker_id).delete()


def live_workers() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(seen_at__gte=Now() - SILENT_AFTER).order_by("name")
