"""What a turn works with, and how it follows a wish: asking for it, and taking it back."""

from dataclasses import dataclass, field, replace

from inventory.access import Actor
from inventory.errors import Conflict, InvalidInput, IronyardError
from inventory.metal3 import lifecycle, links
from inventory.metal3.deployment import provision_params
from inventory.metal3.intents import NEVER_REPEATED, Intents, Wish
from inventory.metal3.records import in_spec_terms
from inventory.metal3.resource import INSPECT, IRONIC_LABEL, REBOOT, RETRY, BareMetalHost, Inputs, same_deployment
from inventory.models import Host, HostState, Image, Operation, OperationState, Resource

PROBLEM_SECONDS = 10
WAITING_SECONDS = 1
# An annotation that asks for something once. A receipt is written as it is removed, so that one which is there after
# that is known to be new, whenever a worker died.
ONE_SHOTS = {"reboot": (REBOOT, "ironyard/last-reboot"), "reinspect": (INSPECT, "ironyard/last-inspection")}
_WORK_STATES = {
    "inspect": "inspecting",
    "clean": "preparing",
    "provision": "provisioning",
    "deprovision": "deprovisioning",
}


@dataclass
class Outcome:
    link: Resource
    host: Host | None = None
    state: str = ""
    problem: str = ""
    power_problem: bool = False
    detached: bool = False
    remarks: list[str] = field(default_factory=list)
    # For the resource's metadata. None removes.
    annotations: dict[str, str | None] = field(default_factory=dict)
    labels: dict[str, str | None] = field(default_factory=dict)
    # Reason and message of each warning that is worth a Kubernetes event.
    warnings: list[tuple[str, str]] = field(default_factory=list)
    # It is being deleted, and nothing is left to wait for.
    finished: bool = False
    again_in: float | None = None


def words_of(error: IronyardError) -> str:
    return in_spec_terms(error) if isinstance(error, InvalidInput) else error.detail


class Turn:
    """It lasts for one transaction, which holds the locks of the resource and its host."""

    def __init__(
        self,
        actor: Actor,
        link: Resource,
        host: Host | None,
        resource: BareMetalHost,
        inputs: Inputs,
        image: Image | None,
    ) -> None:
        self.actor, self.link, self.resource, self.inputs, self.image = actor, link, resource, inputs, image
        self.intents = Intents(actor, link)
        self.outcome = Outcome(link, host, lifecycle.unregistered_state(link, resource), remarks=resource.unheeded)


def take_retry(turn: Turn, host: Host) -> bool:
    """It is honoured once the annotation is gone, so that no crash doubles it. It never outlasts an operation."""
    link = turn.link
    if RETRY in turn.resource.annotations:
        turn.outcome.annotations[RETRY], link.seen["retry"] = None, not host.operation_id
        return False
    if not link.seen.pop("retry", False) or host.operation_id:
        return False
    migration = turn.intents.operation("migrate")
    if migration and migration.state != OperationState.SUCCEEDED and migration.ironic_id == host.ironic_id:
        link.seen[IRONIC_LABEL] = ""
    done = ("provision",) if host.state == HostState.PROVISIONED else ()
    turn.intents.forget(*(link.intents.keys() - {*ONE_SHOTS, *done}))
    return True


def soft_off_failed(operation: Operation) -> bool:
    failed = operation.state == OperationState.FAILED and operation.error_code not in (*NEVER_REPEATED, "expired")
    return failed and operation.params.get("action") == "soft_off"


def watch_over(turn: Turn, host: Host, operation: Operation, wish: Wish | None) -> None:
    """An operation of ours that the resource no longer wants is cancelled, if that leaves no harm done."""
    slot = turn.intents.slot_of(operation)
    if slot == "provision":
        wanted = same_deployment(turn.link.deployed, turn.resource.deployment) and not turn.resource.deleting
    elif slot == "migrate":
        wanted = operation.params["target"] == turn.resource.labels.get(IRONIC_LABEL)
    else:
        wanted = wish is not None and wish.slot == slot and (slot in ONE_SHOTS or turn.intents.has(wish))
    begun = operation.started_at is not None
    if slot and not begun and operation.kind in _WORK_STATES:
        # Its params were fixed by an earlier spec. It is asked for again if it is still wanted.
        wanted = wanted and turn.link.intents[slot].get("generation") == turn.link.seen.get("generation")
    if slot and not wanted and (not begun or slot == "provision"):
        links.cancel_own(turn.actor, turn.link, operation)
    if begun and operation.kind in _WORK_STATES and (slot or operation.kind != "inspect"):
        turn.outcome.state = _WORK_STATES[operation.kind]
    if turn.outcome.state == "provisioning" and not turn.resource.deployment:
        turn.outcome.state = "deprovisioning"


def pursue(turn: Turn, wish: Wish, host: Host) -> None:
    outcome = turn.outcome
    if wish.slot in ONE_SHOTS and wish.slot in turn.link.intents:
        return
    if wish.slot == "provision":
        # Cluster API must see that the host is taken before anything is written to it.
        ready = turn.resource.published_state == "provisioning" and (turn.image or turn.inputs.config_drive_problem)
        if not ready and not turn.intents.has(wish):
            outcome.again_in = WAITING_SECONDS
            return
        wish = replace(wish, params=lambda: _provision_params(turn, host))
    if wish.slot == "power" and (last := turn.intents.operation("power")) and turn.intents.has(wish):
        if soft_off_failed(last):
            turn.intents.forget("power")
        if soft_off_failed(last) or (last.state != OperationState.SUCCEEDED and last.params["action"] == "off"):
            wish = replace(wish, params={"action": "off"})
    try:
        problem = turn.intents.pursue(wish, host)
    except IronyardError as refused:
        problem = words_of(refused)
    if wish.slot == "provision" and not problem:
        turn.link.deployed = turn.resource.deployment
        turn.intents.forget("deprovision")
    if problem:
        outcome.problem, outcome.power_problem = problem, wish.kind == "power"


def _provision_params(turn: Turn, host: Host) -> dict[str, object]:
    if not turn.image:
        raise Conflict(turn.inputs.config_drive_problem or "Its image and Secrets have not been read yet.")
    return provision_params(turn.resource, turn.inputs, host, turn.image)
