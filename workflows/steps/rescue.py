"""The steps that boot a running host into Ironic's rescue system, and back. Neither writes to a disk."""

from urllib.parse import urlsplit

from inventory.base.encryption import has_mask
from inventory.base.errors import OperationFailed
from inventory.machine.passwords import generate_password
from inventory.models import BootMode
from inventory.models.hosts import RESCUE_STATES
from inventory.nodes import fast_track
from inventory.nodes.boot_modes import boot_mode_drift
from inventory.nodes.network_interfaces import NEUTRON_INTERFACES
from inventory.nodes.next_boot import NETWORK_BOOT, runs_live_system
from inventory.nodes.node_fields import CHANGING_DRIVER, STAMP, Node, in_maintenance_for, stamp_of
from inventory.policy.rescue_actions import RESCUE_USER
from inventory.services.operations import progress
from workflows.ironic.client import Json
from workflows.steps.boot_device import boot_from_disk
from workflows.steps.power import change_power
from workflows.steps.prepare import require_expected_node, require_state
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

_ENDED = ("rescue", "rescue failed", "unrescue failed")
_IMAGES = ("iso", "kernel", "ramdisk")


def require_system_on_disk(run: StepRun, node: Node) -> None:
    if node["provision_state"] == "active" and runs_live_system(node):
        raise OperationFailed(
            f"{run.host} runs a live system, which booting anything else would end for good. Nothing was changed. "
            "Reboot it, or deprovision it.",
            code="preflight_failed",
        )


def _settled_node(run: StepRun) -> Node:
    """Return the node at rest. An earlier rescue that still waits for its agent is aborted."""
    node = require_expected_node(run)
    if node["provision_state"] == "rescue wait":
        run.client.set_provision_state(node, "abort")
        raise Pending()
    run.require_settled(node)
    return node


@runs_step("rescue")
def rescue(run: StepRun) -> str:
    node = run.node() if run.sent("rescue") else _ready_for_rescue(run, _settled_node(run))
    given = run.secret_params.get("password")
    run.transition(node, "rescue", "rescue", erases=False, rescue_password=given or generate_password())
    node = run.patch(node, fast_track.restoring(node))
    if node["power_state"] != "power on":
        raise OperationFailed(
            f"{run.ironic} powered the machine off once the rescue system had started.",
            code="rescue_failed",
        )
    run.observed["rescue_address"] = address = _address_of_agent(node)
    run.note = f"Log in as {RESCUE_USER}, " + (f"at {address} or on the console." if address else "on the console.")
    if not given:
        run.note += " Its password is random and was not kept. To set one, rescue the host again with a password."
    return "The rescue system has reported in, and has set the password."


def _address_of_agent(node: Node) -> str:
    """Return the address that the agent called from, unless Ironic has moved the machine to another network since."""
    if node["network_interface"] in NEUTRON_INTERFACES:
        return ""
    try:
        return urlsplit(str(node["driver_internal_info"].get("agent_url") or "")).hostname or ""
    except ValueError:
        return ""


def _ready_for_rescue(run: StepRun, node: Node) -> Node:
    """Give the node its rescue interface and images, and fail if Ironic could be seen to fail with them."""
    require_state(run, node, "active", "service failed", *_ENDED)
    require_system_on_disk(run, node)
    if drift := boot_mode_drift(run.host, node):
        raise OperationFailed(f"A rescue could change the boot mode, so nothing was sent. {drift}", code="drift")
    if node["rescue_interface"] in (None, "no-rescue"):
        if "agent" not in run.ironic.offers(node["driver"], "rescue"):
            raise OperationFailed(
                f"{run.ironic} does not offer rescue for the {node['driver']} driver, so the machine was left alone. "
                "Add agent to its enabled_rescue_interfaces.",
                code="interface_missing",
            )
        run.client.set_maintenance(node, CHANGING_DRIVER)
        node = run.patch(node, {"rescue_interface": "agent"})
    node = _with_rescue_images(run, run.push_settings(node))
    # Ironic checks for the password last, and only the rescue call supplies one.
    verdict = run.client.validate(node, "rescue")
    problem = verdict.reason if not verdict.result and "rescue_password" not in (verdict.reason or "") else ""
    # For virtual media, Ironic looks for the rescue images only after it has cut the power.
    from_network = node["boot_interface"] in NETWORK_BOOT or "pxe" in node["boot_interface"]
    if not problem and not from_network and not _images(node["driver_info"], "rescue"):
        problem = "The node names no rescue images, and no agent images to use instead."
    if problem:
        raise OperationFailed(
            f"{run.ironic} cannot rescue {run.host}, so the machine was left alone. {problem} If images are missing, "
            f"add rescue_kernel and rescue_ramdisk, or rescue_iso, to the Default driver_info of {run.ironic}.",
            code="preflight_failed",
        )
    return node if from_network else run.patch(node, fast_track.overriding(node))


def _images(info: Json, purpose: str) -> Json:
    return {f"rescue_{part}": info[f"{purpose}_{part}"] for part in _IMAGES if info.get(f"{purpose}_{part}")}


def _with_rescue_images(run: StepRun, node: Node) -> Node:
    """Default to the agent's images. The stamp lists them as defaults, so that no move carries them along."""
    info, marked, defaults = node["driver_info"], stamp_of(node), run.ironic.driver_info
    ours = set(marked.get("defaults", []))
    if _images(info, "rescue").keys() - ours:
        return node
    known = defaults | {key: value for key, value in info.items() if not has_mask(value)}
    images = _images(defaults, "rescue") or _images(known, "deploy")
    wanted = {f"driver_info/rescue_{part}": images.get(f"rescue_{part}") for part in _IMAGES}
    return run.patch(node, wanted | {f"extra/{STAMP}": marked | {"defaults": sorted(ours | images.keys())}})


@runs_step("unrescue")
def unrescue(run: StepRun) -> str:
    node = run.node() if run.sent("unrescue", "eject", "reboot") else _settled_node(run)
    if not run.sent("unrescue") and node["provision_state"] == "active":
        return _unrescue_rebuilt_node(run, node)
    if not run.sent("unrescue"):
        require_state(run, node, *_ENDED)
    run.transition(node, "unrescue", "active", erases=False)
    run.push_settings(run.patch(node, fast_track.restoring(node)))
    return "The machine boots from its disk."


def _unrescue_rebuilt_node(run: StepRun, node: Node) -> str:
    """Do what Ironic's unrescue would, for a node that a move has rebuilt as `active`."""
    if not run.host.left_in_rescue:
        return "Someone had ended the rescue already, so the machine was left alone."
    if not run.sent("reboot"):
        boot_from_disk(run, node, eject="virtual-media" in node["boot_interface"])
    change_power(run, "reboot")
    if run.host.boot_mode == BootMode.SECURE:
        run.note = "The rescue may have turned secure boot off, and this Ironic cannot tell. Check it in the BMC."
    return "The machine boots from its disk."


@runs_step("undo_rescue")
def undo_rescue(run: StepRun) -> str:
    """Remove what was set on the node for the rescue. Only a request restarts the machine, so it stays as it is."""
    node = run.node()
    node = run.patch(node, fast_track.restoring(node))
    if in_maintenance_for(node, CHANGING_DRIVER):
        run.client.clear_maintenance(node)
    if node["provision_state"] in RESCUE_STATES:
        progress.add_to_error(run.id, "Nothing was erased. Unrescue boots the disk, and rescue the rescue system.")
    return f"The node is in {node['provision_state']}."
