"""Decides when a resource's RAID, BIOS settings and firmware become a `configure` operation.

A free host gets them while it is `preparing`. A running one is serviced, if its HostUpdatePolicy allows that, at the
moment when it is off and would be powered on.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from inventory.machine.raid import Volume, describe_layout, same_layout
from inventory.metal3.context import ReconcileContext, request_desired
from inventory.metal3.firmware import (
    COMPONENTS,
    KIND_OF_PART,
    POLICY,
    SETTINGS,
    Change,
    settings_change,
    spec_of,
    status_in,
    updates_change,
    urls_in,
)
from inventory.metal3.hardware_details import Json, mapping, without_empty
from inventory.metal3.holds import update_holds
from inventory.metal3.intents import DesiredOperation
from inventory.metal3.lifecycle import Decision
from inventory.metal3.raid import HARDWARE_VOLUMES, SOFTWARE_VOLUMES, same_raid, states_raid, volumes_to_build
from inventory.metal3.resource import RETRY
from inventory.models import Host, HostState, Operation, OperationState, Reading, StepState
from inventory.policy.configuration_plan import SERVICE_FAILED
from inventory.services.hosts.readings import reading_of

SLOT = "configure"
_POLICY_FIELDS = {"bios": "firmwareSettings", "firmware": "firmwareUpdates"}


@dataclass
class Pending:
    """What the resource asks for and the host lacks, apart from what is on hold."""

    # As `configure` takes them.
    parts: Json = field(default_factory=dict)
    raid_problem: str = ""


def record_outcome(context: ReconcileContext, host: Host) -> None:
    """Bring the link's record of what was applied up to date. Call this before a retry drops the intents."""
    link, seen = context.link, context.link.seen
    if seen.applied_raid is None:
        reported = mapping(mapping(context.resource.whole_status.get("provisioning")).get("raid"))
        seen.applied_raid = {} if seen.machine_replaced else reported
    if seen.flashed is None:
        # A resource that was moved here has lost the status of its HostFirmwareComponents.
        earlier = host.operations.filter(params__has_key="firmware").order_by("created_at")
        seen.flashed = {name: url for operation in earlier for name, url in _flashed_by(operation).items()}
    components = context.inputs.firmware.get(COMPONENTS)
    if not seen.machine_replaced:
        wanted, reported = urls_in(spec_of(components)), urls_in(status_in(components))
        seen.flashed = (
            reported | seen.flashed | {name: url for name, url in reported.items() if wanted.get(name) == url}
        )
    operation = context.intents.operation(SLOT)
    if not operation or operation.is_open or link.intents[SLOT].get("recorded"):
        return
    link.intents[SLOT]["recorded"] = True
    seen.flashed |= _flashed_by(operation)
    if operation.state == OperationState.SUCCEEDED:
        seen.applied_raid = link.intents[SLOT].get("raid") or seen.applied_raid
        if host.state == HostState.FAILED and "raid" in operation.params:
            # It had failed before, and a cleaning now makes it available.
            context.intents.take_as_due("clean")
    elif operation.steps.filter(name="build_raid").exclude(started_at=None).exists():
        seen.applied_raid = {}
    if operation.state != OperationState.SUCCEEDED and host.running:
        seen.servicing_error = _failure(operation, host)


def _flashed_by(operation: Operation) -> dict[str, str]:
    done = operation.steps.filter(name="flash", state=StepState.SUCCEEDED).exists()
    return urls_in({"updates": operation.params.get("firmware")}) if done else {}


def _failure(operation: Operation, host: Host) -> str:
    when = " at the next reboot" if host.running else ""
    erases = ", which erases disks" if "raid" in operation.params else ""
    return f"{operation.error_detail} To try again{when}{erases}, annotate the resource with {RETRY}.".strip()


