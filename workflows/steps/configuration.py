"""The steps that read a machine's configuration, flash its firmware, set its BIOS, and check the result.

Each applies what its operation's plan wants, and decides from a fresh reading whether that differs.
"""

from inventory.base.errors import OperationFailed
from inventory.models import HostState, Reading
from inventory.nodes.configuration_interfaces import bmc_interface
from inventory.nodes.node_fields import CHANGING_DRIVER, Node, in_maintenance_for, is_fenced
from inventory.policy.actions import erases_disks
from inventory.policy.configuration import PART_TITLES, bios_value, compare, stated_parts
from inventory.policy.configuration_checks import FIRMWARE_API, configuration_refusal, parts_to_change, support_refusal
from inventory.policy.configuration_plan import SERVICE_FAILED
from inventory.services.hosts.new_disks import expire_moved_raid
from inventory.services.operations import progress
from workflows.ironic.node_settings import OPEN_TO_INTERFACE_CHANGES
from workflows.ironic.readings import take_reading
from workflows.steps.burn_in import BURN_IN_FAILED, remove_burn_in_keys
from workflows.steps.manual_steps import (
    await_steps,
    has_sent_steps,
    ironic_step,
    ready_for_steps,
    return_to_state,
    send_steps,
    settled_node,
    wanted_by,
)
from workflows.steps.prepare import make_available, make_manageable
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

# From this version, servicing can be told to boot no agent, and `abort` leads out of `service failed`.
AGENTLESS_SERVICE_API = (1, 108)
NOTHING_DIFFERS = "Nothing differs."
WAITS_ON_REFUSAL = "If the BIOS drops a value as it boots, Ironic waits until someone sets that value on the BMC."
_THROUGH_THE_BMC = ("firmware", "bios")


@runs_step("read_configuration")
def read_configuration(run: StepRun) -> str:
    wanted = wanted_by(run)
    if run.host.running and not run.operation.plan.get("running"):
        raise _plan_changed(f"{run.host} was free when this was planned, and runs a system now.")
    node = _leave_failed_service(run) if run.host.running else None
    node = await_steps(run) if has_sent_steps(run) else _with_interfaces(run, node or settled_node(run))
    reading = take_reading(run.client, run.host, node, refreshed=has_sent_steps(run))
    if not has_sent_steps(run) and _can_refresh(run) and _needs_refresh(run, reading):
        _refresh(run, ready_for_steps(run, node))
    for part in _parts_through_the_bmc(run):
        if part not in reading.fresh_parts:
            if refused := support_refusal(run.host, part, wanted, reading):
                raise OperationFailed(refused.detail, code=refused.code)
            advice = "Check that its BMC reports them" if _can_refresh(run) else f"Upgrade {run.ironic}"
            raise OperationFailed(
                f"{run.ironic} has no {part} values for {run.host}, so nothing was changed. {advice}, or leave {part} "
                "out.",
                code="not_supported",
            )
    parts = checked_parts(run, reading)
    return f"To change: {', '.join(parts)}." if parts else NOTHING_DIFFERS


def _parts_through_the_bmc(run: StepRun) -> list[str]:
    return [part for part in stated_parts(wanted_by(run)) if part in _THROUGH_THE_BMC]


def _plan_changed(cause: str) -> OperationFailed:
    return OperationFailed(f"{cause} It was left alone. Read the new plan, and ask again.", code="plan_changed")


def checked_parts(run: StepRun, reading: Reading) -> list[str]:
    """Return the parts that differ, or fail if they cannot be applied or need more than the accepted plan said."""
    if refused := configuration_refusal(run.host, wanted_by(run), reading):
        raise OperationFailed(refused.detail, code=refused.code)
    parts = parts_to_change(wanted_by(run), reading)
    if "raid" in parts and not erases_disks(run.operation):
        raise _plan_changed(f"The RAID of {run.host} differs now, and the plan did not say that disks are erased.")
    if parts and run.operation.plan.get("reboots") is False:
        raise _plan_changed(f"{run.host} differs now in {parts[0]}, and the plan did not say that it reboots.")
    return parts


