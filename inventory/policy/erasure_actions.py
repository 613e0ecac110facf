"""The steps that erase by a method, and the action table's row that retires a host."""

from inventory.base.errors import Conflict
from inventory.models import EraseMethod, Host, HostState
from inventory.policy.kinds import Action, Request
from inventory.policy.steps import DAY, HOUR, MINUTE, PlannedStep, StepDefinition


def erasing_by(method: str, *steps: str) -> list[PlannedStep]:
    """Plan these steps, giving the method to the one that erases."""
    return [PlannedStep(name, {"method": method} if name == "erase_disks" else {}) for name in steps]


def plan_erasure(request: Request) -> tuple[str, ...] | list[PlannedStep]:
    """Use Ironic's automated cleaning, unless the request names a method."""
    if method := request.params.get("method"):
        return erasing_by(method, "prepare", "undeploy", "erase_disks", "provide")
    return request.action.steps


def _retirement_refusal(host: Host) -> Conflict | None:
    if host.cluster_id:
        return Conflict(f"{host} is a machine of a cluster. Release it from the cluster first.", code="in_cluster")
    if host.allocation:
        return Conflict(f"{host} is in the allocation {host.allocation}. Release it there first.", code="reserved")
    if host.resource_id:
        return Conflict(
            f"{host} belongs to a BareMetalHost, which would want it back. Delete that resource, then add the host "
            "again and retire it.",
            code="owned_by_resource",
        )
    return None


RETIRE = Action(
    "retire",
    "Retire",
    "Erases every disk fully, powers the machine off and removes its node. The host and its records stay.",
    steps=("prepare", "undeploy", "erase_disks", "power_off", "retire_node"),
    undo_steps=("abort", "release_node"),
    own_steps=(
        StepDefinition("undeploy", "Stop the running system", HOUR),
        # Overwriting a large disk twice takes days.
        StepDefinition("erase_disks", "Erase the disks", 7 * DAY),
        StepDefinition("provide", "Make the node available", touches_machine=False),
        StepDefinition("power_off", "Power the machine off", 15 * MINUTE),
        StepDefinition("retire_node", "Remove the node (point of no return)", touches_machine=False),
    ),
    plan=lambda request: erasing_by(EraseMethod.FULL, *request.action.steps),
    allowed_from=(HostState.ENROLLED, HostState.AVAILABLE, HostState.PROVISIONED, HostState.FAILED),
    in_rescue=True,
    refuses=_retirement_refusal,
    ends_in=HostState.RETIRED,
    restarts=False,
    icon="archive-box",
    noun="retirement",
    data_loss="erases every disk",
    warning="A full erasure can take hours, or days on large disks that have no secure erase.",
)
