"""The action table's rows for a host that will not boot, and the checks that go with them."""

from inventory.base.errors import Conflict
from inventory.models import Host, HostState
from inventory.models.hosts import RESCUE_STATES
from inventory.policy.address_spaces import bmc_call_refusal
from inventory.policy.kinds import Action, Lane, Params, Request
from inventory.policy.steps import HOUR, MINUTE, StepDefinition
from inventory.serializers import params, rescue_params

# The account that the agent gives the rescue password to.
RESCUE_USER = "rescue"
_WITH_A_NODE = (HostState.ENROLLED, HostState.AVAILABLE, HostState.PROVISIONED, HostState.FAILED)
_BOOT_ONCE = ("boot_once", "reset_boot_device")


def power_refusal(host: Host, given: Params) -> Conflict | None:
    if host.in_rescue and given.get("action") in ("on", "reboot"):
        return Conflict(
            f"{host} is in rescue, and a rescue system does not outlast a restart. Unrescue it to boot its disk, or "
            "rescue it again.",
            code="in_rescue",
        )
    return None


def boot_once_refusal(host: Host, given: Params) -> Conflict | None:
    device = given.get("device")
    if device in ("iso", "network") and host.protected:
        return Conflict(
            f"{host} is protected, and what it boots from an ISO or the network may erase disks. Unprotect it first.",
            code="protected",
        )
    if device == "iso" and host.bmc and host.bmc.is_ipmi:
        return Conflict(
            f"The BMC of {host} is reached by IPMI, which cannot attach an ISO. Give it a Redfish address.",
            code="bmc_unsupported",
        )
    return None


def _rescue_refusal(host: Host) -> Conflict | None:
    offered = host.ironic.drivers if host.ironic else {}
    if host.ironic and offered and not any("agent" in host.ironic.offers(driver, "rescue") for driver in offered):
        return Conflict(
            f"{host.ironic} does not offer rescue. Add agent to its enabled_rescue_interfaces, or boot an ISO once.",
            code="interface_missing",
        )
    return None


def _unrescue_refusal(host: Host) -> Conflict | None:
    return None if host.in_rescue else Conflict(f"{host} is not in rescue.", code="wrong_state")


def _out_of_band_refusal(host: Host) -> Conflict | None:
    if not (host.bmc and host.has_bmc_credentials):
        return Conflict(f"{host} needs a BMC address, user name and password. Set them first.", code="no_credentials")
    if host.bmc.is_ipmi:
        return Conflict(
            f"The BMC of {host} is reached by IPMI, which does not list the hardware. Give it a Redfish address.",
            code="bmc_unsupported",
        )
    return bmc_call_refusal(host)


def _plan_boot(request: Request) -> tuple[str, ...]:
    is_iso = request.params.get("device") == "iso"
    return request.action.steps if is_iso else ("prepare", *_BOOT_ONCE)


RESCUE_ACTIONS = (
    Action(
        "rescue",
        "Rescue",
        "Restarts the machine into a rescue system in memory, to log in to. Erases nothing.",
        rolls_out=False,
        steps=("prepare", "rescue"),
        undo_steps=("abort", "undo_rescue"),
        own_steps=(
            StepDefinition("rescue", "Boot the rescue system", HOUR),
            StepDefinition(
                "undo_rescue", "Put back the node's settings", touches_machine=False, undoes=("rescue", "unrescue")
            ),
        ),
        params=rescue_params.RescueParams,
        allowed_from=(HostState.PROVISIONED,),
        in_rescue=True,
        refuses=_rescue_refusal,
        erases_disks=False,
        restarts=False,
        leaves_node_in=RESCUE_STATES,
        icon="lifebuoy",
        warning="The power is cut with no shutdown, and the host stays down until it is unrescued.",
        metal3_state="",
    ),
    Action(
        "unrescue",
        "Unrescue",
        "Ends a rescue, and restarts the machine from its disk. Erases nothing.",
        steps=("prepare", "unrescue"),
        undo_steps=("abort", "undo_rescue"),
        own_steps=(StepDefinition("unrescue", "Boot the disk again", 30 * MINUTE),),
        allowed_from=(HostState.PROVISIONED,),
        in_rescue=True,
        refuses=_unrescue_refusal,
        erases_disks=False,
        icon="arrow-uturn-up",
        warning="The power is cut with no shutdown. Unmount the disks in the rescue system first.",
        metal3_state="",
    ),
    Action(
        "boot_once",
        "Boot once",
        "Restarts the machine into its setup, from the network or from an ISO. Later boots are from its disk.",
        rolls_out=False,
        steps=("check_iso", "prepare", "attach_iso", *_BOOT_ONCE),
        undo_steps=("undo_boot_once",),
        own_steps=(
            StepDefinition("check_iso", "Check the ISO", touches_machine=False),
            StepDefinition("attach_iso", "Attach the ISO", HOUR),
            StepDefinition("boot_once", "Set the boot device for one boot, and reboot", 15 * MINUTE),
            StepDefinition("reset_boot_device", "Make the disk the boot device again", 20 * MINUTE),
            StepDefinition(
                "undo_boot_once",
                "Make the disk the boot device, and eject the ISO",
                HOUR,
                touches_machine=False,
                undoes=("attach_iso", "boot_once"),
            ),
        ),
        plan=_plan_boot,
        params=rescue_params.BootOnceParams,
        allowed_from=_WITH_A_NODE,
        refuses_params=boot_once_refusal,
        erases_disks=False,
        power_only=True,
        boots_other_system=True,
        icon="forward",
        noun="one-time boot",
        title_suffix=lambda given: f": {given['device'].replace('iso', 'ISO')}" if "device" in given else "",
        warning=(
            "The power is cut with no shutdown. Ironyard erases nothing, but an installer that starts from an ISO or "
            "the network may erase every disk."
        ),
        resolves_failures=False,
        metal3_state="",
    ),
    Action(
        "inspect_out_of_band",
        "Inspect out of band",
        "Reads the hardware from the BMC, even while the host runs. Nothing is rebooted or written.",
        steps=("read_bmc_hardware",),
        undo_steps=(),
        own_steps=(StepDefinition("read_bmc_hardware", "Read the hardware from the BMC", touches_machine=False),),
        params=params.NoParams,
        allowed_from=_WITH_A_NODE,
        in_maintenance=True,
        refuses=_out_of_band_refusal,
        lane=Lane.QUICK,
        erases_disks=False,
        changes_power=False,
        icon="document-magnifying-glass",
        noun="out-of-band inspection",
        resolves_failures=False,
        metal3_state="",
    ),
)
