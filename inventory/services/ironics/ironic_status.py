"""Records how an Ironic answered the observer."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Conductor, Ironic, IronicStatus
from inventory.policy.access import SYSTEM
from inventory.services.ironics.url_changes import still_there


def _lock(seen: Ironic) -> Ironic | None:
    """Lock and reload the Ironic. Return None if it was deleted, or given another URL or proxy, during the poll."""
    return still_there(seen).select_for_update(no_key=True).first()


def _shown_status(ironic: Ironic) -> tuple[Any, ...]:
    problems = ironic.access_problem, ironic.link_problem
    return ironic.status, ironic.status_detail, ironic.stale, ironic.api_version, ironic.drivers, *problems


def _save(ironic: Ironic, before: tuple[Any, ...]) -> None:
    if _shown_status(ironic) == before:
        # Most polls end here, and saving the drivers again would leave a dead copy of them each time.
        ironic.save(update_fields=["last_seen", "failing_since", "refused_at", "link_restored_at"])
    else:
        ironic.save()
        events.record(SYSTEM, ironic.status if ironic.status != before[0] else "updated", ironic)
        notify(Channel.OPERATIONS)


@transaction.atomic
def record_answer(seen: Ironic, version: str, drivers: dict[str, Any], conductors: list[dict[str, Any]]) -> bool:
    if not (ironic := _lock(seen)):
        return False
    before = _shown_status(ironic)
    ironic.last_seen, ironic.failing_since = timezone.now(), None
    ironic.access_problem = ironic.link_problem = ""
    ironic.api_version, ironic.drivers = version, drivers
    ironic.status = IronicStatus.UP if drivers else IronicStatus.DEGRADED
    ironic.status_detail = "" if drivers else "It offers no driver. Its conductors may be stopped, or still starting."
    _record_conductors(ironic, conductors)
    _save(ironic, before)
    return True


@transaction.atomic
def record_failure(seen: Ironic, cause: str, access_problem: str = "", link_problem: str = "") -> None:
    """Record a failed listing. With an access problem the Ironic is alive, so it does not go down."""
    if not (ironic := _lock(seen)):
        return
    before, now = _shown_status(ironic), timezone.now()
    if not ironic.failing_since or (ironic.access_problem and not access_problem):
        ironic.failing_since = now
    ironic.access_problem, ironic.refused_at = access_problem, now if access_problem else ironic.refused_at
    if ironic.link_problem and not link_problem:
        ironic.link_restored_at = now
    ironic.link_problem = link_problem
    silence = now - max(filter(None, (ironic.last_seen or ironic.created_at, ironic.refused_at)))
    down = silence >= timedelta(seconds=ironic.down_after_seconds)
    ironic.status, ironic.status_detail = IronicStatus.DOWN if down else IronicStatus.DEGRADED, cause
    _save(ironic, before)


def _record_conductors(ironic: Ironic, listed: list[dict[str, Any]]) -> None:
    known = {conductor.hostname: conductor for conductor in ironic.conductors.all()}
    for entry in listed:
        values: dict[str, Any] = {
            "conductor_group": entry.get("conductor_group") or "",
            "alive": bool(entry.get("alive")),
            "drivers": sorted(entry.get("drivers") or []),
        }
        conductor = known.pop(entry["hostname"], None)
        if conductor is None or any(getattr(conductor, field) != value for field, value in values.items()):
            verb = "updated" if conductor else "created"
            if conductor and conductor.alive != values["alive"]:
                verb, values["alive_changed_at"] = "up" if values["alive"] else "down", timezone.now()
            conductor, _ = Conductor.objects.update_or_create(
                ironic=ironic, hostname=entry["hostname"], defaults=values
            )
            events.record(SYSTEM, verb, conductor)
    for gone in known.values():
        events.record(SYSTEM, "deleted", gone)
        gone.delete()
