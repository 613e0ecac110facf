"""Which hardware a resource's status shows: what it has or was given, until Ironyard inspects its host."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from django.utils import timezone
from django.utils.dateparse import parse_datetime

from inventory.metal3.hardware_details import inspected_details, mapping
from inventory.metal3.resource import BareMetalHost, Json
from inventory.models import Host, OperationState, Resource
from inventory.policy.actions import kinds_where


class Choice(NamedTuple):
    hardware: Json | None
    # It comes from Ironyard's inventory, and so may replace a HardwareData.
    inspected: bool = False


def hardware_as_of(resource: BareMetalHost) -> str:
    written = None
    with suppress(ValueError):
        written = parse_datetime(str(resource.whole_status.get("lastUpdated")))
    now = timezone.now()
    return (min(written, now) if written and written.tzinfo else now).isoformat()


def choose_hardware(
    link: Resource, resource: BareMetalHost, host: Host | None, read_hardware_data: Callable[[], Json | None]
) -> Choice:
    """Choose the hardware to report, in a baremetal-operator's order: HardwareData, the annotation, the status."""
    present = resource.status.get("hardware")
    if resource.inspects and host and host.hardware and _inspected_since(link, host):
        return Choice(inspected_details(host), inspected=True)
    if resource.inspects and present:
        return Choice(present)
    found = read_hardware_data() or resource.given_hardware or present or mapping(resource.whole_status.get("hardware"))
    if not found and host and host.hardware:
        return Choice(inspected_details(host), inspected=True)
    return Choice(found or None)


def _inspected_since(link: Resource, host: Host) -> bool:
    """Return whether Ironyard has inspected the host since the resource's own hardware was current.

    An adoption stores an inventory too, but that is the one which the operator has already published.
    """
    if not (since := link.seen.hardware_as_of):
        return True
    inspections = host.operations.filter(kind__in=kinds_where(lambda action: action.inspects))
    return inspections.filter(state=OperationState.SUCCEEDED, finished_at__gt=since).exists()