def find_pending(context: ReconcileContext, host: Host) -> Pending:
    """Compare the resource with its host, update its holds, and note what is to be reported."""
    link, outcome, documents = context.link, context.outcome, context.inputs.firmware
    reading = outcome.reading = reading_of(host)
    outcome.changes = {
        "bios": settings_change(documents.get(SETTINGS), host, reading),
        "firmware": updates_change(documents.get(COMPONENTS), link.seen.flashed or {}),
    }
    volumes, raid_problem = None, ""
    try:
        volumes = volumes_to_build(context.resource.raid, link.seen.applied_raid or {}, host, reading)
    except ValueError as fault:
        raid_problem = f"spec.raid: {fault}"
    asked = _consequences(volumes, raid_problem, outcome.changes)
    unsure = _unsure(documents.get(SETTINGS), reading)
    if reading is None and "raid" not in asked and context.resource.raid.get(SOFTWARE_VOLUMES) == []:
        # The first reading may show software volumes, which that list would delete.
        unsure.add("raid")
    by_ipmi = host.bmc and host.bmc.is_ipmi
    if by_ipmi and host.running and "raid" not in asked and context.resource.raid.get(HARDWARE_VOLUMES) == []:
        # That list does nothing over IPMI, and would delete the volumes once the host has a Redfish address.
        unsure.add("raid")
    outcome.remarks += update_holds(link, context.inputs, asked, unsure)
    wanted = {part: change.wanted for part, change in outcome.changes.items()}
    wanted["raid"] = None if volumes is None else {"logical_disks": volumes}
    parts = {part: value for part, value in wanted.items() if value and part not in link.holds}
    pending = Pending(parts, "" if "raid" in link.holds else raid_problem)
    outcome.remarks += [f"{KIND_OF_PART[part]}: {c.invalid}" for part, c in outcome.changes.items() if c.invalid]
    if "raid" not in asked:
        _confirm_raid(context, host, reading)
    elif "raid" not in link.holds and host.running:
        outcome.remarks.append(raid_problem or "spec.raid: It is applied once the host is free, since that erases.")
    _forget_settled(context, host, pending)
    return pending


def _consequences(volumes: list[Volume] | None, raid_problem: str, changes: dict[str, Change]) -> dict[str, str]:
    bios, firmware = (", ".join(changes[part].names)[:500] for part in ("bios", "firmware"))
    raid = f"Once the host is free, its disks would be erased, and it would have {describe_layout(volumes or [])}."
    return without_empty(
        {
            "raid": "It would keep the host from being provisioned until it is corrected."
            if raid_problem
            else (None if volumes is None else raid),
            "bios": bios and f"The BIOS would be restarted to change {bios}.",
            "firmware": firmware and f"The firmware of {firmware} would be flashed.",
        }
    )


def _unsure(settings: Json | None, reading: Reading | None) -> set[str]:
    """Return the BIOS if it is not read yet, and the operator last found it as the spec wants."""
    wanted, reported = mapping(spec_of(settings).get("settings")), mapping(status_in(settings).get("settings"))
    unread = reading is None or reading.bios is None
    return {"bios"} if unread and wanted and all(reported.get(k) == str(v) for k, v in wanted.items()) else set()


def _confirm_raid(context: ReconcileContext, host: Host, reading: Reading | None) -> None:
    """Report a `spec.raid` that needs no work as applied, and remark if the volumes have changed since."""
    raid, seen = context.resource.raid, context.link.seen
    if not states_raid(raid):
        return
    if host.state == HostState.AVAILABLE and not (seen.applied_raid and same_raid(raid, seen.applied_raid)):
        seen.applied_raid = raid
    with suppress(ValueError):
        wanted = volumes_to_build(raid, {}, host, reading)
        if wanted is not None and reading and reading.raid is not None and not same_layout(wanted, reading.raid):
            context.outcome.remarks.append(
                f"spec.raid: It was applied, and the host now has {describe_layout(reading.raid)}. It is not built "
                "again unasked. Change it, or pause the resource and configure the host in Ironyard."
            )


