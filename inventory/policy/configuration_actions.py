"""The action table's rows for changing a machine's firmware, BIOS settings and RAID, and for burning it in."""

from inventory.models import HostState
from inventory.policy.configuration_checks import failed_host_refusal
from inventory.policy.configuration_plan import plan_burn_ins, plan_configurations
from inventory.policy.kinds import Action, Request
from inventory.policy.steps import DAY, HOUR, MINUTE, StepDefinition
from inventory.serializers.configure_params import BurnInParams, ConfigureParams

CONFIGURE_STEPS = ("read_configuration", "flash", "apply_bios", "build_raid", "inspect_disks", "finish_configuration")
BURN_IN_STEPS = ("burn_in", "finish_burn_in")
_PART_OF_STEP = {"flash": "firmware", "apply_bios": "bios", "build_raid": "raid", "inspect_disks": "raid"}
_FREE = (HostState.ENROLLED, HostState.AVAILABLE, HostState.FAILED)
_UNDO = ("abort", "undo_configuration")


def _steps_of_wanted_parts(request: Request) -> list[str]:
    wanted = request.frozen.get("wanted", _PART_OF_STEP.values())
    return [step for step in request.action.steps if step not in _PART_OF_STEP or _PART_OF_STEP[step] in wanted]


CONFIGURATION_ACTIONS = (
    Action(
        "configure",
        "Configure",
        "Applies the firmware, BIOS settings and RAID that differ from the profile. RAID erases the disks, and a flash "
        "cannot be cancelled.",
        steps=("prepare", *CONFIGURE_STEPS),
        undo_steps=_UNDO,
        # By default, Ironic gives each boot and each wait 30 minutes, and a firmware update two hours.
        own_steps=(
            StepDefinition("read_configuration", "Read the firmware, BIOS settings and RAID", HOUR),
            StepDefinition("flash", "Flash the firmware", 4 * HOUR, cancellable=False),
            StepDefinition("apply_bios", "Apply the BIOS settings", 2 * HOUR),
            StepDefinition("build_raid", "Build the RAID", 6 * HOUR),
            StepDefinition("inspect_disks", "Inspect the new disks", HOUR),
            StepDefinition("finish_configuration", "Check the result and return the node to its state", 15 * MINUTE),
            StepDefinition(
                "undo_configuration",
                "Return the node to its state",
                touches_machine=False,
                undoes=(*CONFIGURE_STEPS, *BURN_IN_STEPS),
            ),
        ),
        plan=_steps_of_wanted_parts,
        freeze=plan_configurations,
        params=ConfigureParams,
        allowed_from=(*_FREE, HostState.PROVISIONED),
        refuses=failed_host_refusal,
        erases_by_plan=True,
        leaves_node_in=("manageable", "servicing", "service wait", "service failed"),
        icon="adjustments-horizontal",
        noun="configuration",
        data_loss="deletes every RAID volume and erases the disks",
    ),
    Action(
        "burn_in",
        "Burn in",
        "Boots the agent and stresses the hardware for a set time. The disk test erases the disks.",
        steps=("prepare", *BURN_IN_STEPS),
        undo_steps=_UNDO,
        own_steps=(
            StepDefinition("burn_in", "Run the burn-in tests", DAY),
            StepDefinition("finish_burn_in", "Return the node to its state", 15 * MINUTE),
        ),
        freeze=plan_burn_ins,
        params=BurnInParams,
        allowed_from=_FREE,
        refuses=failed_host_refusal,
        erases_by_plan=True,
        takes_down=False,
        restarts=False,
        icon="fire",
        noun="burn-in",
        data_loss="overwrites every disk",
    ),
)