def _leave_failed_service(run: StepRun) -> Node | None:
    """Return a node from `service failed` to `active`. Ironic restarts the machine from its disk on the way."""
    if run.sent("abort"):
        node = run.node()
        # The refresh that follows has states of its own.
        if not has_sent_steps(run):
            run.transition(node, "abort", "active", erases=False, abortable=False)
        return node
    if has_sent_steps(run):
        return None
    node = settled_node(run)
    if node["provision_state"] == SERVICE_FAILED:
        if run.operation.plan.get("reboots") is False:
            raise _plan_changed(f"The node of {run.host} is in {SERVICE_FAILED} now, and leaving that reboots it.")
        if run.client.version >= AGENTLESS_SERVICE_API:
            run.transition(node, "abort", "active", erases=False, abortable=False)
        send_steps(run, _with_interfaces(run, node), [ironic_step("power", "power_on")])
    return node


def _with_interfaces(run: StepRun, node: Node) -> Node:
    """Give the node the interfaces that the wanted parts need, as far as its Ironic offers them."""
    fields = {}
    for part in _parts_through_the_bmc(run):
        own = node.get(f"{part}_interface")
        if (chosen := bmc_interface(part, run.ironic.offers(node["driver"], part), own)) and chosen != own:
            fields[f"{part}_interface"] = chosen
    if fields and node["provision_state"] not in OPEN_TO_INTERFACE_CHANGES:
        run.client.set_maintenance(node, CHANGING_DRIVER)
    node = run.patch(node, fields)
    return run.push_settings(node) if in_maintenance_for(node, CHANGING_DRIVER) else node


def _can_refresh(run: StepRun) -> bool:
    return run.client.version >= (AGENTLESS_SERVICE_API if run.host.running else (1, FIRMWARE_API))


def _needs_refresh(run: StepRun, reading: Reading) -> bool:
    """Return whether Ironic's caches are empty, or would be the grounds for a change. They can be months old."""
    changing = parts_to_change(wanted_by(run), reading)
    return any(
        (run.params.get("refresh") or part in changing or part not in reading.fresh_parts)
        and not support_refusal(run.host, part, wanted_by(run), reading)
        for part in _parts_through_the_bmc(run)
    )


def _refresh(run: StepRun, node: Node) -> None:
    """Have Ironic read the BMC. It has no call for that, but does so around any steps.

    Ironic drops a power step from a list that it validates, and so runs none. This one would be harmless if it ran.
    """
    step = "power_on" if run.host.running or node["power_state"] == "power on" else "power_off"
    send_steps(run, node, [ironic_step("power", step)], disable_ramdisk=True)


def read_back(run: StepRun, node: Node, parts: list[str], *, raid_deleted: bool = False) -> None:
    """Fail unless Ironic now reports these parts as they are wanted. Firmware with no wanted version always passes."""
    reading = take_reading(run.client, run.host, node, raid_deleted=raid_deleted)
    comparison = compare({part: wanted_by(run)[part] for part in parts}, reading)
    problems = [str(each) for each in comparison.differences if each.wanted is not None]
    # Only the Ironic that built the RAID knows it, so an earlier reading stands for that.
    unread = [part for part in parts if part in comparison.unread or part not in (*reading.fresh_parts, "raid")]
    problems += [f"{PART_TITLES[part]}: not reported." for part in unread]
    if problems:
        raise OperationFailed(
            f"{run.ironic} has finished, but {run.host} is not as wanted. {' '.join(problems[:5])} Check that the "
            "request names each value as the BMC reports it, and see the BMC's log.",
            code="not_applied",
        )


def ready_if_it_differs(run: StepRun, part: str) -> tuple[Node, Reading] | None:
    if not wanted_by(run).get(part):
        return None
    node = settled_node(run)
    reading = take_reading(run.client, run.host, node)
    return (ready_for_steps(run, node), reading) if part in checked_parts(run, reading) else None


