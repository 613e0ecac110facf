"""The action table: what may be asked of a host, an Ironic or a cluster, by whom, and in which steps.

The API, the console, admission, quorum, the Metal3 controller and the workflows all read it. Its rows are in
`action_rows`, and `kinds.Action` explains their fields.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from inventory.base.errors import InvalidInput
from inventory.models import Host, HostState, Ironic, Operation
from inventory.policy.action_rows import ACTION_ROWS
from inventory.policy.kinds import Action, Lane, Params, Request
from inventory.policy.steps import STEPS, PlannedStep, base_name

ACTIONS: dict[str, Action] = {}
# Those that people and programs may ask for: all of them, and then by subject.
PUBLIC_ACTIONS: dict[str, Action] = {}
HOST_ACTIONS: dict[str, Action] = {}
IRONIC_ACTIONS: dict[str, Action] = {}
CLUSTER_ACTIONS: dict[str, Action] = {}


def add_actions(*rows: Action) -> None:
    """Add rows to the table, and refuse any that contradicts itself."""
    by_subject = {"host": HOST_ACTIONS, "ironic": IRONIC_ACTIONS, "cluster": CLUSTER_ACTIONS}
    for action in rows:
        if mistake := _mistake_in(action):
            raise ValueError(f"The row of {action.kind} {mistake}")
        STEPS.update((step.name, step) for step in action.own_steps)
        ACTIONS[action.kind] = action
        if not action.internal:
            PUBLIC_ACTIONS[action.kind] = by_subject[action.subject][action.kind] = action


def _mistake_in(action: Action) -> str | None:
    own = {step.name: step for step in action.own_steps}
    known, named = {**STEPS, **own}, set(map(base_name, action.steps + action.undo_steps))
    if action.kind in ACTIONS:
        return "is in the table twice."
    if taken := own.keys() & STEPS.keys():
        return f"defines the step {min(taken)}, which exists already. Give it another name."
    if unknown := named - known.keys():
        return f"names the step {min(unknown)}, which is not defined. Add it to own_steps."
    if action.subject != "host":
        return None
    if not action.changes_power and (touching := [name for name in named if known[name].touches_machine]):
        return f"says that it changes no power, but its step {min(touching)} touches the machine."
    if action.boots_agent and action.undo_steps[:1] != ("abort",):
        return 'would free its host while Ironic is at work. Begin its undo_steps with "abort".'
    if action.erases_by_plan and not (action.erases_disks and action.freeze):
        return "says erases_by_plan, which needs erases_disks and freeze."
    if action.always_erases and HostState.PROVISIONED in action.allowed_from and not action.ends_in:
        return "would leave an erased host provisioned. Give it ends_in, or say erases_disks=False."
    return None


def kinds_where(test: Callable[[Action], object], among: Mapping[str, Action] = ACTIONS) -> list[str]:
    """Return the kinds whose rows pass the test, for use in a query."""
    return [kind for kind, action in among.items() if test(action)]


def erases_disks(operation: Operation) -> bool:
    return ACTIONS[operation.kind].erases(operation.plan)


def planned_steps(
    action: Action, host: Host | None, given: Params, ironic: Ironic | None = None, frozen: Params | None = None
) -> list[PlannedStep]:
    chosen = action.plan(Request(action, given, host, ironic, frozen or {})) if action.plan else action.steps
    steps = [PlannedStep(step) if isinstance(step, str) else step for step in chosen]
    if not steps:
        raise InvalidInput({"params": [f"These leave {action.kind} nothing to do."]})
    if repeated := [name for name, count in Counter(step.name for step in steps).items() if count > 1]:
        raise InvalidInput({"params": [f"These ask for '{STEPS[repeated[0]].title}' twice. Ask for it once."]})
    return steps


add_actions(*ACTION_ROWS)
CLUSTER_VERBS = {kind: kind.partition("_")[0] for kind in CLUSTER_ACTIONS}
# What a failover or a recovery asks of each host.
RECOVERY_MOVES = tuple(kinds_where(lambda action: action.lane == Lane.RECOVERY))
