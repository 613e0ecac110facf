"""Keeps an erasure's record up to date while a step erases."""

from collections.abc import Sequence

from inventory.base.errors import OperationFailed
from inventory.models import Erasure
from inventory.nodes import clean_steps
from inventory.nodes.clean_steps import Steps
from inventory.nodes.node_fields import Node
from inventory.services.hosts import erasures
from inventory.services.operations import progress
from workflows.ironic.errors import IronicError
from workflows.steps.prepare import require_cleaning_interface
from workflows.steps.step_run import StepRun

# Ironic writes two entries for a cleaning, and one for each error.
_HISTORY_READ = 20


def open_record(run: StepRun, node: Node, method: str | None) -> None:
    """Create the record. A step calls this before it sends anything that erases."""
    run.once(
        "erasure",
        lambda: progress.while_current(
            run.id, run.name, lambda: erasures.begin_erasure(run.operation, run.host, node, method)
        ),
    )


def clean_and_record(
    run: StepRun, node: Node, verb: str, goal: str, method: str | None = None, first: Sequence[dict[str, str]] = ()
) -> str:
    """Return what Ironic reported, once the verb has cleaned the node.

    With no method, the cleaning is automated. With one, the steps `first` run before its own.
    """
    open_record(run, node, method)
    if run.sent(verb) and (shown := clean_steps.shown_on(node)):
        erasures.record_steps(run.id, shown)
    requested = [*first, *clean_steps.request_for(method)] if method else None
    run.transition(node, verb, goal, erases=True, clean_steps=requested)
    require_cleaning_interface(run, node)
    if requested and node["last_error"]:
        # Someone's `manage` after a failed cleaning ends in the same state as a success, and keeps the error.
        raise OperationFailed(
            f"The node is in {goal} with an error, so the erasure may not have completed. {run.quote_ironic(node)} "
            "Fix the cause, then retry.",
            code="erase_disks_failed",
        )
    # A manual cleaning runs exactly the steps that Ironic has accepted, or else it fails.
    steps = clean_steps.as_listed(requested) if requested else _automated_steps(run, node, verb)
    erasures.complete_erasure(run.id, steps and clean_steps.as_finished(steps))
    if steps is None:
        return "Ironic has run its cleaning steps, and did not report which."
    return f"Ironic has run {', '.join(step['name'] for step in steps) or 'no cleaning step'}."


def _automated_steps(run: StepRun, node: Node, verb: str) -> Steps | None:
    seen = Erasure.objects.get(pk=run.id).reported_steps
    _, sent_after = run.step.intents[verb]["marker"]
    if seen is not None or not sent_after:
        return seen
    try:
        reply = run.client.get(f"/v1/nodes/{node['uuid']}/history", detail="true", sort_dir="desc", limit=_HISTORY_READ)
    except IronicError:
        # A site's policy or proxy may keep the history from us, and the cleaning has succeeded all the same.
        return None
    # Both times are Ironic's own, in UTC and in one format.
    events = [str(entry["event"]) for entry in reply.get("history") or [] if entry["created_at"] > sent_after]
    return next((steps for steps in map(clean_steps.listed_in, events) if steps is not None), None)
