"""The steps that boot a machine once into its setup, from the network or from an ISO."""

from datetime import timedelta
from functools import partial

from inventory.base.connections import release_connection
from inventory.base.encryption import redact
from inventory.base.errors import OperationFailed
from inventory.models import ImageFormat
from inventory.nodes.node_fields import Node
from inventory.policy.rescue_actions import boot_once_refusal
from inventory.preflight.findings import HOW_TO_OVERRIDE, SKIP_CHECKS, not_checked
from workflows.images.image_checks import ImageCheck
from workflows.ironic.errors import Refused, Unavailable
from workflows.links.link import link_to
from workflows.steps.boot_device import boot_from_disk, change_media, has_virtual_media, set_boot_device
from workflows.steps.deployment_checks import POLL_SECONDS, TIMEOUT_SECONDS
from workflows.steps.power import change_power
from workflows.steps.prepare import require_expected_node, require_no_drift
from workflows.steps.registry import runs_step
from workflows.steps.rescue import require_system_on_disk
from workflows.steps.step_run import Pending, StepRun

# Ironic's names for the boot devices.
_DEVICES = {"setup": "bios", "network": "pxe", "iso": "cdrom"}
# The longest that a server is expected to take from a reset to reading its boot device.
SELF_TEST = timedelta(minutes=10)


def _node_to_boot(run: StepRun) -> Node:
    node = require_expected_node(run)
    require_no_drift(run, node)
    require_system_on_disk(run, node)
    if refused := boot_once_refusal(run.host, run.params):
        raise OperationFailed(refused.detail, code=refused.code)
    run.require_settled(node)
    return node


@runs_step("check_iso")
def check_iso(run: StepRun) -> str:
    if not has_virtual_media(run, _node_to_boot(run)):
        raise OperationFailed(
            f"{run.ironic} cannot attach an ISO to {run.host}. That takes Ironic 2024.1 or later, and a Redfish BMC. "
            "Attach it in the BMC's own console, or rescue the host.",
            code="interface_missing",
        )
    if run.params.get(SKIP_CHECKS):
        return not_checked(f"the ISO, because {SKIP_CHECKS} is set.").text
    iso = {"image": "the ISO", "url": run.secret_params["url"], "format": ImageFormat.LIVE_ISO}
    check = run.once("iso_check", lambda: ImageCheck(iso, run.timings.image_timeout, link_to(run.host.site)))
    release_connection()
    if not check.wait(TIMEOUT_SECONDS):
        raise Pending("Reading the start of the ISO.", seconds=POLL_SECONDS)
    if outage := check.link_outage():
        run.begin_again("iso_check")
        raise Pending(f"Waiting to check the ISO, because {outage}.", seconds=run.timings.unavailable_retry)
    findings = check.findings()
    if refusal := next((finding for finding in findings if finding.error_code), None):
        raise OperationFailed(
            f"{refusal.text} Nothing was changed on {run.host}. {HOW_TO_OVERRIDE}", code=refusal.error_code
        )
    return "\n".join(finding.text for finding in findings)


@runs_step("attach_iso")
def attach_iso(run: StepRun) -> str:
    url = run.secret_params["url"]
    address, _, signature = url.partition("?")
    if error := change_media(run, run.node() if run.sent("attach") else _node_to_boot(run), url):
        raise OperationFailed(
            f"The ISO was not attached, and the machine was not restarted. {redact(error, [signature])} "
            "Fix the cause, then retry.",
            code="attach_failed",
        )
    return f"{address} is attached."


@runs_step("boot_once")
def boot_once(run: StepRun) -> str:
    if not run.sent("reboot"):
        node, device = _node_to_boot(run), _DEVICES[run.params["device"]]
        send = partial(set_boot_device, run, node, device, persistent=False)
        run.send_once(node, "boot_device", None, send, erases=False, repeatable=True)
    return f"{change_power(run, 'reboot')} {not_checked('what the machine has started.').text}"


@runs_step("reset_boot_device")
def reset_boot_device(run: StepRun) -> str:
    """Set the disk as the boot device once the machine has used the one-time setting, which replaced that."""
    node = run.node()
    early = run.step.started_at and run.polled_at - run.step.started_at < SELF_TEST
    stays = (
        " The ISO stays attached until the host is next rebooted or powered on."
        if run.params["device"] == "iso"
        else ""
    )
    try:
        now = run.client.baremetal.get_node_boot_device(node["uuid"])
        if early and now["boot_device"] == _DEVICES[run.params["device"]] and now["persistent"] is not None:
            raise Pending("Waiting for the machine to use the one-time setting.", seconds=run.timings.bmc_retry)
        boot_from_disk(run, node, eject=False)
    except (Refused, Unavailable) as error:
        if early and isinstance(error, Unavailable):
            raise Pending(str(error), seconds=run.timings.unavailable_retry) from None
        run.note = f"The disk could not be set as the boot device, so the machine's own boot order decides.{stays}"
        return f"{run.note} {error}"
    return f"The next boot is from the disk.{stays}"


@runs_step("undo_boot_once")
def undo_boot_once(run: StepRun) -> str:
    if not any(step.intents for step in run.operation.timeline if step.name in ("attach_iso", "boot_once")):
        return "Nothing had been changed."
    node = run.node()
    if node.get("reservation"):
        raise Pending("Waiting for Ironic to finish with the node.")
    return boot_from_disk(run, node, eject=run.params["device"] == "iso") or "The next boot is from the disk."
