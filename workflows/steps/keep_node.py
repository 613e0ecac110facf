"""The end of a `forget` that leaves the node in its Ironic."""

from datetime import timedelta

from inventory.nodes import node_states
from inventory.nodes.node_fields import STAMP, stamp_of
from workflows.ironic.errors import Busy, IronicError, Unavailable
from workflows.ironic.unmarking import unmark
from workflows.steps.step_run import Pending, StepRun

UNMARK_TIMEOUT = timedelta(seconds=30)


def keep_node(run: StepRun) -> str:
    """Take our marks off the node.

    The host is gone whatever happens, so an Ironic that does not answer fails nothing.
    """
    if not (uuid := run.operation.plan.get("node")):
        return "The node stays as it is."
    if run.ironic.stale:
        return _still_marked(run, uuid, f"{run.ironic} does not answer.")
    try:
        node = run.client.find_node(uuid)
        if node is None or stamp_of(node).get("host") != run.operation.subject_id:
            return f"{run.ironic} has no node with this host's stamp, so nothing was changed."
        if node["provision_state"] not in node_states.SETTLED:
            return _still_marked(run, uuid, f"It is in {node['provision_state']}.")
        lifted = unmark(run.client, node)
    except IronicError as error:
        early = run.step.started_at and run.polled_at - run.step.started_at < UNMARK_TIMEOUT
        if early and isinstance(error, Busy | Unavailable):
            raise Pending(str(error), seconds=1) from None
        return _still_marked(run, uuid, str(error))
    return f"The node stays, without Ironyard's marks.{' It is no longer protected.' if lifted else ''}"


def _still_marked(run: StepRun, uuid: str, cause: str) -> str:
    run.note = (
        f"The node stays, and still has Ironyard's marks. {cause} To remove its stamp, run: baremetal node unset "
        f"{uuid} --extra {STAMP}. Add --protected to lift its protection, and --instance-uuid if that is "
        f"{run.operation.subject_id}, which is Ironyard's claim."
    )
    return run.note
