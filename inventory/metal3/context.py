"""The state of one reconcile, and how it requests or cancels the operation that a resource desires."""

from dataclasses import dataclass, field, replace

from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.metal3 import lifecycle, links
from inventory.metal3.deployment import provision_params
from inventory.metal3.firmware import Change
from inventory.metal3.host_sync import in_spec_terms
from inventory.metal3.intents import NEVER_REPEATED, DesiredOperation, Intents
from inventory.metal3.resource import INSPECT, IRONIC_LABEL, REBOOT, RETRY, BareMetalHost, Inputs, same_deployment
from inventory.models import Host, HostState, Image, Operation, OperationState, Reading, Resource
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS

PROBLEM_SECONDS = 10
WAITING_SECONDS = 1
# An annotation that asks for something once. A receipt is written as it is removed, so that one which is there after
# that is known to be new, whenever a worker died.
ONE_SHOTS = {"reboot": (REBOOT, "ironyard/last-reboot"), "reinspect": (INSPECT, "ironyard/last-inspection")}


@dataclass
class ReconcileOutcome:
    """What one reconcile has decided to write back to the resource."""

    link: Resource
    host: Host | None = None
    state: str = ""
    problem: str = ""
    power_problem: bool = False
    servicing: bool = False
    servicing_problem: bool = False
    detached: bool = False
    # The host's reading, and how the specs for its `bios` and `firmware` differ from it. Empty if nothing was compared.
    reading: Reading | None = None
    changes: dict[str, Change] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    # For the resource's metadata. None removes.
    annotations: dict[str, str | None] = field(default_factory=dict)
    labels: dict[str, str | None] = field(default_factory=dict)
    # Reason and message of each warning that is worth a Kubernetes event.
    warnings: list[tuple[str, str]] = field(default_factory=list)
    # It is being deleted, and nothing is left to wait for.
    finished: bool = False
    requeue_after: float | None = None


def error_message(error: IronyardError) -> str:
    return in_spec_terms(error) if isinstance(error, InvalidInput) else error.detail


class ReconcileContext:
    """The state of one reconcile. It lasts for one transaction, which locks the link and its host."""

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
        state = lifecycle.unregistered_state(link, resource, host)
        self.outcome = ReconcileOutcome(link, host, state, remarks=resource.unsupported)


def take_retry(context: ReconcileContext, host: Host) -> bool:
    """Return whether a retry that the annotation asked for takes effect now.

    It takes effect once the annotation is gone, so that no crash doubles it. It never outlasts an operation.
    """
    link = context.link
    if RETRY in context.resource.annotations:
        context.outcome.annotations[RETRY], link.seen.retry_pending = None, not host.operation_id
        return False
    pending, link.seen.retry_pending = link.seen.retry_pending, False
    if not pending or host.operation_id:
        return False
    migration = context.intents.operation("migrate")
    if migration and migration.state != OperationState.SUCCEEDED and migration.ironic_id == host.ironic_id:
        link.seen.ironic_label = ""
    done = ("provision",) if host.state == HostState.PROVISIONED else ()
    context.intents.forget(*(link.intents.keys() - {*ONE_SHOTS, *done}))
    return True


def soft_off_failed(operation: Operation) -> bool:
    failed = operation.state == OperationState.FAILED and operation.error_code not in (*NEVER_REPEATED, "expired")
    return failed and operation.params.get("action") == "soft_off"


def supervise_operation(
    context: ReconcileContext, host: Host, operation: Operation, desired: DesiredOperation | None
) -> None:
    """Report the open operation's state, and cancel it if it is ours, no longer desired and safe to cancel."""
    slot = context.intents.slot_of(operation)
    if slot == "provision":
        wanted = same_deployment(context.link.deployed, context.resource.deployment) and not context.resource.deleting
    elif slot == "migrate":
        wanted = operation.params["target"] == context.resource.labels.get(IRONIC_LABEL)
    else:
        wanted = desired is not None and desired.slot == slot and (slot in ONE_SHOTS or context.intents.has(desired))
    action, begun = ACTIONS[operation.kind], operation.started_at is not None
    if slot and not begun and action.metal3_state:
        # Its params were fixed by an earlier spec. It is asked for again if it is still wanted.
        wanted = wanted and context.link.intents[slot].get("generation") == context.link.seen.generation
    if slot and not wanted and (not begun or slot == "provision"):
        links.cancel_own(context.actor, context.link, operation)
    if not context.link.seen.first_sync_done or (slot == "clean" and context.outcome.state == "available"):
        # The status goes on saying what it said, so that a later link does not take the host for a new one.
        return
    # A host that is serviced stays `provisioned`, or Cluster API would take it for released.
    if begun and action.metal3_state and ((slot and not host.running) or action.erases(operation.plan)):
        context.outcome.state = action.metal3_state
    if context.outcome.state == "provisioning" and not context.resource.deployment:
        context.outcome.state = "deprovisioning"


def request_desired(context: ReconcileContext, desired: DesiredOperation, host: Host) -> None:
    """Request the desired operation if it is due, or record the problem that stands in its way."""
    outcome = context.outcome
    if desired.slot in ONE_SHOTS and desired.slot in context.link.intents:
        return
    if desired.action.boots_agent and context.inputs.agent_network_problem and not context.resource.deleting:
        # A deletion goes on with the data that was last read, since its Secret may have gone first.
        outcome.problem = context.inputs.agent_network_problem
        return
    if desired.slot == "provision":
        # Cluster API must see that the host is taken before anything is written to it.
        ready = context.resource.published_state == "provisioning" and (
            context.image or context.inputs.config_drive_problem
        )
        if not ready and not context.intents.has(desired):
            outcome.requeue_after = WAITING_SECONDS
            return
        desired = replace(desired, params=lambda: _provision_params(context, host))
    if desired.slot == "power" and (last := context.intents.operation("power")) and context.intents.has(desired):
        if soft_off_failed(last):
            context.intents.forget("power")
        if soft_off_failed(last) or (last.state != OperationState.SUCCEEDED and last.params["action"] == "off"):
            desired = replace(desired, params={"action": "off"})
    try:
        problem = context.intents.ensure_requested(desired, host)
    except IronyardError as refused:
        problem = error_message(refused)
    if desired.slot == "provision" and not problem:
        context.link.deployed = context.resource.deployment
        context.intents.forget("deprovision")
    if problem:
        outcome.problem, outcome.power_problem = problem, desired.action.power_only


def _provision_params(context: ReconcileContext, host: Host) -> dict[str, object]:
    if not context.image:
        raise Conflict(context.inputs.config_drive_problem or "Its image and Secrets have not been read yet.")
    return provision_params(context.resource, context.inputs, host, context.image)