@runs_step("flash")
def flash(run: StepRun) -> str:
    if not has_sent_steps(run):
        if not (found := ready_if_it_differs(run, "firmware")):
            return NOTHING_DIFFERS
        node, reading = found
        differing = {each.name for each in compare(wanted_by(run), reading).of("firmware")}
        entries = [entry for entry in wanted_by(run)["firmware"] if entry["component"] in differing]
        settings = [{"component": entry["component"], "url": entry["url"]} for entry in entries]
        send_steps(run, node, [ironic_step("firmware", "update", settings=settings)])
    read_back(run, await_steps(run), ["firmware"])
    if unchecked := [entry["component"] for entry in wanted_by(run)["firmware"] if "version" not in entry]:
        return f"Ironic has flashed the firmware. Not checked, since no version was given: {', '.join(unchecked)}."
    return "The BMC reports the wanted versions."


@runs_step("apply_bios")
def apply_bios(run: StepRun) -> str:
    if not has_sent_steps(run):
        if not (found := ready_if_it_differs(run, "bios")):
            return NOTHING_DIFFERS
        node, reading = found
        settings = [
            {"name": each.name, "value": bios_value(each.name, each.wanted, reading)}
            for each in compare(wanted_by(run), reading).of("bios")
        ]
        send_steps(run, node, [ironic_step("bios", "apply_configuration", settings=settings)])
    try:
        node = await_steps(run)
    except Pending as pending:
        # While the BMC reports the progress of a boot, Ironic's own timeout does not run.
        pending.detail = pending.detail and f"{pending.detail} {WAITS_ON_REFUSAL}"
        raise
    read_back(run, node, ["bios"])
    return "The BMC reports the wanted settings."


@runs_step("finish_configuration")
def finish_configuration(run: StepRun) -> str:
    node = run.node()
    run.require_settled(node)
    # A later part can undo an earlier one, so all are read once more.
    read_back(run, node, parts := stated_parts(wanted_by(run)))
    node = return_to_state(run, node)
    run.note = run.operation.plan.get("left_out", "")
    checked = f"As wanted: {', '.join(parts)}. " if parts else ""
    return f"{checked}The node is in {node['provision_state']}."


@runs_step("undo_configuration")
def undo_configuration(run: StepRun) -> str:
    """Record what the machine has now, and give a free node its host's state again. This powers and erases nothing."""
    node = run.node()
    run.require_settled(node)
    if in_maintenance_for(node, CHANGING_DRIVER):
        node = run.push_settings(node)
    node = remove_burn_in_keys(run, node)
    if any(step.name == "build_raid" and step.intents for step in run.operation.timeline):
        expire_moved_raid(run.host)
    if calls := [intent for step in run.operation.timeline for intent in step.intents.values()]:
        take_reading(run.client, run.host, node)
    state = node["provision_state"]
    if state == SERVICE_FAILED:
        progress.add_to_error(
            run.id, "Its disks are untouched. Retry, or configure it with no parts, which only restarts its system."
        )
    elif run.operation.error_code == BURN_IN_FAILED:
        run.observed["state"] = HostState.FAILED
    elif _can_return(run, node) and not any(intent["erases"] for intent in calls):
        if node.get("fault") == "clean failure":
            run.client.clear_maintenance(node)
            raise Pending(seconds=0)
        restore = make_available if run.host.state == HostState.AVAILABLE else make_manageable
        state = restore(run, node)["provision_state"]
    return f"The node is in {state}."


def _can_return(run: StepRun, node: Node) -> bool:
    own_states = ("manageable", "clean failed", *(["available"] if run.host.state == HostState.AVAILABLE else []))
    free = run.host.state in (HostState.ENROLLED, HostState.AVAILABLE)
    return free and node["provision_state"] in own_states and not is_fenced(node)
