"""A resource's conditions. They have a baremetal-operator's values and reasons, and `SpecHonoured` is our own."""

from typing import Any

from inventory.metal3.context import ReconcileOutcome
from inventory.metal3.hardware_details import listed, mapping
from inventory.metal3.resource import RUNNING_STATES, BareMetalHost
from inventory.models import Host, HostState

Json = dict[str, Any]
# Whether the condition holds, if that is known; its reason; and its message.
Fact = tuple[bool | None, str, str]

SPEC_HONOURED = "SpecHonoured"
_AT_REST = ("available", "unmanaged", *RUNNING_STATES)


def conditions_of(resource: BareMetalHost, outcome: ReconcileOutcome, earlier_status: Json, now: str) -> list[Json]:
    """Build the resource's conditions. Conditions of other types stay as they are."""
    earlier = {str(each.get("type")): each for each in map(mapping, listed(earlier_status.get("conditions")))}
    conditions = []
    for kind, (holds, reason, message) in _facts(outcome).items():
        value, before = "Unknown" if holds is None else str(holds), earlier.pop(kind, {})
        since = before.get("lastTransitionTime") if before.get("status") == value else None
        conditions.append(
            {"type": kind, "status": value, "reason": reason, "message": message}
            | {"observedGeneration": resource.metadata.get("generation", 0), "lastTransitionTime": since or now}
        )
    return [*conditions, *earlier.values()]


def _facts(outcome: ReconcileOutcome) -> dict[str, Fact]:
    host, state, problem, remarks = outcome.host, outcome.state, outcome.problem, " ".join(outcome.remarks)
    manageable, running = _manageable(outcome), state in RUNNING_STATES
    provisioned = "Provisioned" if running else "NotProvisioned"
    free = bool(manageable[0]) and state == "available" and not problem
    hindrance = "Detached" if outcome.detached else "Error" if problem else ""
    busy = state not in _AT_REST and not hindrance
    return {
        "Manageable": manageable,
        "AvailableForProvisioning": (free, "Available" if free else "NotAvailable", problem),
        "Provisioned": (running, provisioned, ""),
        "Ready": (running and not hindrance, hindrance or provisioned, problem),
        "Progressing": (
            busy,
            state.title().replace(" ", "") if busy else hindrance or "NotProgressing",
            host.operation.note if host and host.operation else "",
        ),
        "Healthy": _healthy(host),
        SPEC_HONOURED: (not remarks, "NotActedOn" if remarks else "ActedOn", remarks),
    }


def _manageable(outcome: ReconcileOutcome) -> Fact:
    """Return the Manageable condition. A node yet to be adopted counts, so that a takeover flips no condition."""
    host = outcome.host
    if host and host.stale:
        cause = f"Its Ironic, {host.ironic}, does not answer, so this status is the last known."
        return False, "IronicUnreachable", cause
    if host and host.ironic and host.state not in (HostState.NEW, HostState.DISCOVERED):
        return True, "Manageable", ""
    if outcome.detached or outcome.state == "unmanaged":
        return False, "Detached" if outcome.detached else "NotManaged", ""
    return False, "RegistrationFailed" if outcome.problem else "Registering", ""


def _healthy(host: Host | None) -> Fact:
    if host and host.health_problems:
        reason = {"Warning": "Warning", "Critical": "CriticalError"}.get(host.health or "", "Unhealthy")
        return False, reason, " ".join(each["detail"] for each in host.health_problems)
    return (True, "Healthy", "") if host and host.health and not host.stale else (None, "Unknown", "")
