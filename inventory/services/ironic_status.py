"""Recording how an Ironic answered the observer."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.access import SYSTEM
from inventory.locks import Channel, notify
from inventory.models import Conductor, Ironic, IronicStatus


def _lock(seen: Ironic) -> Ironic | None:
    """None if it was deleted, or given another URL, while we asked."""
    return Ironic.objects.select_for_update(no_key=True).filter(pk=seen.pk, url=seen.url).first()


def _face(ironic: Ironic) -> tuple[Any, ...]:
    return ironic.status, ironic.status_detail, ironic.stale, ironic.api_version, ironic.drivers


def _save(ironic: Ironic, before: tuple[Any, ...]) -> None:
    ironic.save()
    if _face(ironic) != before:
        events.record(SYSTEM, ironic.status if ironic.status != before[0] else "updated", ironic)
        notify(Channel.OPERATIONS)


@transaction.atomic
def record_answer(seen: Ironic, version: str, drivers: dict[str, Any], conductors: list[dict[str, Any]]) -> bool:
    if not (ironic := _lock(seen)):
        return False
    before = _face(ironic)
    ironic.last_seen, ironic.failing_since = timezone.now(), None
    ironic.api_version, ironic.drivers = version, drivers
    ironic.status = IronicStatus.UP if drivers else IronicStatus.DEGRADED
    ironic.status_detail = "" if drivers else "It offers no driver. Its conductors may be stopped, or still starting."
    _record_conductors(ironic, conductors)
    _save(ironic, before)
    return True


@transaction.atomic
def record_failure(seen: Ironic, cause: str) -> None:
    if not (ironic := _lock(seen)):
        return
    before, now = _face(ironic), timezone.now()
    ironic.failing_since = ironic.failing_since or now
    silence = now - (ironic.last_seen or ironic.created_at)
    down = silence >= timedelta(seconds=ironic.down_after_seconds)
    ironic.status, ironic.status_detail = IronicStatus.DOWN if down else IronicStatus.DEGRADED, cause
    _save(ironic, before)


def _record_conductors(ironic: Ironic, listed: list[dict[str, Any]]) -> None:
    known = {conductor.hostname: conductor for conductor in ironic.conductors.all()}
    for entry in listed:
        values = {
            "conductor_group": entry.get("conductor_group") or "",
            "alive": bool(entry.get("alive")),
            "drivers": sorted(entry.get("drivers") or []),
        }
        conductor = known.pop(entry["hostname"], None)
        if conductor is None or any(getattr(conductor, field) != value for field, value in values.items()):
            conductor, created = Conductor.objects.update_or_create(
                ironic=ironic, hostname=entry["hostname"], defaults=values
            )
            events.record(SYSTEM, "created" if created else "updated", conductor)
    for gone in known.values():
        events.record(SYSTEM, "deleted", gone)
        gone.delete()