def _forget_settled(context: ReconcileContext, host: Host, pending: Pending) -> None:
    """Drop the intent of an operation that has left nothing to do, so that the same request can be made again."""
    stuck = host.node_state == SERVICE_FAILED
    if not stuck and not (host.running and pending.parts.keys() & _POLICY_FIELDS):
        context.link.seen.servicing_error = ""
    operation = context.intents.operation(SLOT)
    if operation and not operation.is_open and not stuck:
        left = pending.parts.keys() & operation.params.keys()
        if not (pending.parts or pending.raid_problem) or (operation.state == OperationState.SUCCEEDED and not left):
            context.intents.forget(SLOT)


def _desired(context: ReconcileContext, parts: Json) -> DesiredOperation:
    """Return the operation for these parts. Its cause is the specs, so that a partial success is no new request."""
    specs = [spec_of(context.inputs.firmware.get(kind)) for kind in (SETTINGS, COMPONENTS)]
    raid = context.resource.raid if "raid" in parts else None
    return DesiredOperation(SLOT, "configure", [raid, specs], parts | {"erase": "raid" in parts})


def _failed_flash(context: ReconcileContext, host: Host, parts: Json) -> str:
    """Return the failure of a flash that would now be sent again. No edit of something else consents to that."""
    operation = context.intents.operation(SLOT)
    if not operation or operation.is_open:
        return ""
    again = any(update in operation.params.get("firmware", []) for update in parts.get("firmware", []))
    begun = again and operation.steps.filter(name="flash").exclude(started_at=None).exists()
    return _failure(operation, host) if begun else ""


def preparation(context: ReconcileContext, host: Host, pending: Pending) -> Decision | None:
    """Decide for a free host that must be configured before it is offered or provisioned. Otherwise return None."""
    # A failure to build RAID leaves the host failed, and another spec.raid must still be able to fix that.
    failed_here = host.state == HostState.FAILED and SLOT in context.link.intents
    if (host.state != HostState.AVAILABLE and not failed_here) or context.link.deployed or context.resource.external:
        return None
    if problem := pending.raid_problem or _failed_flash(context, host, pending.parts):
        return Decision("preparing", problem=problem)
    return Decision("preparing", _desired(context, pending.parts)) if pending.parts else None


def servicing(context: ReconcileContext, host: Host, pending: Pending, decision: Decision) -> DesiredOperation | None:
    """Return the servicing that takes the place of powering a running host on, if there is one."""
    desired, policy = decision.desired, spec_of(context.inputs.firmware.get(POLICY))
    if not (host.running and desired and desired.params == {"action": "on"}):
        return None
    if host.operation and context.intents.slot_of(host.operation) != SLOT:
        return None
    allowed = [part for part, name in _POLICY_FIELDS.items() if policy.get(name) == "onReboot"]
    parts = {part: pending.parts[part] for part in allowed if part in pending.parts}
    if not parts and host.node_state == SERVICE_FAILED:
        # With no parts, it only makes the node active again.
        return _desired(context, {"parts": []})
    return _desired(context, parts) if parts and not _failed_flash(context, host, parts) else None


def request_servicing(context: ReconcileContext, desired: DesiredOperation, host: Host) -> bool:
    """Request the servicing and return True, or record why not. The machine must then be powered on all the same."""
    problem, context.outcome.problem = context.outcome.problem, ""
    request_desired(context, desired, host)
    refusal, context.outcome.problem = context.outcome.problem, problem
    context.link.seen.servicing_error = refusal
    return not refusal


def report_progress(context: ReconcileContext, host: Host) -> None:
    """Note what a new operation applies, and report a servicing or its failure."""
    link, outcome = context.link, context.outcome
    operation = context.intents.operation(SLOT)
    if operation and "raid" in operation.params:
        link.intents[SLOT].setdefault("raid", context.resource.raid)
    outcome.servicing = bool(host.running and operation and operation.is_open)
    if link.seen.servicing_error and not outcome.problem:
        outcome.problem, outcome.servicing_problem = link.seen.servicing_error, True
