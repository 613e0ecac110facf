"""The step in which a failover switches hosts to a warm standby's copies, a group at a time.

A group's new owner is committed first, and one PATCH then makes each copy its host's node. A move that this leaves
unfinished gets a workflow, and a host that is passed over takes the ordinary way in the next step.
"""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from inventory.base.connections import borrowed_connection, release_connection
from inventory.base.errors import OperationOver
from inventory.nodes import next_boot
from inventory.nodes.node_fields import Node
from inventory.policy.moves.bmc_fencing import fences_bmcs
from inventory.policy.steps import SWITCH_COPIES
from inventory.services.operations import progress
from inventory.services.scheduling import switching
from inventory.services.scheduling.switching import CannotSwitch, Switch
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.copy_takeover import missing_values
from workflows.ironic.errors import Busy, IronicError, Unavailable
from workflows.runtime.threads import THREADS_PER_IRONIC
from workflows.steps.failover import begin_moves
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

logger = logging.getLogger(__name__)

LISTING_ATTEMPTS = 3


@runs_step(SWITCH_COPIES)
def switch_copies(run: StepRun) -> str:
    failover = run.operation
    if fences_bmcs(failover):
        return "None in bulk, since each host is fenced at its BMC first."
    switching.hand_over_moves(failover)
    try:
        _switch_next_group(run)
    except (CannotSwitch, IronicError) as cause:
        return f"{switching.count_switched(failover)} switched, and the rest move one by one. {cause}"
    return f"{switching.count_switched(failover)} switched."


def _switch_next_group(run: StepRun) -> None:
    """Return once no host is left to consider."""
    left = run.once("hosts", partial(switching.hosts_with_copies, run.operation))
    if not left:
        return
    batch = run.once("batch", partial(begin_moves, run))
    nodes = run.once("copies", partial(_list_copies, run))
    switches, considered = switching.switch_owners(run.operation, batch, left, nodes)
    if not considered:
        raise Pending(
            f"Waiting for a free slot on {run.ironic}, or for the batch to be resumed.", seconds=run.timings.batch_poll
        )
    del left[:considered]
    if switches:
        _release_all(run, switches)
    raise Pending(f"Copies left to switch: {len(left)}.", seconds=0)


def _list_copies(run: StepRun) -> Mapping[str, Node]:
    failures: list[IronicError] = run.once("failed listings", list)
    try:
        # Only a whole record names the conductor.
        return run.client.nodes(maintenance="true")
    except (Busy, Unavailable) as error:
        failures.append(error)
        if len(failures) == LISTING_ATTEMPTS:
            raise
        raise Pending(f"The copies could not be listed. {error}", seconds=run.timings.busy_retry) from None


def _release_all(run: StepRun, switches: list[Switch]) -> None:
    """Release the nodes side by side. The first moves are ended while Ironic works on the later ones."""
    # These are the errors since the last group in which a node was released.
    errors: list[IronicError] = run.once("failed releases", list)
    any_released = False
    with ThreadPoolExecutor(THREADS_PER_IRONIC) as pool:
        outcomes = zip(switches, pool.map(borrowed_connection()(partial(_release, run)), switches), strict=True)
        release_connection()
        while answered := list(islice(outcomes, THREADS_PER_IRONIC)):
            errors += [outcome for _, outcome in answered if isinstance(outcome, IronicError)]
            released = [(switch, node) for switch, node in answered if isinstance(node, dict)]
            switching.finish_moves([(each, node, _line(run, each), _note(run, each)) for each, node in released])
            release_connection()
            any_released |= bool(released)
    if any_released:
        errors.clear()
    if len(errors) > 1:
        # An ordinary move tries the target before it changes the owner.
        raise CannotSwitch(str(errors[0]))


def _release(run: StepRun, switch: Switch) -> Node | Exception:
    """Make the copy its host's node, and return that node or the error that stopped it."""
    host, archive, node = switch.host, switch.archive, switch.node
    client = IronicClient(run.ironic, before_write=partial(progress.require_still_current, switch.step))
    wanted = missing_values(
        host,
        archive.snapshot,
        archive.deployment,
        node,
        source=run.operation.ironic,
        target=run.ironic,
        epoch=host.epoch,
    )
    try:
        node = client.patch_node(node, changes(node, wanted | {"maintenance": host.maintenance}))
        if host.maintenance:
            client.set_maintenance(node, host.maintenance_reason)
    except (IronicError, OperationOver) as error:
        logger.info("The copy of %s was not released in bulk. %s", host, error)
        return error
    return node


def _line(run: StepRun, switch: Switch) -> str:
    return "The host stays in maintenance." if switch.host.maintenance else f"{run.ironic} runs the host."


def _note(run: StepRun, switch: Switch) -> str:
    if switch.node["provision_state"] != "active":
        return ""
    return " ".join(next_boot.move_warnings(switch.host, switch.archive.needs, run.operation.ironic, run.ironic))
